"""Draws a wall, a start and a goal from a seed, and finds the model's and the real optimum."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import numpy as np

from raycmax.common.arrays import Ints
from raycmax.common.cache import cached
from raycmax.common.extras import import_mujoco
from raycmax.worlds.lift.arm import Arm
from raycmax.worlds.lift.lattice import CELLS, LatticeArm
from raycmax.worlds.lift.model import LiftModel
from raycmax.worlds.lift.routes import find_route
from raycmax.worlds.seeds import generator

_WALL_HEIGHTS = (0.6, 0.9)
# The lowest and highest cell of each joint: the load starts low on one side and ends raised on the other.
_STARTS = ((1, 7, 4, 2, 4, 4, 4), (2, 8, 5, 4, 5, 5, 5))
_GOALS = ((7, 4, 4, 4, 4, 4, 4), (8, 5, 5, 6, 5, 5, 5))
_GAPS = (2, 2)
_HARD_GAPS = (4, 12)
_SHARED_FILES = ("scene.xml", "arm.py", "geometry.py", "lattice.py", "routes.py", "instance.py")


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


def is_blocked_between(model: LatticeArm, start: Ints, end: Ints) -> bool:
    """Whether both cells (7,) are free, and the straight swing from one to the other is not."""
    swing = model.is_free(np.rint(np.linspace(start, end, 3 * CELLS)))
    return bool(swing[0] and swing[-1] and not swing.all())


def _draw(rng: np.random.Generator, least_gap: int, most_gap: int) -> LiftInstance:
    while True:
        model = LiftModel(round(rng.uniform(*_WALL_HEIGHTS), 3))
        start, goal = (rng.integers(*cells, endpoint=True) for cells in (_STARTS, _GOALS))
        if not is_blocked_between(model, start, goal):
            continue
        planned = find_route(model, start, goal)
        if planned is None:
            continue
        move = partial(_arrive_or_stall, Arm(model))
        real = find_route(model, start, goal, move, longest=len(planned) + most_gap)
        if real is not None and len(real) >= len(planned) + least_gap:
            return LiftInstance(model.wall_height, start.tolist(), goal.tolist(), len(planned), len(real))


def _arrive_or_stall(arm: Arm, cell: Ints, target: Ints) -> Ints:
    return target if np.array_equal(arm.move(cell, target), target) else cell
