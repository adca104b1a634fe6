"""A differential drive with slipping wheels and noisy poses, on a map that lacks some obstacles."""

import raycmax.worlds.registry  # noqa: F401  (registers the environments)
from raycmax.worlds.options import RoverOptions
from raycmax.worlds.rover.env import RoverEnv
from raycmax.worlds.rover.model import RoverModel
from raycmax.worlds.rover.world import make_rover

__all__ = ["RoverEnv", "RoverModel", "RoverOptions", "make_rover"]
