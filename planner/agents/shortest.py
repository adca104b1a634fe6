"""Optimal costs in the model itself: by buckets if it has a compiled form, else by the agents' search."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.planner.agents.papers import Rtaa
from raycmax.planner.experience.incorrect import IncorrectPairs
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.calibration import calibrate
from raycmax.planner.model.compiled_form import has_compiled_form
from raycmax.planner.search.buckets import BucketSearch
from raycmax.planner.search.buckets import Optimum as Optimum
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Frame, View
from raycmax.planner.search.overlay import pointer
from raycmax.planner.search.values import ValueTable
from raycmax.planner.snapshot import Snapshot


def optimal_costs(model: Any, starts: Array, goals: Array) -> Iterator[float]:
    """(N, D), (N, G) -> N costs, inf where there is no path. The heuristic must be consistent."""
    return (optimum.cost for optimum in optima(model, starts, goals))


def optima(model: Any, starts: Array, goals: Array) -> Iterator[Optimum]:
    """`optimal_costs`, with the work that each took."""
    form = model.compiled() if has_compiled_form(model) else None
    buckets, view = form and BucketSearch(form.kinds, form.offsets, form.costs), None
    for start, goal in zip(starts.astype(np.float64), goals.astype(np.float64), strict=True):
        if form and buckets and buckets.suits_costs and (root := int(form.numbers_of(start[None])[0])) >= 0:
            yield buckets.to_goal(root, pointer(form.describe), form.aim(goal), len(start))
        else:
            view = view or _plain_view(model, starts[0], goals.dtype.kind != "f")
            found = view.search(start[None], goal[None], Limits.deep(sys.maxsize))
            yield Optimum(float(found.values[0]), int(found.expansions[0]))


def _plain_view(model: Any, state: Array, integer_goals: bool) -> View:
    space, rule = calibrate(model, state), Rtaa()
    parts = {
        "frame": Frame(space, integer_goals=integer_goals),
        "incorrect": IncorrectPairs.empty(space, 0),
        "surprising": KeyedRows([]),
        rule.value_name: ValueTable(),
    }
    return View(model, Snapshot(0, parts), rule)
