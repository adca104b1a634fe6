"""Which pairs count as incorrect: those recorded, and those of the same action within a radius."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from raycmax.planner.arrays import Bools, Floats, Ints, compiled
from raycmax.planner.snapshot import Growing
from raycmax.planner.space import Space

_LONGEST_TAIL = 256
"""Up to this many pairs, comparing with each is as fast as a KD-tree."""
_SLACK = 1e-6
"""In steps. Keeps a state at exactly the radius inside it."""


@dataclass(frozen=True)
class _Pairs:
    points: Floats
    """(N, D) states, measured in steps."""
    actions: Ints
    tree: Any = None

    def extended(self, other: "_Pairs") -> "_Pairs":
        return _Pairs(
            np.concatenate([self.points, other.points]), np.concatenate([self.actions, other.actions])
        )


@dataclass(frozen=True)
class _Base:
    space: Space
    radius: float
    pairs: _Pairs


@dataclass(frozen=True)
class IncorrectPairs(Growing):
    """Never modified. One tree serves all actions; newer pairs wait in a smaller tree and a tail,
    so adding one rebuilds nothing."""

    base: _Base
    additions: tuple[_Pairs, _Pairs]

    @classmethod
    def empty(cls, space: Space, radius: float) -> Self:
        nothing = _Pairs(np.empty((0, space.axes)), np.empty(0, np.int64))
        return cls(_Base(space, radius, nothing), (nothing, nothing))

    def __len__(self) -> int:
        return sum(len(pairs.actions) for pairs in (self.base.pairs, *self.additions))

    def added(self, states: Floats, actions: Ints) -> Self:
        """A copy that also holds the pairs `states` (N, D), `actions` (N,)."""
        base, (middle, tail) = self.base, self.additions
        tail = tail.extended(_Pairs(self._points(states), actions))
        if len(tail.actions) > _LONGEST_TAIL:
            nothing = _Pairs(tail.points[:0].copy(), tail.actions[:0].copy())
            middle, tail = middle.extended(tail), nothing
            # This size balances the cost of rebuilding the small tree often and the large one seldom.
            if len(middle.actions) ** 2 > 2 * _LONGEST_TAIL * len(base.pairs.actions):
                base, middle = replace(base, pairs=self._with_tree(base.pairs.extended(middle))), nothing
            else:
                middle = self._with_tree(middle)
        return type(self)(base, (middle, tail))

    def contains(self, states: Floats) -> Bools:
        """(B, D) -> (B, A)."""
        space, reach = self.base.space, self.base.radius + _SLACK
        marked = np.zeros((len(states), space.actions), bool)
        points, (middle, tail) = self._points(states), self.additions
        for pairs in (self.base.pairs, middle):
            if pairs.tree is not None:
                near = pairs.tree.query_ball_point(points, reach, p=1, return_sorted=False)
                rows = np.arange(len(states)).repeat([len(found) for found in near])
                marked[rows, pairs.actions[np.fromiter(chain.from_iterable(near), np.intp, len(rows))]] = True
        if len(tail.actions):
            _mark_near(points, tail.points, tail.actions, space.periods / space.scales, reach, marked)
        return marked

    def _points(self, states: Floats) -> Floats:
        space = self.base.space
        points = states / space.scales
        if space.wraps:
            periods = space.periods / space.scales
            for _ in range(2):  # a tiny negative number wraps to the period itself the first time
                np.mod(points, periods, out=points, where=periods > 0)
        return points

    def _with_tree(self, pairs: _Pairs) -> _Pairs:
        from scipy.spatial import cKDTree

        space = self.base.space
        box = space.periods / space.scales if space.wraps else None
        return replace(pairs, tree=cKDTree(pairs.points, boxsize=box, balanced_tree=False))

    def split(self) -> tuple[_Base, tuple[_Pairs, _Pairs]]:
        return self.base, self.additions

    @classmethod
    def join(cls, base: _Base, additions: tuple[_Pairs, _Pairs]) -> Self:
        middle, tail = additions  # copied, since read-only arrays would be compiled for separately
        return cls(base, (middle, _Pairs(tail.points.copy(), tail.actions.copy())))


@compiled
def _mark_near(
    points: Floats, recorded: Floats, actions: Ints, periods: Floats, reach: float, marked: Bools
) -> None:
    for row in range(len(points)):
        for pair in range(len(recorded)):
            distance = 0.0
            for axis in range(points.shape[1]):
                gap = abs(points[row, axis] - recorded[pair, axis])
                distance += min(gap, periods[axis] - gap) if periods[axis] > 0 else gap
            if distance <= reach:
                marked[row, actions[pair]] = True
