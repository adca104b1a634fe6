"""The weights of the risk's Gaussian process: solved at once, or for many pairs a patch at a time.

A patch is fitted to what the pairs outside it leave unexplained, as in a block Gauss-Seidel step. A surprise
then costs one small solve, however much has gone wrong elsewhere.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause, slices
from raycmax.planner.outcomes.risk import RISK


class _Constants(NamedTuple):
    pairs: tuple[int, int] = (48, 80)
    """The most wrong and right ones in a patch, so that its solve takes under a millisecond."""
    settled: float = 0.7
    """The share of a patch's radius within which no pair needs a patch of its own."""


PATCH = _Constants()


class Pairs(NamedTuple):
    """N tried pairs."""

    points: Floats
    """(N, E) in lengths."""
    actions: Floats
    """(N, A) one-hot."""
    wrong: Bools
    steps: Ints
    """When each was last tried, which no two share."""

    def some(self, rows: Ints | Bools) -> "Pairs":
        return Pairs(self.points[rows], self.actions[rows], self.wrong[rows], self.steps[rows])


class Kernel(NamedTuple):
    length: float
    """In steps."""
    own: float
    shared: float
    """The variances of what holds for one action at a point, and for all."""
    noise: float = 0.02

    def weights(self, pairs: Pairs, labels: Floats) -> Floats:
        """(N,) -> (N, A)."""
        solved = cho_solve(self._factor(pairs), labels, check_finite=False)
        return np.asarray(solved[:, None] * (self.own * pairs.actions + self.shared))

    def evidence(self, pairs: Pairs) -> float:
        """The log-likelihood of which pairs are wrong, up to a constant."""
        factor, labels = self._factor(pairs), 1.0 * pairs.wrong
        return float(
            -labels @ cho_solve(factor, labels, check_finite=False) / 2 - np.log(np.diag(factor[0])).sum()
        )

    def _factor(self, pairs: Pairs) -> tuple[Floats, bool]:
        covariance = self.own * pairs.actions @ pairs.actions.T + self.shared
        for part in slices(len(covariance)):
            covariance[part] *= _nearness(pairs.points[part], pairs.points)
        pause()
        return cho_factor(covariance + self.noise * np.eye(len(covariance)), check_finite=False)


def patched(earlier: dict[str, Array], pairs: Pairs, kernel: Kernel) -> dict[str, Array]:
    """Bring a result of this function, or an empty dictionary, up to date with the pairs."""
    points, wrong, steps = pairs.points, pairs.wrong, pairs.steps
    held = {
        "centres": earlier.get("centres", points[:0]),
        "weights": earlier.get("weights", pairs.actions[:0]),
        "failed_at": earlier.get("failed_at", steps[:0]),  # 0 for a right pair
    }
    failed_at = held["failed_at"]
    gone = held["centres"][(failed_at > 0) & ~np.isin(failed_at, steps[wrong])]
    outdated = [gone, points[wrong & ~np.isin(steps, failed_at)]]
    if earlier:
        passed = points[~wrong & (steps > earlier["last_step"])]
        failures = held["centres"][failed_at > 0]
        outdated.append(passed[cdist(passed, failures).min(axis=1, initial=np.inf) < RISK.reach / 2])
    waiting = np.concatenate(outdated)
    while len(waiting):
        held, radius = _refit_around(waiting[0], held, pairs, kernel)
        waiting = waiting[1:][_distances(waiting[1:], waiting[0]) > PATCH.settled * radius]
    return held | {"last_step": np.array(steps.max())}


def _refit_around(
    focus: Floats, held: dict[str, Array], pairs: Pairs, kernel: Kernel
) -> tuple[dict[str, Array], float]:
    """Also returns the patch's radius."""
    distances = _distances(pairs.points, focus)
    radius = float(np.sort(distances[pairs.wrong])[: PATCH.pairs[0]].max().clip(max=3 * RISK.reach))
    inside = distances <= radius
    failures, successes = np.flatnonzero(inside & pairs.wrong), np.flatnonzero(inside & ~pairs.wrong)
    gaps = cdist(pairs.points[successes], pairs.points[failures]).min(axis=1, initial=np.inf)
    order = np.argsort(gaps, kind="stable")[: PATCH.pairs[1]]
    rows = np.concatenate([failures, successes[order[gaps[order] < RISK.reach]]])
    points, actions, wrong, steps = own = pairs.some(rows)

    distances = _distances(held["centres"], focus)
    outside = distances > radius
    rim = np.flatnonzero(outside & (distances < radius + RISK.reach))
    explained = (_nearness(points, held["centres"][rim]) * (actions @ held["weights"][rim].T)).sum(axis=1)
    weights = kernel.weights(own, wrong - explained) if len(rows) else actions
    patch = {"centres": points, "weights": weights, "failed_at": steps * wrong}
    return {name: np.concatenate([held[name][outside], patch[name]]) for name in patch}, radius


def _distances(points: Floats, point: Floats) -> Floats:
    return np.asarray(cdist(point[None], points)[0])


def _nearness(points: Floats, others: Floats) -> Floats:
    halves = cdist(points, others, "sqeuclidean") / 2
    return np.asarray(np.exp(-np.minimum(halves, 30)))  # subnormal numbers are slow
