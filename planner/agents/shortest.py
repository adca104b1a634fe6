"""Optimal costs in the model itself.

A cost needs no tree, learned values or fixed order among ties. So on a model with a compiled form, this
keeps one number a state and files the open ones in buckets, which is several times as fast as the
agents' search.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats, compiled_for, inlined, unsigned
from raycmax.planner.agents.papers import Rtaa
from raycmax.planner.experience.incorrect import IncorrectPairs
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.calibration import calibrate
from raycmax.planner.model.compiled_form import AT_GOAL, CompiledModel, has_compiled_form
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Frame, View
from raycmax.planner.search.overlay import describe_signature, pointer
from raycmax.planner.search.values import ValueTable
from raycmax.planner.snapshot import Snapshot

_ENTRY = np.dtype([("f", "f8"), ("cost", "f8"), ("number", "i4"), ("next", "i4")], align=True)
_BUCKETS_PER_MOVE = 8
"""To the cost of the cheapest one."""
_LARGEST_RING, _LARGEST_FIRST_ROOM = 1 << 18, 1 << 23
_WIDEST_RANGE = 2.0**23
"""Of the moves' costs. Beyond it, the search would mostly pass empty buckets."""
_ROUNDING = 1e-13
_AT_ROOT = 1e-300
"""Not 0, which stands for a state that was never reached: memory that is never written costs nothing."""
_OUT_OF_ROOM = -1


class Optimum(NamedTuple):
    cost: float
    expansions: int


def optimal_costs(model: Any, starts: Array, goals: Array) -> Iterator[float]:
    """(N, D), (N, G) -> N costs, inf where there is no path. The heuristic must be consistent."""
    return (optimum.cost for optimum in optima(model, starts, goals))


def optima(model: Any, starts: Array, goals: Array) -> Iterator[Optimum]:
    """`optimal_costs`, with the work that each took."""
    form = model.compiled() if has_compiled_form(model) else None
    ring, view = form and _ring_for(form), None
    for start, goal in zip(starts.astype(np.float64), goals.astype(np.float64), strict=True):
        if form and ring and (root := int(form.numbers_of(start[None])[0])) >= 0:
            yield _by_buckets(form, ring, root, form.aim(goal), len(start))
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


def _ring_for(form: CompiledModel) -> tuple[float, int] | None:
    """How many buckets a unit of cost has, and how many the ring; None if the costs do not suit buckets."""
    costs = form.costs[(form.costs > 0) & (form.costs < np.inf)]
    if not len(costs) or costs.max() > _WIDEST_RANGE * costs.min():
        return None
    density = _BUCKETS_PER_MOVE / float(costs.min())
    # Where a move can be undone, it raises f by at most twice its cost.
    return density, min(_LARGEST_RING, 2 << int(2 * costs.max() * density).bit_length())


def _by_buckets(form: CompiledModel, ring: tuple[float, int], root: int, aim: Floats, axes: int) -> Optimum:
    search, describe = _compiled_search(), pointer(form.describe)
    graph = form.kinds, form.offsets, form.costs, describe, aim
    room = min(len(form.kinds) // 2, _LARGEST_FIRST_ROOM) + 1024
    while True:
        memory = np.zeros(len(form.kinds)), np.empty(room, _ENTRY), np.empty((1, axes))
        optimum = Optimum(*search(*graph, *memory, root, *ring))
        if optimum.expansions != _OUT_OF_ROOM:
            return optimum
        room *= 4


@inlined
def _file(entries: Array, firsts: Array, lasts: Array, entry: int, level: int, in_front: bool) -> None:
    bucket = unsigned(level & (len(firsts) - 1))
    if in_front or firsts[bucket] < 0:
        if firsts[bucket] < 0:
            lasts[bucket] = entry
        entries[unsigned(entry)].next, firsts[bucket] = firsts[bucket], entry
    else:
        entries[unsigned(entry)].next, entries[unsigned(lasts[bucket])].next = -1, entry
        lasts[bucket] = entry


def _search(
    kinds: Array,
    offsets: Array,
    costs: Floats,
    describe: Any,
    aim: Floats,
    reached: Floats,
    entries: Array,
    scratch: Floats,
    root: int,
    density: float,
    buckets: int,
) -> tuple[float, int]:
    """A* whose order is exact only between buckets of f, `density` to the unit.

    It stays optimal: a state that is reached more cheaply is expanded again, and the search ends only
    when no bucket below the best way to the goal is left.
    """
    origin = describe(root, aim, scratch, 0)
    if origin == AT_GOAL or origin == np.inf:
        return max(origin, 0.0), 0
    firsts, lasts = np.full(buckets, -1, np.int32), np.empty(buckets, np.int32)
    entries[0].f, entries[0].cost, entries[0].number, reached[root] = origin, _AT_ROOT, root, _AT_ROOT
    _file(entries, firsts, lasts, 0, 0, True)
    best, level, waiting, used, spare, expansions = np.inf, 0, 1, 1, -1, 0
    while waiting and level <= (best - origin) * density:
        bucket = level & (buckets - 1)
        entry = firsts[bucket]
        if entry < 0:
            level += 1
            continue
        record = entries[unsigned(entry)]
        f, so_far, number = record.f, record.cost, record.number
        firsts[bucket] = record.next
        counts = so_far == reached[unsigned(number)] and f < best * (1 - _ROUNDING)
        if counts and int((f - origin) * density) > level:  # it is due in a later turn of the ring
            _file(entries, firsts, lasts, entry, min(int((f - origin) * density), level + buckets - 1), False)
            continue
        record.next, spare, waiting = spare, entry, waiting - 1
        if not counts:
            continue
        if used + offsets.shape[1] > len(entries):
            return np.inf, _OUT_OF_ROOM
        expansions += 1
        kind = unsigned(kinds[unsigned(number)])
        for action in range(offsets.shape[1]):
            cost, other = so_far + costs[kind, action], number + offsets[kind, action]
            if cost == np.inf:
                continue
            before = reached[unsigned(other)]
            if before and cost >= before * (1 - _ROUNDING):
                continue
            reached[unsigned(other)], to_go = cost, describe(other, aim, scratch, 0)
            if to_go == AT_GOAL:
                best = min(best, cost)
            elif cost + to_go < best:
                place = used if spare < 0 else spare
                fresh = entries[unsigned(place)]
                used, spare, waiting = used + (spare < 0), -1 if spare < 0 else fresh.next, waiting + 1
                fresh.f, fresh.cost, fresh.number = cost + to_go, cost, other
                due = min(max(int((fresh.f - origin) * density), level), level + buckets - 1)
                # Following ties first crosses open floor in a line.
                _file(entries, firsts, lasts, place, due, fresh.f <= f * (1 + _ROUNDING))
    return best, expansions


@cache
def _compiled_search() -> Callable[..., tuple[float, int]]:
    import numba
    from numba import types

    real, integer = types.float64, types.int64
    describe = describe_signature()
    graph = types.int32[::1], types.int32[:, ::1], real[:, ::1], types.FunctionType(describe), real[::1]
    memory = real[::1], numba.from_dtype(_ENTRY)[::1], real[:, ::1]
    return compiled_for(types.Tuple((real, integer))(*graph, *memory, integer, real, integer), _search)
