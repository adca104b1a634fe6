"""The `drone` world: from a hover in one room, through a doorway, to a stop in the next."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from raycmax.common.extras import missing_extra
from raycmax.worlds.drone.model import PointMass
from raycmax.worlds.drone.rooms import Rooms
from raycmax.worlds.options import DroneOptions
from raycmax.worlds.problem import Problem
from raycmax.worlds.seeds import generator

_START, _GOAL = np.array([-2.5, 0.0, 1.0]), np.array([2.5, 0.0, 1.3])
_DOOR_OFFSETS = 0.8, 1.6
"""From the straight line to the doorway's middle, on either side."""


def make_drone(seed: int, **options: Any) -> Problem:
    """The instance that `seed` draws; `DroneOptions` describes the options."""
    chosen = DroneOptions.parse(options)
    if not find_spec("rotorpy"):
        raise missing_extra("the drone world needs rotorpy", "drone")
    from raycmax.worlds.drone.env import DroneEnv
    from raycmax.worlds.drone.quadrotor import MASS, Quadrotor

    rng = generator(seed, "drone")
    rooms, bearing = Rooms(rng.choice([-1, 1]) * rng.uniform(*_DOOR_OFFSETS)), rng.uniform(0, 2 * np.pi)
    wind = chosen.wind * np.array([np.cos(bearing), np.sin(bearing), 0])
    truth = Quadrotor(rooms, MASS * (1 + chosen.overweight), wind, chosen.drag, chosen.delay)
    return Problem(
        DroneEnv(truth, _START, _GOAL, None if chosen.true_model else 6),
        truth if chosen.true_model else PointMass(rooms),
        settings={"repetitions": 10, "max_steps": 400},
    )
