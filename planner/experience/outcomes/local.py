"""What the dynamics residual leaves, where it holds: mud, a slope, a load.

A KD-tree finds the nearest real steps, and a small Gaussian process over them predicts each action's error.
Two steps are alike when they start near each other and move alike, so what slows one direction slows all.
Lengths are in typical steps, and K is the number of outputs.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Bools, Floats, Ints, compiled
from raycmax.common.background import pause
from raycmax.planner.experience.outcomes.dynamics import Moves, useful_shares

_NEIGHBOURS = 12
_LENGTHS, _NOISE_SHARES = (0.7, 1.5, 3.0), (0.02, 0.5)
"""The choices among which leaving each step out decides."""
_REACH = 3.0
"""In lengths."""
_VALIDATED = 300
"""How many of the latest steps that is done for."""
_SLICE = 100
_LEAST_GAIN = 0.1


def directions(pairs: Moves) -> Floats:
    """(N, V), whose inner products say how alike two moves are."""
    return np.hstack([pairs.moves, pairs.moves - pairs.drifts, np.full((len(pairs.moves), 1), 0.5)])


@dataclass(frozen=True)
class LocalResidual:
    coordinates: int
    """Which of the kinds of place that `fit` was offered it uses."""
    tree: Any
    directions: Floats
    errors: Floats
    length: float
    noise_share: float
    shares: Floats
    """(2, K) as `useful_shares` gives them."""
    left_out: Floats
    """(N, K) what it predicts for each of the latest steps from the others."""

    def __call__(self, places: Floats, directions: Floats, idle: Bools) -> Floats:
        """(B, E), (B, A, V), (B, A, K) -> (B, A, K)."""
        rows = self.tree.query(places, _NEIGHBOURS, distance_upper_bound=_REACH * self.length)[1]
        return np.asarray(
            self._predict(places, directions, rows) * np.where(idle, self.shares[1], self.shares[0])
        )

    def _predict(self, places: Floats, directions: Floats, rows: Ints) -> Floats:
        known = (self.tree.data, self.directions, self.errors)
        # In another layout, the kernel would be compiled anew.
        places, directions = np.ascontiguousarray(places), np.ascontiguousarray(directions)
        return _predict(places, directions, np.ascontiguousarray(rows), *known, self.length, self.noise_share)

    @classmethod
    def fit(
        cls, kinds_of_place: list[Floats], directions: Floats, errors: Floats, idle: Bools
    ) -> Self | None:
        """From N steps, each kind (N, E). None unless it predicts a step that is left out."""
        checked = np.arange(len(errors))[-_VALIDATED:]
        wanted, idle, best, least = errors[checked], idle[checked], None, 1 - _LEAST_GAIN
        if (total := (wanted**2).sum()) <= 1e-8 * len(wanted):
            return None
        known = np.ascontiguousarray(directions), np.ascontiguousarray(errors)
        for kind, places in enumerate(kinds_of_place):
            pause()
            tree = cKDTree(places)
            pause()
            rows = np.asarray(tree.query(places[checked], _NEIGHBOURS + 1)[1])
            rows[rows == checked[:, None]] = len(errors)
            for length, noise_share in product(_LENGTHS, _NOISE_SHARES):
                local = cls(kind, tree, *known, length, noise_share, np.empty(0), np.empty(0))
                left_out = np.empty_like(wanted)
                for start in range(0, len(checked), _SLICE):
                    pause()
                    part, some = slice(start, start + _SLICE), checked[start : start + _SLICE]
                    left_out[part] = local._predict(places[some], directions[some, None], rows[part])[:, 0]
                shares = useful_shares(wanted, left_out, np.ones(len(checked)), idle)
                left_out *= np.where(idle, shares[1], shares[0])
                if (left := ((wanted - left_out) ** 2).sum() / total) < least:
                    best, least = replace(local, shares=shares, left_out=left_out), left
        return best


@compiled
def _predict(
    places: Floats,
    directions: Floats,
    neighbours: Ints,
    known_places: Floats,
    known_directions: Floats,
    errors: Floats,
    length: float,
    noise_share: float,
) -> Floats:
    """`neighbours` (B, M) holds rows of the known steps, or their count for none."""
    predictions = np.zeros((*directions.shape[:2], errors.shape[1]))
    for query in range(len(places)):
        rows = neighbours[query][neighbours[query] < len(errors)]
        if not len(rows):
            continue
        covariance, nearness = np.empty((len(rows), len(rows))), np.empty(len(rows))
        for first, row in enumerate(rows):
            nearness[first] = _nearness(places, query, known_places, row, length)
            for second, other in enumerate(rows[: first + 1]):
                alike = 0.0
                for axis in range(known_directions.shape[1]):
                    alike += known_directions[row, axis] * known_directions[other, axis]
                alike *= _nearness(known_places, row, known_places, other, length)
                covariance[first, second] = covariance[second, first] = alike
            covariance[first, first] += noise_share
        weights = np.linalg.solve(covariance, errors[rows]) * nearness.reshape(-1, 1)
        predictions[query] = directions[query] @ (known_directions[rows].T @ weights)
    return predictions


@compiled
def _nearness(places: Floats, row: int, others: Floats, other: int, length: float) -> float:
    squared = 0.0
    for axis in range(places.shape[1]):
        squared += (places[row, axis] - others[other, axis]) ** 2
    return float(np.exp(-squared / (2 * length**2)))
