"""The F1TENTH racing car, whose tyres slip, with a kinematic bicycle for its model."""

import raycmax.worlds.registry  # noqa: F401  (registers the environments)
from raycmax.worlds.options import RaceOptions
from raycmax.worlds.race.env import RaceEnv
from raycmax.worlds.race.model import KinematicCar
from raycmax.worlds.race.world import make_race

__all__ = ["KinematicCar", "RaceEnv", "RaceOptions", "make_race"]
