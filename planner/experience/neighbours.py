"""Radius queries on state-action pairs, by the Manhattan distance in steps.

SciPy's KD-tree sorts the pairs into leaves. A query then compares whole rows of boxes and of points at once,
which in seven dimensions is several times faster than walking the tree.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Floats, Ints, compiled
from raycmax.planner.model.space import Space

_LEAF = 64
_SLACK = 1e-6
"""In steps. Keeps a state at exactly the radius inside it."""


@dataclass(frozen=True)
class Neighbours:
    """N pairs in L leaves. Never modified."""

    units: Floats
    """(2, D) the length of a step, and the period in steps, which is inf on an axis that does not wrap."""
    points: Floats
    """(D, N) in steps."""
    actions: Ints
    weights: Floats
    """(N, W)"""
    starts: Ints
    """(L + 1,) where each leaf's pairs begin."""
    boxes: Floats
    """(2, D, L) the centre and the half widths of each leaf."""

    @classmethod
    def of(cls, space: Space, states: Floats, actions: Ints, weights: Floats) -> Self:
        """As one leaf."""
        units = np.stack([space.scales, np.where(space.periods > 0, space.periods / space.scales, np.inf)])
        return cls._leaves(units, _in_steps(states, units), actions, weights, [0])

    @classmethod
    def _leaves(
        cls, units: Floats, points: Floats, actions: Ints, weights: Floats, firsts: list[int]
    ) -> Self:
        boxes = np.zeros((2, len(points), len(firsts)))
        if len(actions):
            low, high = (extreme.reduceat(points, firsts, axis=1) for extreme in (np.minimum, np.maximum))
            boxes[0], boxes[1] = (low + high) / 2, (high - low) / 2 + _SLACK
        starts = np.array([*firsts, len(actions)])
        return cls(units, np.ascontiguousarray(points), actions.astype(np.int64), weights, starts, boxes)

    def __len__(self) -> int:
        return len(self.actions)

    def extended(self, states: Floats, actions: Ints, weights: Floats) -> Self:
        """One leaf that holds these pairs too."""
        return self._leaves(
            self.units,
            np.concatenate([self.points, _in_steps(states, self.units)], axis=1),
            np.concatenate([self.actions, actions]),
            np.concatenate([self.weights, weights]),
            [0],
        )

    def merged(self, *others: Self) -> Self:
        """All their pairs, sorted into a new tree's leaves."""
        from scipy.spatial import cKDTree

        parts = (self, *others)
        points = np.concatenate([part.points for part in parts], axis=1)
        tree = cKDTree(points.T, leafsize=_LEAF)
        firsts: list[int] = []
        waiting: list[Any] = [tree.tree]
        while waiting:
            node = waiting.pop()
            if node.greater is None or node.lesser is None:
                firsts.append(node.start_idx)
            else:
                waiting += [node.greater, node.lesser]
        actions = np.concatenate([part.actions for part in parts])[tree.indices]
        weights = np.concatenate([part.weights for part in parts])[tree.indices]
        return self._leaves(self.units, points[:, tree.indices], actions, weights, firsts)

    def add_near(self, states: Floats, radius: float, totals: Floats) -> None:
        """To `totals` (B, A, 1 + W), add 1 and the weights of each pair within `radius` of a state (B, D)."""
        parts = (self.units, self.points, self.actions, self.weights, self.starts, self.boxes)
        _add_near(states, *parts, radius + _SLACK, totals)


def _in_steps(states: Floats, units: Floats) -> Floats:
    """(N, D) -> (D, N)."""
    points: Floats = states / units[0]
    np.mod(points, units[1], out=points, where=units[1] < np.inf)
    return points.T


@compiled
def _add_near(
    states: Floats,
    units: Floats,
    points: Floats,
    actions: Ints,
    weights: Floats,
    starts: Ints,
    boxes: Floats,
    reach: float,
    totals: Floats,
) -> None:
    axes, leaves = boxes.shape[1:]
    query, to_leaves, to_points = np.empty(axes), np.empty(leaves), np.empty(np.diff(starts).max())
    for row in range(len(states)):
        to_leaves[:] = 0
        for axis in range(axes):
            place, period = states[row, axis] / units[0, axis], units[1, axis]
            query[axis] = place = place % period if period < np.inf else place
            centres, half_widths = boxes[0, axis], boxes[1, axis]
            for leaf in range(leaves):
                gap = abs(place - centres[leaf])
                gap = (gap if gap < period - gap else period - gap) - half_widths[leaf]
                to_leaves[leaf] += gap if gap > 0 else 0.0
        for leaf in range(leaves):
            if to_leaves[leaf] > reach:
                continue
            first, count = np.uint64(starts[leaf]), np.uint64(starts[leaf + 1] - starts[leaf])
            for pair in range(count):
                to_points[pair] = 0
            for axis in range(axes):
                place, period = query[axis], units[1, axis]
                for pair in range(count):
                    gap = abs(place - points[axis, first + pair])
                    to_points[pair] += gap if gap < period - gap else period - gap
            for pair in range(count):
                if to_points[pair] <= reach:
                    action = actions[first + pair]
                    totals[row, action, 0] += 1
                    for weight in range(weights.shape[1]):
                        totals[row, action, 1 + weight] += weights[first + pair, weight]
