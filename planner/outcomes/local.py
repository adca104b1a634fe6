"""What the dynamics residual leaves, where it holds: mud, a slope, a load.

A KD-tree finds the nearest real steps, and a small Gaussian process over them predicts each action's error.
Two steps are alike when they start near each other and move alike, so what slows one direction slows all.
Lengths are in typical steps, and K is the number of outputs.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Floats, Ints, inlined, lean, unsigned
from raycmax.planner.outcomes.dynamics import IDLE, Pairs, limited
from raycmax.planner.outcomes.point_tree import PointTree


class _Constants(NamedTuple):
    neighbours: int = 12
    """A solve for each state costs their cube."""
    reach: float = 3.0
    """In lengths. A step that is further away says next to nothing."""


LOCAL = _Constants()


@dataclass(frozen=True)
class LocalResidual:
    by_position: bool
    """Whether its places are in the workspace, and not whole states."""
    tree: PointTree
    directions: Floats
    errors: Floats
    length: float
    noise_share: float
    shares: Floats
    """(2, K) how much of the correction applies to moving and to idle axes."""

    def add_to(self, errors: Floats, places: Floats, pairs: Pairs) -> None:
        """(N, K), for the same number of pairs from each of the places (B, E)."""
        laws = self.laws(*self.tree.nearest(places, LOCAL.neighbours, LOCAL.reach * self.length))
        _apply(laws, pairs.moves, pairs.drifts, self.shares, self._largest, errors)

    @cached_property
    def _largest(self) -> Floats:
        return np.asarray(np.abs(self.errors).max(axis=0))

    def laws(self, squares: Floats, neighbours: Ints) -> Floats:
        """(B, V, K) from a move's direction to its error, given what `PointTree.nearest` says of B places."""
        (count, most), ways = neighbours.shape, self.directions.shape[1]
        laws = np.zeros((count, ways, self.errors.shape[1]))
        known, system = (
            (self.tree.points, self.directions, self.errors),
            np.empty((most, most + laws.shape[2])),
        )
        _solve(squares, neighbours, *known, -0.5 / self.length**2, self.noise_share, system, laws)
        return laws


@lean
def _solve(
    squares: Floats,
    neighbours: Ints,
    places: Floats,
    directions: Floats,
    errors: Floats,
    falloff: float,
    noise_share: float,
    system: Floats,
    laws: Floats,
) -> None:
    """Gaussian elimination on `system`, whose rows are the covariance's upper triangle and the right
    sides."""
    ways, sides = laws.shape[1:]
    for query in range(len(laws)):
        rows, size = neighbours[query], 0
        while size < len(rows) and rows[size] < len(errors):
            size += 1
        for first in range(size):
            row = rows[first]
            for second in range(first, size):
                alike = squared = 0.0
                for way in range(ways):
                    alike += directions[row, way] * directions[rows[second], way]
                for axis in range(places.shape[1]):
                    squared += (places[row, axis] - places[rows[second], axis]) ** 2
                system[first, second] = alike * np.exp(falloff * squared)
            system[first, first] += noise_share
            for side in range(sides):
                system[first, size + side] = errors[row, side]
        for first in range(size):
            for second in range(first + 1, size):
                _take(
                    system, second, first, system[first, second] / system[first, first], second, size + sides
                )
        for first in range(size - 1, -1, -1):
            for second in range(first + 1, size):
                _take(
                    system, first, second, system[first, second] / system[second, second], size, size + sides
                )
            weight = np.exp(falloff * squares[query, first]) / system[first, first]
            for way in range(ways):
                for side in range(sides):
                    laws[query, way, side] += (
                        weight * directions[rows[first], way] * system[first, size + side]
                    )


@inlined
def _take(system: Floats, row: int, other: int, times: float, start: int, end: int) -> None:
    for column in range(unsigned(start), unsigned(end)):
        system[unsigned(row), column] -= times * system[unsigned(other), column]


@lean
def _apply(
    laws: Floats, moves: Floats, drifts: Floats, shares: Floats, largest: Floats, errors: Floats
) -> None:
    """`Pairs.directions` times the law of each pair's place."""
    axes, each = moves.shape[1], len(moves) // max(1, len(laws))
    for pair in range(len(moves)):
        law = laws[pair // each]
        for output in range(errors.shape[1]):
            error = 0.5 * law[2 * axes, output]
            for axis in range(axes):
                move = moves[pair, axis]
                error += move * law[axis, output] + (move - drifts[pair, axis]) * law[axes + axis, output]
            length = abs(moves[pair, output]) if output < axes else -1.0
            error *= shares[int(0 <= length < IDLE), output]
            errors[pair, output] += limited(error, largest[output], length)
