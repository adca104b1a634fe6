"""The dynamics residual: the part of the model's error that holds everywhere, such as a gain or a bias.

It is a robust Bayesian linear regression. Each group of features has a prior variance of its own, set by the
evidence (MacKay, 1992), so a few steps suffice for a simple error and groups that explain nothing drop out.
Lengths are in typical steps. K is the number of outputs: the D axes, and the logarithm of the cost.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.common.background import pause
from raycmax.planner.model.space import Space

_FIRST_VARIANCE, _MOST_VARIANCE = 0.01, 0.05
"""Of a weight. The model is taken to be roughly right, so a large correction needs many steps."""
_FIRST_ERROR = 0.05
"""The unexplained error that is expected before any step."""
_OUTLIER = 3.0
"""In deviations, where a step's weight has halved."""
_REWEIGHTINGS, _EVIDENCE_STEPS = 3, 3
_EXTRAPOLATION = 2
_MOST_PRODUCTS = 100
"""Features that are products with angles are left out beyond this many."""
_LEVER = 3
"""In steps, the scale of the distance between a pivot and the point that is measured."""


@dataclass(frozen=True)
class Moves:
    """What the model says of N state-action pairs."""

    space: Space
    states: Floats
    """(N, D), in the state's own units."""
    actions: Ints
    moves: Floats
    """(N, D)"""
    drifts: Floats
    """(N, D) the part of the move that all actions share."""
    steps: Floats | float = 1.0
    """(D,) the unit of the moves."""

    @property
    def idle(self) -> Bools:
        """(N, K) the axes that the model leaves as they are. Those are fitted apart, since what is learned of
        a block that is pushed says nothing of one that is not."""
        return np.column_stack([np.abs(self.moves) < 1e-6, np.zeros(len(self.moves), bool)])

    def feature_groups(self) -> list[Floats]:
        """The first three have a column for each axis."""
        effects, chosen = self.moves - self.drifts, np.eye(self.space.actions)[self.actions]
        groups = [self.moves, effects, self.drifts, np.ones((len(chosen), 1)), chosen]
        wraps = self.space.periods > 0
        if not wraps.any():
            return groups
        radians = 2 * np.pi / self.space.periods[wraps]
        angles, turned = self.states[:, wraps] * radians, (self.moves * self.steps)[:, wraps] * radians
        before, halfway, after = (_on_circle(angles + share * turned) for share in (0, 0.5, 1))
        # The point that is measured may lie off the pivot, and a move may bend more than the model says.
        groups.append(_LEVER * (after - before))
        for left, right in (
            (chosen, halfway),
            (effects, halfway),
            (self.drifts, halfway),
            (self.moves, turned),
        ):
            if (width := left.shape[1] * right.shape[1]) <= _MOST_PRODUCTS:
                groups.append((left[:, :, None] * right[:, None]).reshape(-1, width))
        return groups


def _on_circle(angles: Floats) -> Floats:
    return np.hstack([np.sin(angles), np.cos(angles)])


@dataclass(frozen=True)
class DynamicsResidual:
    weights: Floats
    """(2, F, K) for axes that move, and for idle ones."""
    largest: Floats
    """(K,) the largest errors that it was fitted to."""

    def __call__(self, pairs: Moves) -> Floats:
        """(N, K)"""
        moving, idle = np.hstack(pairs.feature_groups()) @ self.weights
        # A move unlike any so far, such as a first push, would be extrapolated to any distance.
        limits = np.tile(_EXTRAPOLATION * self.largest, (len(moving), 1))
        np.maximum(limits[:, :-1], np.abs(pairs.moves), out=limits[:, :-1])
        return np.asarray(np.clip(np.where(pairs.idle, idle, moving), -limits, limits))

    @classmethod
    def fit(cls, pairs: Moves, errors: Floats, trust: Floats) -> tuple[Self | None, Floats]:
        """The residual, if it beats the model; and (N, K) its prediction for each step when left out.

        `trust` (N,) is each step's weight at first.
        """
        groups = pairs.feature_groups()
        features = np.hstack(groups)
        labels = np.repeat(np.arange(len(groups)), [group.shape[1] for group in groups])
        weights, left_out, idle = (
            np.zeros((2, features.shape[1], errors.shape[1])),
            np.zeros_like(errors),
            pairs.idle,
        )
        parts = [
            (kind, output, rows, _Regression(_own_axis_apart(labels, output, pairs.space.axes)))
            for kind, output in np.ndindex(2, errors.shape[1])
            if np.abs(errors[rows := (idle[:, output] == kind) & (trust > 0), output]).max(initial=0) > 1e-4
        ]
        for _ in range(_REWEIGHTINGS):
            worst = np.zeros(len(errors))
            for kind, output, rows, regression in parts:
                fitted = regression.fit(features[rows], errors[rows, output], trust[rows])
                weights[kind, :, output], left_out[rows, output] = fitted
                misses = np.abs(errors[rows, output] - fitted[1])
                spread = max(float(robust_spread(misses)), _FIRST_ERROR / len(misses) ** 0.5)
                worst[rows] = np.maximum(worst[rows], misses / spread)
            trust = (trust > 0) / (1 + (worst / _OUTLIER) ** 4)
        pause()
        shares = useful_shares(errors, left_out, trust, idle)
        residual = cls(weights * shares[:, None], np.abs(errors).max(axis=0)) if shares.any() else None
        return residual, left_out * np.where(idle, shares[1], shares[0])


def robust_spread(errors: Floats) -> Floats:
    """(N, K) -> (K,) the standard deviation about 0, were there no outliers."""
    return np.asarray(1.4826 * np.median(np.abs(errors), axis=0))


def useful_shares(errors: Floats, left_out: Floats, trust: Floats, idle: Bools) -> Floats:
    """(2, K) how much of a correction to apply to moving and to idle axes: 0 unless it predicts steps that
    were left out better than chance would."""
    trust = trust[:, None] * np.stack([~idle, idle])
    agreement, size, total = (
        (trust * term).sum(axis=1) for term in (errors * left_out, left_out**2, errors**2)
    )
    shares = np.clip(agreement / np.maximum(size, 1e-300), 0, 1)
    explained = shares * (2 * agreement - shares * size)
    return np.asarray(shares * (explained > total * 4 / (trust.sum(axis=1) + 4)))


def _own_axis_apart(labels: Ints, output: int, axes: int) -> Ints:
    """An axis's error most often follows that axis's own move, so those features get groups of their own."""
    labels = labels.copy()
    if output < axes:
        labels[output + axes * np.arange(3)] = labels.max() + 1 + np.arange(3)
    return labels


class _Regression:
    """One output. The variances carry over from one `fit` to the next."""

    def __init__(self, labels: Ints) -> None:
        self.labels = labels
        self.variances = _FIRST_VARIANCE / np.maximum(np.bincount(labels), 1)
        self.noise = _FIRST_ERROR**2

    def fit(self, features: Floats, errors: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """The weights (F,), and the leave-one-out predictions (N,)."""
        gram = (features.T * trust) @ features
        moments, count = (trust * errors) @ features, trust.sum()
        for _ in range(_EVIDENCE_STEPS):
            pause()
            penalties = self.noise / self.variances[self.labels]
            inverse = np.linalg.inv(gram + np.diag(penalties))
            weights = inverse @ moments
            misses = errors - features @ weights
            determined = np.bincount(self.labels, np.clip(1 - penalties * np.diag(inverse), 0, 1))
            # The added half makes a group earn its place: without evidence its variance keeps falling.
            self.variances = np.clip(
                np.bincount(self.labels, weights**2) / (determined + 0.5), 1e-12, _MOST_VARIANCE
            )
            leverage = trust * ((features @ inverse) * features).sum(axis=1)
            misses /= np.maximum(1 - leverage, 1e-9)
            self.noise = (trust @ misses**2 + _FIRST_ERROR**2 / (1 + count)) / (1 + count)
        return weights, errors - misses
