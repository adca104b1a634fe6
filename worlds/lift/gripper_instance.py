"""Draws a wall, a start and a goal on the lattice of gripper poses, for a task that can be done."""

from dataclasses import asdict, dataclass

import numpy as np

from raycmax.common.cache import cached
from raycmax.worlds.lift.gripper_arm import GripperArm
from raycmax.worlds.lift.gripper_kinematics import POSE_AXES
from raycmax.worlds.lift.gripper_model import GripperModel
from raycmax.worlds.lift.instance import cache_key, is_blocked_between
from raycmax.worlds.lift.routes import find_route
from raycmax.worlds.seeds import generator

_WALL_HEIGHTS = (0.43, 0.55)
# The lowest and highest cell of each axis. Both ends are at long reach, on either side of the wall.
_STARTS = ((5, 1, 0, 4, 4, 4, 4), (6, 2, 1, 5, 5, 5, 5))
_GOALS = ((5, 7, 2, 4, 4, 4), (6, 7, 3, 5, 5, 5))
_MOVE_BUDGET = 3000
_GREED = 2
"""The heuristic's weight. Any route shows that the task can be done, so it need not be the best."""
_OWN_FILES = ("gripper_arm.py", "gripper_instance.py", "gripper_kinematics.py", "gripper_model.py")


@dataclass(frozen=True)
class GripperInstance:
    """One task, with the actions of a route on which the real arm does it."""

    wall_height: float
    start: list[int]
    goal: list[int]
    route: list[int]


def gripper_instance(seed: int) -> GripperInstance:
    """The seed's instance, from the disk cache if it was drawn before."""
    rng = generator(seed, "gripper lift")
    return GripperInstance(**cached(cache_key(_OWN_FILES, int(seed)), lambda: asdict(_draw(rng))))


def _draw(rng: np.random.Generator) -> GripperInstance:
    while True:
        model = GripperModel(round(rng.uniform(*_WALL_HEIGHTS), 3))
        start, goal = rng.integers(*_STARTS, endpoint=True), rng.integers(*_GOALS, endpoint=True)
        if is_blocked_between(model, start, np.append(goal, start[POSE_AXES:])) and (
            route := find_route(model, start, goal, GripperArm(model).move, _MOVE_BUDGET, _GREED)
        ):
            return GripperInstance(model.wall_height, start.tolist(), goal.tolist(), route)
