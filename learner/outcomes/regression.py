"""The two regressions of the model's errors. Each corrects only as far as it predicts unseen steps.

Lengths are in typical steps. K is the number of outputs: the D axes, and the logarithm of the cost.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.common.background import pause, slices
from raycmax.planner.outcomes.dynamics import DynamicsResidual, Pairs
from raycmax.planner.outcomes.local import LOCAL, LocalResidual
from raycmax.planner.outcomes.obstacles import OBSTACLES
from raycmax.planner.outcomes.point_tree import PointTree


class _Constants(NamedTuple):
    first_variance: float = 0.01
    """Of a weight. The model is taken to be roughly right, so a large correction needs many steps."""
    most_variance: float = 0.05
    first_error: float = 0.05
    """The unexplained error that is expected before any step."""
    rounds: int = 3
    """Of weighting the steps anew, and within each, of following the evidence."""
    most_features: int = 100
    """A fit takes the cube of their number. With more, each output is fitted to a choice of them."""
    chosen: int = 32
    steps_a_feature: int = 8
    """The choice grows with the steps, since among many features some would fit a few by chance."""
    lengths: tuple[float, ...] = (0.7, 1.5, 3.0)
    noise_shares: tuple[float, ...] = (0.02, 0.5)
    """The local residual's choices, among which leaving each step out decides."""
    validated: int = 300
    """How many of the latest steps that is done for."""
    stack: int = 40_000
    """Numbers in the features of the outputs that are fitted together. That saves calls, but not on many
    steps."""
    least_gain: float = 0.1
    """The share of the errors that it must explain to be worth its time in every search."""


REGRESSION = _Constants()
_CONSTANT = 3
"""The group of features that is 1."""


def fit_dynamics(pairs: Pairs, errors: Floats, trust: Floats) -> tuple[DynamicsResidual, Floats]:
    """A robust Bayesian linear regression, and (N, K) its prediction for each step when that is left out.

    Each group of features has a prior variance of its own, set by the evidence (MacKay, 1992), so a few steps
    suffice for a simple error and groups that explain nothing drop out.
    `trust` (N,) weights the steps at first.
    """
    groups, idle, outputs = pairs.groups, pairs.idle, errors.shape[1]
    features, left_out = pairs.features(sum(groups)), np.zeros_like(errors)
    labels = np.repeat(np.arange(len(groups)), groups)
    weights, parts = np.zeros((2, len(labels), outputs)), []
    for kind, output in product(range(2), range(outputs)):
        rows = ((idle[:, output] == kind) & (trust > 0)).nonzero()[0]
        if np.abs(errors[rows, output]).max(initial=0) > 1e-4:
            own = _own_axis_apart(labels, output, pairs.space.axes)
            chosen = _chosen(features[rows], errors[rows, output], (own != labels) | (labels == _CONSTANT))
            parts.append(_Part(kind, output, rows, chosen, own))
    stacks = [_Regressions(alike, features, errors) for alike in _stacked(parts)]
    for _ in range(REGRESSION.rounds):
        worst = np.zeros(len(errors))
        for stack in stacks:
            for (kind, output, rows, chosen, _), fitted, padded in zip(
                stack.parts, *stack.fit(trust), strict=True
            ):
                weights[kind, chosen, output], misses = fitted, padded[: len(rows)]
                left_out[rows, output] = errors[rows, output] - misses
                spread = max(float(robust_spread(misses)), REGRESSION.first_error / len(misses) ** 0.5)
                worst[rows] = np.maximum(worst[rows], np.abs(misses) / spread)
        trust = (trust > 0) / (1 + (worst / OBSTACLES.deviations) ** 4)
    pause()
    shares = _useful_shares(errors, left_out, trust, idle)
    residual = DynamicsResidual(weights * shares[:, None], np.abs(errors).max(axis=0))
    return residual, left_out * np.where(idle, shares[1], shares[0])


def fit_local(
    kinds_of_place: list[Floats], pairs: Pairs, errors: Floats
) -> tuple[LocalResidual, Floats] | None:
    """From N steps, as whole states and perhaps as positions, each (N, E). None unless it predicts any.

    Also returns (M, K) what it predicts for each of the latest steps from the others.
    """
    checked = np.arange(len(errors))[-REGRESSION.validated :]
    wanted, idle, best, least = errors[checked], pairs.idle[checked], None, 1 - REGRESSION.least_gain
    if (total := (wanted**2).sum()) <= 1e-8 * len(wanted):
        return None
    directions, errors = np.ascontiguousarray(pairs.directions), np.ascontiguousarray(errors)
    for kind, places in enumerate(kinds_of_place):
        pause()
        tree = PointTree.of(places)
        pause()
        squares, rows = tree.nearest(places[checked], LOCAL.neighbours + 1)
        others = np.argsort(rows == checked[:, None], axis=1, kind="stable")[:, :-1]
        squares, rows = np.take_along_axis(squares, others, 1), np.take_along_axis(rows, others, 1)
        for length, noise_share in product(REGRESSION.lengths, REGRESSION.noise_shares):
            local = LocalResidual(bool(kind), tree, directions, errors, length, noise_share, np.empty(0))
            left_out = np.empty_like(wanted)
            for part in slices(len(checked)):
                left_out[part] = (directions[checked[part], None] @ local.laws(squares[part], rows[part]))[
                    :, 0
                ]
            shares = _useful_shares(wanted, left_out, np.ones(len(checked)), idle)
            left_out *= np.where(idle, shares[1], shares[0])
            if (left := ((wanted - left_out) ** 2).sum() / total) < least:
                best, least = (replace(local, shares=shares), left_out), left
    return best


def robust_spread(errors: Floats) -> Floats:
    """(N, K) -> (K,) the standard deviation about 0, were there no outliers."""
    sizes = np.sort(np.abs(errors), axis=0)  # `np.median` takes five times as long on a few
    return np.asarray(1.4826 / 2 * (sizes[(len(sizes) - 1) // 2] + sizes[len(sizes) // 2]))


def _useful_shares(errors: Floats, left_out: Floats, trust: Floats, idle: Bools) -> Floats:
    """(2, K) how much of a correction to apply to moving and to idle axes: 0 unless it predicts steps that
    were left out better than chance would."""
    trust = trust[:, None] * np.stack([~idle, idle])
    agreement, size, total = (
        (trust * term).sum(axis=1) for term in (errors * left_out, left_out**2, errors**2)
    )
    shares = np.clip(agreement / np.maximum(size, 1e-300), 0, 1)
    explained = shares * (2 * agreement - shares * size)
    return np.asarray(shares * (explained > total * 4 / (trust.sum(axis=1) + 4)))


def _chosen(features: Floats, errors: Floats, likely: Bools) -> Ints:
    """(N, F), (N,) -> all features, or the `likely` (F,) ones and those that best fit what these leave."""
    if len(likely) <= REGRESSION.most_features:
        return np.arange(len(likely))
    left = errors - features[:, likely] @ np.linalg.lstsq(features[:, likely], errors)[0]
    fits = np.where(likely, np.inf, (left @ features) ** 2 / ((features**2).sum(axis=0) + 1e-12))
    count = min(REGRESSION.chosen, likely.sum() + len(errors) // REGRESSION.steps_a_feature)
    return np.argsort(-fits, kind="stable")[:count]


def _own_axis_apart(labels: Ints, output: int, axes: int) -> Ints:
    """An axis's error most often follows that axis's own move, so those features get groups of their own."""
    labels = labels.copy()
    if output < axes:
        labels[output + axes * np.arange(3)] = labels.max() + 1 + np.arange(3)
    return labels


class _Part(NamedTuple):
    """One output, on the steps in which its axis moves or on those in which it is idle."""

    kind: int
    output: int
    rows: Ints
    chosen: Ints
    labels: Ints
    """The group of every feature."""


def _stacked(parts: list[_Part]) -> list[list[_Part]]:
    """Those with as many features, and with the most steps first."""
    stacks: list[list[_Part]] = []
    for part in sorted(parts, key=lambda part: (len(part.chosen), -len(part.rows))):
        first = stacks[-1][0] if stacks else part
        size = len(first.chosen) * max(len(first.rows), len(first.chosen))
        if not stacks or len(first.chosen) != len(part.chosen) or size * len(stacks[-1]) > REGRESSION.stack:
            stacks.append([])
        stacks[-1].append(part)
    return stacks


class _Regressions:
    """P parts with S features, padded to N steps. The variances carry over from one `fit` to the next."""

    def __init__(self, parts: list[_Part], features: Floats, errors: Floats) -> None:
        self.parts, groups = parts, 1 + max(part.labels.max() for part in parts)
        self.present = np.arange(len(parts[0].rows)) < np.array([[len(part.rows)] for part in parts])
        self.rows = np.zeros(self.present.shape, np.int64)
        self.rows[self.present] = np.concatenate([part.rows for part in parts])
        self.features = np.array(
            [features[rows][:, part.chosen] for rows, part in zip(self.rows, parts, strict=True)]
        )
        self.errors = errors[self.rows, np.array([[part.output] for part in parts])]
        self.labels = np.array(
            [part.labels[part.chosen] + index * groups for index, part in enumerate(parts)]
        )
        sizes = np.concatenate([np.bincount(part.labels, minlength=groups) for part in parts])
        self.variances = REGRESSION.first_variance / np.maximum(sizes, 1)
        self.noise = np.full((len(parts), 1), REGRESSION.first_error**2)

    def fit(self, trust: Floats) -> tuple[Floats, Floats]:
        """The weights (P, S), and (P, N) each step's miss when it is left out."""
        features, trust, labels = self.features, trust[self.rows] * self.present, self.labels.ravel()
        weighted, diagonal = features.swapaxes(1, 2) * trust[:, None], np.eye(features.shape[2])
        gram, moments, count = weighted @ features, weighted @ self.errors[..., None], trust.sum(axis=1)
        for _ in range(REGRESSION.rounds):
            pause()
            penalties = self.noise / self.variances[self.labels]
            inverse = np.linalg.inv(gram + diagonal * penalties[:, None])
            weights = inverse @ moments
            determined = np.minimum(np.maximum(1 - penalties * inverse.diagonal(0, 1, 2), 0), 1)
            # The added half makes a group earn its place: without evidence its variance keeps falling.
            variances = np.bincount(labels, weights.ravel() ** 2) / (
                np.bincount(labels, determined.ravel()) + 0.5
            )
            self.variances = np.minimum(np.maximum(variances, 1e-12), REGRESSION.most_variance)
            leverage = trust * np.vecdot(features @ inverse, features)
            misses = (self.errors - (features @ weights)[..., 0]) / np.maximum(1 - leverage, 1e-9)
            squares = np.vecdot(trust, misses**2) + REGRESSION.first_error**2 / (1 + count)
            self.noise = (squares / (1 + count))[:, None]
        return weights[..., 0], misses
