"""A quadrotor that is heavy, blown about and late, with a point mass for its model."""

import raycmax.worlds.registry  # noqa: F401  (registers the environments)
from raycmax.worlds.drone.model import PointMass
from raycmax.worlds.drone.world import make_drone
from raycmax.worlds.options import DroneOptions

__all__ = ["DroneOptions", "PointMass", "make_drone"]
