"""Draws a wall, a start and a goal on the lattice of gripper poses, for a task that can be done."""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

from raycmax.common.arrays import Ints
from raycmax.common.cache import cached
from raycmax.worlds.lift.gripper_arm import GripperArm
from raycmax.worlds.lift.gripper_kinematics import POSE_AXES
from raycmax.worlds.lift.gripper_model import GripperModel
from raycmax.worlds.lift.instance import cache_key, is_blocked_between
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
            route := find_route(model, start, goal, GripperArm(model).move)
        ):
            return GripperInstance(model.wall_height, start.tolist(), goal.tolist(), route)


def find_route(
    model: GripperModel, start: Ints, goal: Ints, move: Callable[[Ints, Ints], Ints]
) -> list[int] | None:
    """The actions that weighted A* finds over `move(cell, target)`, or None once its budget is spent.

    A move is ranked by its target, and simulated only when it leaves the open list.
    """
    order = itertools.count()
    open_list: list[tuple[int, int, list[int], Ints, Ints]] = [(0, next(order), [], start, start)]
    closed: set[bytes] = set()
    budget = _MOVE_BUDGET
    while open_list and budget > 0:
        _, _, route, cell, target = heapq.heappop(open_list)
        if target.tobytes() in closed:
            continue
        budget -= 1
        reached = move(cell, target) if route else start
        if np.array_equal(reached[:POSE_AXES], goal):
            return route
        if reached.tobytes() in closed:
            continue
        closed.add(reached.tobytes())
        (targets,), (costs,) = model.successors(reached[np.newaxis])
        ranks = (len(route) + _GREED * np.abs(targets[:, :POSE_AXES] - goal).sum(axis=1)).tolist()
        for action in np.flatnonzero(np.isfinite(costs)).tolist():
            heapq.heappush(
                open_list, (ranks[action], next(order), [*route, action], reached, targets[action])
            )
    return None
