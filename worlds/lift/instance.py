"""Draws a wall, a start and a goal from a seed, and finds the model's and the real optimum."""

import heapq
import itertools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import numpy as np

from raycmax.common.arrays import Ints
from raycmax.common.cache import cached
from raycmax.common.extras import import_mujoco
from raycmax.worlds.lift.arm import Arm
from raycmax.worlds.lift.lattice import CELLS, ArmModel
from raycmax.worlds.lift.model import LiftModel
from raycmax.worlds.seeds import generator

_WALL_HEIGHTS = (0.6, 0.9)
# The lowest and highest cell of each joint: the load starts low on one side and ends raised on the other.
_STARTS = ((1, 7, 4, 2, 4, 4, 4), (2, 8, 5, 4, 5, 5, 5))
_GOALS = ((7, 4, 4, 4, 4, 4, 4), (8, 5, 5, 6, 5, 5, 5))
_GAPS = (2, 2)
_HARD_GAPS = (4, 12)
# Counted in moves, not seconds, so that a seed gives the same instance on a slow machine.
_MOVE_BUDGET = 10_000
_SHARED_FILES = ("scene.xml", "arm.py", "geometry.py", "lattice.py", "instance.py")


@dataclass(frozen=True)
class LiftInstance:
    """One task, with the fewest steps that it takes in the model and for the real arm."""

    wall_height: float
    start: list[int]
    goal: list[int]
    model_optimum: int
    real_optimum: int


def lift_instance(seed: int, hard: bool = False) -> LiftInstance:
    """The seed's instance, from the disk cache if it was drawn before."""
    rng = generator(seed, "hard lift" if hard else "lift")
    key = cache_key(["model.py"], int(seed), hard)
    return LiftInstance(**cached(key, lambda: asdict(_draw(rng, *(_HARD_GAPS if hard else _GAPS)))))


def cache_key(own_files: Sequence[str], *draw: Any) -> str:
    """It changes with anything that could change the draw."""
    import_mujoco("lift")
    names = ["seeds.py", *(f"lift/{name}" for name in (*_SHARED_FILES, *own_files))]
    sources = [files("raycmax.worlds").joinpath(name).read_text(encoding="utf-8") for name in names]
    return repr([sources, version("mujoco"), *draw])


def is_blocked_between(model: ArmModel, start: Ints, end: Ints) -> bool:
    """Whether both cells (7,) are free, and the straight swing from one to the other is not."""
    swing = model.is_free(np.rint(np.linspace(start, end, 3 * CELLS)))
    return bool(swing[0] and swing[-1] and not swing.all())


def _draw(rng: np.random.Generator, least_gap: int, most_gap: int) -> LiftInstance:
    while True:
        model = LiftModel(round(rng.uniform(*_WALL_HEIGHTS), 3))
        start, goal = (rng.integers(*cells, endpoint=True) for cells in (_STARTS, _GOALS))
        if not is_blocked_between(model, start, goal):
            continue
        planned = fewest_steps(model, start, goal)
        if planned is None:
            continue
        real = fewest_steps(model, start, goal, Arm(model).move, longest=planned + most_gap)
        if real is not None and real >= planned + least_gap:
            return LiftInstance(model.wall_height, start.tolist(), goal.tolist(), planned, real)


def fewest_steps(
    model: LiftModel,
    start: Ints,
    goal: Ints,
    move: Callable[[Ints, Ints], Ints] = lambda cell, target: target,
    longest: float = np.inf,
    budget: int = _MOVE_BUDGET,
) -> int | None:
    """A* over `move(cell, target)`; None if no route of `longest` steps shows within `budget` moves.

    A move is simulated only when its target leaves the open list, which spares most of them. That is
    exact because the arm either arrives or stalls.
    """
    newest_first = itertools.count(0, -1)
    distance = int(np.abs(goal - start).sum())
    open_list = [(distance, distance, 0, start, start)]
    closed: set[bytes] = set()
    while open_list and budget > 0:
        total, distance, _, cell, target = heapq.heappop(open_list)
        if target.tobytes() in closed:
            continue
        budget -= 1
        if cell is not target and not np.array_equal(move(cell, target), target):
            continue
        if distance == 0:
            return total
        closed.add(target.tobytes())
        reached, costs = model.successors(target[np.newaxis])
        children = reached[np.isfinite(costs)]
        for child, remaining in zip(children, np.abs(goal - children).sum(axis=1).tolist(), strict=True):
            estimate = total - distance + 1 + remaining
            if estimate <= longest:
                heapq.heappush(open_list, (estimate, remaining, next(newest_first), target, child))
    return None
