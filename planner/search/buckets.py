"""Least costs without routes, over states that are numbered as in a `CompiledModel`.

A cost needs no tree, learned values or fixed order among ties. So this keeps one number a state and files
the open ones in a ring of buckets, which is several times as fast as the agents' search.
"""

from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, compiled, inlined, unsigned
from raycmax.planner.model.compiled_form import AT_GOAL

_ENTRY = np.dtype([("f", "f8"), ("cost", "f8"), ("number", "i4"), ("next", "i4")], align=True)
_BUCKETS_PER_MOVE = 8
"""To the cost of the cheapest one."""
_LARGEST_RING, _LARGEST_FIRST_ROOM = 1 << 18, 1 << 23
_WIDEST_RANGE = 2.0**23
"""Of the moves' costs. Beyond it, the search would mostly pass empty buckets."""
_LEAST_HORIZON = 32 * _BUCKETS_PER_MOVE
_ROUNDING = 1e-13
_AT_ROOT = 1e-300
"""Not 0, which stands for a state that was never reached: memory that is never written costs nothing."""
_OUT_OF_ROOM = -1


class Optimum(NamedTuple):
    cost: float
    expansions: int


class BucketSearch:
    """`kinds` (S,), `offsets` (N, A) and `costs` (N, A) are as in a `CompiledModel`.

    With `both_ends`, `spread` charges an edge the more of what the kinds of its two states ask for it.
    """

    def __init__(self, kinds: Array, offsets: Array, costs: Floats, both_ends: bool = False) -> None:
        self._graph, self._states = (kinds, offsets, costs, both_ends), len(kinds)
        usable = costs[(costs > 0) & (costs < np.inf)]
        least, most = (float(usable.min()), float(usable.max())) if len(usable) else (1.0, 1.0)
        self.suits_costs = len(usable) > 0 and most <= _WIDEST_RANGE * least
        self._density = _BUCKETS_PER_MOVE / least
        # Where a move can be undone, it raises f by at most twice its cost.
        self._buckets = min(
            _LARGEST_RING, 2 << int(min(2 * most * self._density, _LARGEST_RING)).bit_length()
        )

    def to_goal(self, root: int, describe: Any, aim: Floats, axes: int) -> Optimum:
        """A*. `describe` is a `pointer` to the model's, whose heuristic must be consistent."""
        guide, room = (describe, aim, np.empty((1, axes))), min(self._states // 2, _LARGEST_FIRST_ROOM)
        return self._run(np.array([root]), None, guide, room)[1]

    def spread(self, roots: Ints, wanted: Ints | None = None) -> tuple[Array, float]:
        """Each state's cost (S,) float32 from the nearest root, and the horizon below which it is final.

        That is inf, or with `wanted` states about twice the cost of the furthest, so that it serves again.
        """
        # Only the rim of what has been reached is open.
        reached, _, horizon = self._run(roots, wanted, (None, None, None), len(roots) + self._states // 16)
        return _as_costs(reached), horizon

    def _run(
        self, roots: Ints, wanted: Ints | None, guide: tuple[Any, Any, Any], room: int
    ) -> tuple[Floats, Optimum, float]:
        while True:
            reached, entries = np.zeros(self._states), np.empty(room + 1024, _ENTRY)
            cost, expansions, horizon = _search(
                *self._graph, *guide, reached, entries, roots, wanted, self._density, self._buckets
            )
            if expansions != _OUT_OF_ROOM:
                return reached, Optimum(cost, expansions), horizon
            room = 4 * len(entries)


@compiled
def _as_costs(reached: Floats) -> Array:
    """In one pass: NumPy's three would take longer than a search near the roots."""
    costs = np.empty(len(reached), np.float32)
    for number in range(len(reached)):
        costs[number] = reached[number] if reached[number] else np.inf
    return costs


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


@compiled
def _search(
    kinds: Array,
    offsets: Array,
    costs: Floats,
    both_ends: bool,
    describe: Any,
    aim: Floats | None,
    scratch: Floats | None,
    reached: Floats,
    entries: Array,
    roots: Ints,
    wanted: Ints | None,
    density: float,
    buckets: int,
) -> tuple[float, int, float]:
    """The cost to the goal, the expansions and the horizon. Numba compiles away the tests for None.

    The order is exact only between buckets of f, `density` to the unit. It stays optimal: a state that is
    reached more cheaply is expanded again, and the search ends only when no bucket below the best way to
    the goal is left.
    """
    origin = 0.0 if describe is None else describe(roots[0], aim, scratch, 0)
    if origin == AT_GOAL or origin == np.inf:
        return max(origin, 0.0), 0, np.inf
    firsts, lasts = np.full(buckets, -1, np.int32), np.empty(buckets, np.int32)
    for entry, root in enumerate(roots):
        entries[entry].f, entries[entry].cost, entries[entry].number = origin, _AT_ROOT, root
        reached[root] = _AT_ROOT
        _file(entries, firsts, lasts, entry, 0, True)
    best, level, waiting, used, spare, expansions = np.inf, 0, len(roots), len(roots), -1, 0
    settled, last_level = 0, np.inf
    while waiting and level <= (best - origin) * density and level < last_level:
        bucket = level & (buckets - 1)
        entry = firsts[bucket]
        if entry < 0:
            level += 1
            if wanted is not None and last_level == np.inf:
                while settled < len(wanted) and 0 < reached[wanted[settled]] * density < level:
                    settled += 1
                if settled == len(wanted):
                    last_level = 2 * level + _LEAST_HORIZON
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
            return np.inf, _OUT_OF_ROOM, np.inf
        expansions += 1
        kind = unsigned(kinds[unsigned(number)])
        for action in range(offsets.shape[1]):
            cost, other = so_far + costs[kind, action], number + offsets[kind, action]
            if cost == np.inf:
                continue
            before = reached[unsigned(other)]
            if before and cost >= before * (1 - _ROUNDING):
                continue
            if describe is None and both_ends:
                cost = max(cost, so_far + costs[unsigned(kinds[unsigned(other)]), action])
                if cost == np.inf or (before and cost >= before * (1 - _ROUNDING)):
                    continue
            reached[unsigned(other)] = cost
            to_go = 0.0 if describe is None else describe(other, aim, scratch, 0)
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
    return best, expansions, last_level / density if waiting else np.inf
