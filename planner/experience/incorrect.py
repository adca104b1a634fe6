"""Which pairs count as incorrect: those recorded, and those of the same action within a radius."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.planner.experience.neighbours import Neighbours
from raycmax.planner.model.space import Space
from raycmax.planner.snapshot import Growing

_LONGEST_TAIL = 256
"""Up to this many pairs, comparing with each is as fast as a KD-tree."""


@dataclass(frozen=True)
class _Base:
    space: Space
    radius: float
    pairs: Neighbours


@dataclass(frozen=True)
class IncorrectPairs(Growing):
    """Never modified. One tree serves all actions; newer pairs wait in a smaller tree and a tail,
    so adding one rebuilds neither tree.

    Each pair carries a vector of W weights, which `totals` adds up.
    """

    base: _Base
    additions: tuple[Neighbours, Neighbours]

    @classmethod
    def empty(cls, space: Space, radius: float, weights: int = 0) -> Self:
        nothing = Neighbours.of(
            space, np.empty((0, space.axes)), np.empty(0, np.int64), np.empty((0, weights))
        )
        return cls(_Base(space, radius, nothing), (nothing, nothing))

    def __len__(self) -> int:
        return sum(len(pairs) for pairs in (self.base.pairs, *self.additions))

    def added(self, states: Floats, actions: Ints, weights: Floats | None = None) -> Self:
        """A copy that also holds the pairs `states` (N, D), `actions` (N,), with their `weights` (N, W)."""
        base, (middle, tail) = self.base, self.additions
        weights = np.empty((len(states), 0)) if weights is None else weights
        tail = tail.extended(states, actions, weights)
        if len(tail) > _LONGEST_TAIL:
            nothing = Neighbours.of(base.space, states[:0], actions[:0], weights[:0])
            # This size balances the cost of rebuilding the small tree often and the large one seldom.
            if (len(middle) + len(tail)) ** 2 > 2 * _LONGEST_TAIL * len(base.pairs):
                base, middle = replace(base, pairs=base.pairs.merged(middle, tail)), nothing
            else:
                middle = middle.merged(tail)
            tail = nothing
        return type(self)(base, (middle, tail))

    def contains(self, states: Floats) -> Bools:
        """(B, D) -> (B, A)."""
        return self.totals(states)[:, :, 0] > 0

    def totals(self, states: Floats) -> Floats:
        """(B, D) -> (B, A, 1 + W): how many pairs of each action lie within the radius, and their weights."""
        base = self.base
        totals = np.zeros((len(states), base.space.actions, 1 + base.pairs.weights.shape[1]))
        for pairs in (base.pairs, *self.additions):
            if len(pairs):
                pairs.add_near(states, base.radius, totals)
        return totals

    def split(self) -> tuple[_Base, tuple[Neighbours, Neighbours]]:
        return self.base, self.additions

    @classmethod
    def join(cls, base: _Base, additions: tuple[Neighbours, Neighbours]) -> Self:
        return cls(base, additions)
