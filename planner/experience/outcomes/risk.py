"""Where the model is wrong: a Gaussian process over pairs, fitted to right and wrong ones alike.

Two pairs are alike when they are near, by a length for each axis, and their actions are the same or move
the same way. A pair lies either where it starts or where the model says that it ends. All of this is
learned, so a few stalls of one joint come to mark a region for that joint only, and a bump marks a cell
for every action that enters it.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial import cKDTree

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.common.background import pause
from raycmax.common.saving import Saved
from raycmax.planner.experience.outcomes.boxes import RUN, near_box, within
from raycmax.planner.experience.outcomes.patches import REACH, Kernel, Pairs, nearness, patched
from raycmax.planner.experience.outcomes.places import Places
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.compiled_form import has_compiled_form

_MOST_WRONG, _MOST_RIGHT = 200, 200
"""Pairs that are fitted at once: wrong ones, and the right ones nearest to them."""
_MOST_PATCHED = 5000
"""Wrong pairs that are fitted in patches, the latest."""
_MOST_TUNED = 160
_FIRST_LENGTHS = (2.5, 1.5)
"""In steps, for pairs that lie at their start and for pairs that lie at their end."""
_FIRST_VARIANCES = ((0.2, 0.05, 0.02, 0.02), (0.01, 0.01, 0.2, 0.02))
"""Likewise, of what is shared by the same action, by similar ones and by all, and of what is not shared."""
_PRIOR_SPREAD = 0.4
"""Of the logarithms of all those."""
_END_EVIDENCE = 5.0
"""The log-likelihood by which pairs must lie better at their end, since a few fit that by chance."""
_RETUNE_GROWTH = 1.25
_NEGLIGIBLE, _CERTAIN = 0.05, 0.98


@dataclass(frozen=True)
class RiskMap:
    """The snapshot part."""

    places: Places
    by_end: bool
    """Whether a pair lies where it ends."""
    inverse_lengths: Floats
    centres: Floats
    """(M, E)"""
    weights: Floats
    """(M, A)"""
    stride: float = math.inf
    """In lengths, how far a pair may lie from the state that it starts in."""

    def near(self, model: CheckedModel, states: Floats) -> Bools:
        """(B, D) -> (B,), false where no pair has any chance."""
        starts = self.places(model, states) * self.inverse_lengths
        return within(starts, self.centres, REACH + self.stride)

    def chances(self, model: CheckedModel, states: Floats, next_states: Floats, allowed: Bools) -> Floats:
        """(B, D) and the model's (B, A, D) -> (B, A) the chance of a discrepancy: 0 far from any, never 1."""
        starts = self.places(model, states) * self.inverse_lengths
        ends = starts[:, None]
        if self.by_end:
            ends = (
                self.places(model, np.where(allowed[..., None], next_states, states[:, None]))
                * self.inverse_lengths
            )
        return _chances(starts, ends, self.centres, self.weights)


@compiled
def _chances(starts: Floats, places: Floats, centres: Floats, weights: Floats) -> Floats:
    """`places` is (B, A, E), or (B, 1, E) where all actions lie at the start."""
    chances = np.zeros((len(starts), weights.shape[1]))
    axes, stride = range(starts.shape[1]), 0.0
    for row in range(len(starts)):
        for place in range(places.shape[1]):
            squared = 0.0
            for axis in axes:
                squared += (places[row, place, axis] - starts[row, axis]) ** 2
            stride = max(stride, squared)
    reach = (REACH + math.sqrt(stride)) ** 2
    nearby = candidates = near_box(starts, centres, np.arange(len(centres)), reach)
    for row in range(len(starts)):
        if row % RUN == 0:
            nearby = near_box(starts[row : row + RUN], centres, candidates, reach)
        for centre in nearby:
            squared = 0.0
            for axis in axes:
                squared += (centres[centre, axis] - starts[row, axis]) ** 2
            if squared > reach:
                continue
            if places.shape[1] == 1:
                nearness = math.exp(-squared / 2)
                for action in range(weights.shape[1]):
                    chances[row, action] += nearness * weights[centre, action]
                continue
            for action in range(weights.shape[1]):
                squared = 0.0
                for axis in axes:
                    squared += (centres[centre, axis] - places[row, action, axis]) ** 2
                if squared <= REACH**2:
                    chances[row, action] += math.exp(-squared / 2) * weights[centre, action]
        for action in range(weights.shape[1]):
            chances[row, action] = min(
                max((chances[row, action] - _NEGLIGIBLE) / (1 - _NEGLIGIBLE), 0), _CERTAIN
            )
    return chances


class RiskEstimator(Saved):
    saved = ("logs", "by_end", "tuned_at", "fitted")

    def __init__(self, model: CheckedModel, origin: Floats) -> None:
        self.model, self.space, self.places = model, model.space, Places.measure(model, origin)
        axes = self.places.count_axes(model)
        self.prior = np.log(np.hstack([np.repeat([_FIRST_LENGTHS], axes, axis=0).T, _FIRST_VARIANCES]))
        self.logs = self.prior.copy()
        """The lengths and variances, for pairs that lie at their start and at their end."""
        self.by_end = False
        self.tuned_at = 0
        self.fitted: dict[str, Array] = {}
        self.map: RiskMap | None = None

    def fit(
        self,
        states: Floats,
        actions: Ints,
        predicted: Floats,
        wrong: Bools,
        steps: Ints,
        moving: bool = False,
    ) -> None:
        """Fit to N pairs: their states and the model's next ones (N, D), and when they were tried.

        What is `moving` between trips is an obstacle, so such pairs lie at their end.
        """
        earlier, by_end, self.fitted, self.map = self.fitted, self.by_end, {}, None
        if not wrong.any():
            return
        places = self.places(self.model, np.stack([states, predicted]))
        likeness = self._action_likeness(actions, self.space.difference(predicted, states))
        if wrong.sum() >= self.tuned_at * _RETUNE_GROWTH:
            rows = _select(places[0], wrong, steps, _MOST_TUNED // 2, _MOST_TUNED // 2)
            alike = likeness[:, actions[rows]][:, :, actions[rows]]
            losses = [
                self._tune(end, places[end, rows], alike, wrong[rows].astype(float)) for end in range(2)
            ]
            self.by_end, self.tuned_at = bool(losses[1] < losses[0] - _END_EVIDENCE), int(wrong.sum())
        self.by_end |= moving
        pause()
        points, logs = places[int(self.by_end)], self.logs[int(self.by_end)]
        inverse_lengths, variances = np.exp(-logs[:-4]), np.exp(logs[-4:])
        kernel = Kernel(np.tensordot(variances[:3], likeness, 1), variances[3])
        if wrong.sum() <= _MOST_WRONG:
            rows = _select(points, wrong, steps, _MOST_WRONG, _MOST_RIGHT)
            centres = points[rows] * inverse_lengths
            fitted = {
                "centres": centres,
                "weights": kernel.weights(centres, actions[rows], wrong[rows].astype(float)),
            }
        else:
            same = "failed_at" in earlier and np.array_equal(earlier["inverse_lengths"], inverse_lengths)
            kept = ~wrong | (steps >= np.sort(steps[wrong])[-_MOST_PATCHED:][0])
            pairs = Pairs(points[kept] * inverse_lengths, actions[kept], wrong[kept], steps[kept])
            fitted = patched(earlier if same and by_end == self.by_end else {}, pairs, kernel)
        stride = np.array(self._stride(states[wrong][-_MOST_WRONG:], inverse_lengths))
        self.fitted = fitted | {"inverse_lengths": inverse_lengths, "stride": stride}
        self.map = self._map()

    def _map(self) -> RiskMap:
        fitted, stride = self.fitted, float(self.fitted.get("stride", math.inf))
        arrays = fitted["inverse_lengths"], fitted["centres"], fitted["weights"]
        return RiskMap(self.places, self.by_end, *arrays, stride)

    def _stride(self, states: Floats, inverse_lengths: Floats) -> float:
        """`RiskMap.stride`, from the model's moves in these states (N, D)."""
        if not self.by_end or not has_compiled_form(self.model.raw):  # only the compiled loop asks
            return math.inf if self.by_end else 0.0
        next_states, costs = self.model.successors(states)
        origins, actions = np.nonzero(costs < np.inf)
        starts, ends = self.places(self.model, np.stack([states[origins], next_states[origins, actions]]))
        return float(np.linalg.norm((ends - starts) * inverse_lengths, axis=1).max(initial=0))

    def _action_likeness(self, actions: Ints, moves: Floats) -> Floats:
        """(3, A, A): the same action, actions that move the same way, and any two."""
        count = self.space.actions
        directions = np.zeros((count, self.space.axes))
        np.add.at(directions, actions, moves / self.space.scales)
        directions /= np.maximum(np.linalg.norm(directions, axis=1), 1e-12)[:, None]
        similar = np.exp(3 * (directions @ directions.T - 1))
        np.fill_diagonal(similar, 1)
        return np.stack([np.eye(count), similar, np.ones((count, count))])

    def _tune(self, end: int, points: Floats, likeness: Floats, labels: Floats) -> float:
        """Move the lengths and variances towards the peak of their posterior. Returns minus its logarithm."""
        gaps, identity = _squared_gaps(points), np.eye(len(points))

        def loss(logs: Floats) -> tuple[float, Floats]:
            pause()
            scaled, variances = gaps * np.exp(-2 * logs[:-4])[:, None, None], np.exp(logs[-4:])
            parts = nearness(scaled.sum(axis=0)) * likeness * variances[:3, None, None]
            signal = parts.sum(axis=0)
            factor = cho_factor(signal + variances[3] * identity, check_finite=False)
            pause()
            inverse = cho_solve(factor, identity, check_finite=False)
            weights = inverse @ labels
            slope = (inverse - np.outer(weights, weights)) / 2
            by_length, by_variance = np.tensordot(scaled, slope * signal), np.tensordot(parts, slope)
            deviations = (logs - self.prior[end]) / _PRIOR_SPREAD
            value = labels @ weights / 2 + np.log(np.diag(factor[0])).sum() + deviations @ deviations / 2
            gradient = np.concatenate([by_length, by_variance, [variances[3] * np.trace(slope)]])
            return float(value), gradient + deviations / _PRIOR_SPREAD

        ranges = [(0.7, 50)] * len(gaps) + [(1e-4, 1)] * 3 + [(0.01, 1)]
        bounds = [(math.log(least), math.log(most)) for least, most in ranges]
        best = minimize(
            loss, self.logs[end], jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 12}
        )
        self.logs[end] = best.x
        return float(best.fun)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.map = self._map() if self.fitted else None


def _squared_gaps(points: Floats) -> Floats:
    """(N, E) -> (E, N, N)."""
    return np.ascontiguousarray((points.T[:, :, None] - points.T[:, None, :]) ** 2)


def _select(points: Floats, wrong: Bools, steps: Ints, most_wrong: int, most_right: int) -> Ints:
    failures, successes = np.flatnonzero(wrong), np.flatnonzero(~wrong)
    failures = failures[np.argsort(steps[failures])[-most_wrong:]]
    if len(successes) > most_right:
        distances = np.asarray(cKDTree(points[failures]).query(points[successes])[0])
        successes = successes[np.argsort(distances, kind="stable")[:most_right]]
    return np.concatenate([failures, successes])
