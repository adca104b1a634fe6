"""Optimal costs in the model itself."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.planner.agents.papers import Rtaa
from raycmax.planner.experience.incorrect import IncorrectPairs
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.calibration import calibrate
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Frame, View
from raycmax.planner.search.values import ValueTable
from raycmax.planner.snapshot import Snapshot


def optimal_costs(model: Any, starts: Array, goals: Array) -> Iterator[float]:
    """(N, D), (N, G) -> N costs, inf where there is no path. The heuristic must be consistent."""
    space, rule = calibrate(model, starts[0]), Rtaa()
    parts = {
        "frame": Frame(space, integer_goals=goals.dtype.kind != "f"),
        "incorrect": IncorrectPairs.empty(space, 0),
        "surprising": KeyedRows([]),
        rule.value_name: ValueTable(),
    }
    view, limits = View(model, Snapshot(0, parts), rule), Limits.deep(sys.maxsize)
    for start, goal in zip(starts.astype(np.float64), goals.astype(np.float64), strict=True):
        yield float(view.search(start[None], goal[None], limits).values[0])
