"""The `rover` on Nav2's depot map. The model lacks the wheels' slip, a steering bias and a row of pallets."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from raycmax.common.arrays import Floats
from raycmax.worlds.primitives import MotionPrimitives
from raycmax.worlds.problem import Problem
from raycmax.worlds.rover import RoverEnv, make_rover
from raycmax.worlds.rover.model import PRIMITIVES
from raycmax.worlds.tasks.controls import Counted


class Steered(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Takes any length and turn within the range of the rover's own actions."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        RecordConstructorArgs.__init__(self)
        self.action_space = gymnasium.spaces.Box(PRIMITIVES.min(0), PRIMITIVES.max(0), dtype=np.float64)

    def step(self, action: Floats) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        rover = cast(RoverEnv, self.unwrapped)
        return rover.follow(rover.truth.paths(rover.pose[None], action[None])[0, 0], 1.0)


def make_depot(seed: int, map: Path | str, true_model: bool = False) -> Problem:
    """`map` is depot.yaml, from the folder nav2_bringup/maps of Nav2's source."""
    problem = make_rover(seed, map=map, true_model=true_model)
    problem.model.resolution = None  # as in the other tasks, the agent has to find its own
    return replace(problem, env=MotionPrimitives(Counted(Steered(problem.env)), PRIMITIVES))
