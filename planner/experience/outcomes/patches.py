"""The weights of the risk's Gaussian process: solved at once, or for many pairs a patch at a time.

A patch is fitted to what the pairs outside it leave unexplained, as in a block Gauss-Seidel step. A surprise
then costs one small solve, however much has gone wrong elsewhere.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause

REACH = 4.5
"""In lengths. Pairs further apart say nothing about each other."""
_PATCH_WRONG, _PATCH_RIGHT = 48, 80
_SETTLED = 0.7
"""The share of a patch's radius within which no pair needs a patch of its own."""
_SLICE = 100


class Pairs(NamedTuple):
    """N tried pairs."""

    points: Floats
    """(N, E) in lengths."""
    actions: Ints
    wrong: Bools
    steps: Ints
    """When each was last tried, which no two share."""


class Kernel(NamedTuple):
    shared: Floats
    """(A, A) the covariance of two actions at one point."""
    noise: float

    def weights(self, points: Floats, actions: Ints, labels: Floats) -> Floats:
        """(N, E), (N,), (N,) -> (N, A)."""
        shared = self.shared[actions]
        covariance = shared[:, actions]
        for start in range(0, len(points), _SLICE):
            pause()
            covariance[start : start + _SLICE] *= _nearness(points[start : start + _SLICE], points)
        pause()
        factor = cho_factor(covariance + self.noise * np.eye(len(points)), check_finite=False)
        return np.asarray(cho_solve(factor, labels, check_finite=False)[:, None] * shared)


def patched(earlier: dict[str, Array], pairs: Pairs, kernel: Kernel) -> dict[str, Array]:
    """Bring a result of this function, or an empty dictionary, up to date with the pairs."""
    points, wrong, steps = pairs.points, pairs.wrong, pairs.steps
    held = {
        "centres": earlier.get("centres", points[:0]),
        "weights": earlier.get("weights", kernel.shared[:0]),
        "failed_at": earlier.get("failed_at", steps[:0]),  # 0 for a right pair
    }
    failed_at = held["failed_at"]
    gone = held["centres"][(failed_at > 0) & ~np.isin(failed_at, steps[wrong])]
    outdated = [gone, points[wrong & ~np.isin(steps, failed_at)]]
    if earlier:
        passed = points[~wrong & (steps > earlier["last_step"])]
        failures = held["centres"][failed_at > 0]
        outdated.append(passed[cdist(passed, failures).min(axis=1, initial=np.inf) < REACH / 2])
    waiting = np.concatenate(outdated)
    while len(waiting):
        held, radius = _refit_around(waiting[0], held, pairs, kernel)
        waiting = waiting[1:][_distances(waiting[1:], waiting[0]) > _SETTLED * radius]
    return held | {"last_step": np.array(steps.max())}


def _refit_around(
    focus: Floats, held: dict[str, Array], pairs: Pairs, kernel: Kernel
) -> tuple[dict[str, Array], float]:
    """Also returns the patch's radius."""
    distances = _distances(pairs.points, focus)
    radius = float(np.sort(distances[pairs.wrong])[:_PATCH_WRONG].max().clip(max=3 * REACH))
    inside = distances <= radius
    failures, successes = np.flatnonzero(inside & pairs.wrong), np.flatnonzero(inside & ~pairs.wrong)
    gaps = cdist(pairs.points[successes], pairs.points[failures]).min(axis=1, initial=np.inf)
    order = np.argsort(gaps, kind="stable")[:_PATCH_RIGHT]
    rows = np.concatenate([failures, successes[order[gaps[order] < REACH]]])
    points, actions, wrong, steps = (column[rows] for column in pairs)

    distances = _distances(held["centres"], focus)
    outside = distances > radius
    rim = np.flatnonzero(outside & (distances < radius + REACH))
    explained = (_nearness(points, held["centres"][rim]) * held["weights"][rim][:, actions].T).sum(axis=1)
    weights = kernel.weights(points, actions, wrong - explained) if len(rows) else kernel.shared[:0]
    patch = {"centres": points, "weights": weights, "failed_at": steps * wrong}
    return {name: np.concatenate([held[name][outside], patch[name]]) for name in patch}, radius


def _distances(points: Floats, point: Floats) -> Floats:
    return np.asarray(cdist(point[None], points)[0])


def _nearness(points: Floats, others: Floats) -> Floats:
    return nearness(cdist(points, others, "sqeuclidean"))


def nearness(squared_distances: Floats) -> Floats:
    return np.asarray(np.exp(-np.minimum(squared_distances / 2, 30)))  # subnormal numbers are slow
