"""What the dynamics residual leaves, where it holds: mud, a slope, a load.

A KD-tree finds the nearest real steps, and a small Gaussian process over them predicts each action's error.
Two steps are alike when they start near each other and move alike, so what slows one direction slows all.
Lengths are in typical steps, and K is the number of outputs.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Floats, Ints, compiled
from raycmax.planner.outcomes.dynamics import Pairs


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
    tree: Any
    directions: Floats
    errors: Floats
    length: float
    noise_share: float
    shares: Floats
    """(2, K) how much of the correction applies to moving and to idle axes."""

    def __call__(self, places: Floats, pairs: Pairs) -> Floats:
        """(N, K) for the same number of pairs from each of the places (B, E)."""
        errors = self.posterior(places, pairs.directions, self._neighbours(places))[0]
        return np.asarray(errors * np.where(pairs.idle, self.shares[1], self.shares[0]))

    def variances(self, places: Floats, pairs: Pairs) -> Floats:
        """(N, K) likewise. Far from all steps, it is that of the errors so far."""
        unknown = self.posterior(places, pairs.directions, self._neighbours(places), True)[1]
        return np.asarray(unknown[:, None] * (self.errors**2).sum(axis=0) / (self.directions**2).sum())

    def _neighbours(self, places: Floats) -> Ints:
        return np.asarray(
            self.tree.query(places, LOCAL.neighbours, distance_upper_bound=LOCAL.reach * self.length)[1]
        )

    def posterior(
        self, places: Floats, directions: Floats, neighbours: Ints, variances: bool = False
    ) -> tuple[Floats, Floats]:
        """The means (N, K), and if asked the kernel's variances (N,), from these `neighbours` (B, M)."""
        # In another layout, the kernel would be compiled anew.
        queries = (
            np.ascontiguousarray(places),
            np.ascontiguousarray(directions),
            np.ascontiguousarray(neighbours),
        )
        known = self.tree.data, self.directions, self.errors
        return _posterior(*queries, *known, self.length, self.noise_share, variances)


@compiled
def _posterior(
    places: Floats,
    directions: Floats,
    neighbours: Ints,
    known_places: Floats,
    known_directions: Floats,
    errors: Floats,
    length: float,
    noise_share: float,
    with_variances: bool,
) -> tuple[Floats, Floats]:
    """`neighbours` holds rows of the known steps, or their count for none."""
    means, variances = np.zeros((len(directions), errors.shape[1])), (directions**2).sum(axis=1)
    each = len(directions) // max(1, len(places))
    for query in range(len(places)):
        rows = neighbours[query][neighbours[query] < len(errors)]
        if not len(rows):
            continue
        covariance, near = np.empty((len(rows), len(rows))), known_directions[rows]
        for first, row in enumerate(rows):
            for second, other in enumerate(rows[: first + 1]):
                alike = 0.0
                for axis in range(known_directions.shape[1]):
                    alike += known_directions[row, axis] * known_directions[other, axis]
                alike *= _nearness(known_places, row, known_places, other, length)
                covariance[first, second] = covariance[second, first] = alike
            covariance[first, first] += noise_share
            near[first] *= _nearness(places, query, known_places, row, length)
        own = slice(query * each, (query + 1) * each)
        shared = directions[own] @ near.T
        means[own] = shared @ np.linalg.solve(covariance, errors[rows])
        if with_variances:
            variances[own] -= (shared.T * np.linalg.solve(covariance, np.ascontiguousarray(shared.T))).sum(
                axis=0
            )
    return means, variances


@compiled
def _nearness(places: Floats, row: int, others: Floats, other: int, length: float) -> float:
    squared = 0.0
    for axis in range(places.shape[1]):
        squared += (places[row, axis] - others[other, axis]) ** 2
    return float(np.exp(-squared / (2 * length**2)))
