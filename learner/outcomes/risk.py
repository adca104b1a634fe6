"""Where the model is wrong: a Gaussian process over pairs, fitted to right and wrong ones alike.

A pair lies either where it starts or where the model says that it ends, whichever explains the errors better.
So a few stalls of one joint mark a region for that action only, and a bump marks a cell for every action that
enters it. How far an error reaches is learned for each axis: a wall is thin, but wide and high.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause, slices
from raycmax.common.errors import ModelError
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.compiled_form import has_compiled_form
from raycmax.planner.outcomes.risk import RiskMap, in_steps


class _Constants(NamedTuple):
    dearer: float = 1.25
    """A move that arrives as predicted makes its neighbours risky only if it cost this many times as much."""
    most: int = 200
    """The latest wrong pairs that are fitted, with as many right ones. A third of them tune the kernels."""
    variances: tuple[tuple[float, ...], ...] = ((0.25, 0.02, 0.02), (0.02, 0.2, 0.02))
    """The prior's, for pairs that lie at their start and at their end: of what holds for one action at a
    point, for all actions there, and for one pair alone."""
    lengths: tuple[float, float] = (2.5, 1.5)
    """Likewise, in steps."""
    spread: float = 0.4
    """The prior's deviation of the logarithms of all those."""
    end_evidence: float = 5.0
    """The log-likelihood by which pairs must lie better at their end, since a few fit that by chance."""
    clutter: float = 0.7
    """The length of obstacles that move between trips. Tuning would take those of different trips for one."""
    growth: float = 4 / 3
    """Of the number of wrong pairs, from one tuning to the next."""


RISK_FIT = _Constants()


class Kernels(NamedTuple):
    logs: Floats = np.empty(0)
    """(2, 3 + E) of the variances and the lengths, for pairs that lie at their start and at their end."""
    failures: int = 0
    """How many wrong pairs they were tuned to."""
    by_end: bool = False
    """Which explained those better."""


class _Pairs(NamedTuple):
    places: Floats
    """(N, E) in steps."""
    actions: Floats
    """(N, A) one-hot."""
    wrong: Bools

    def solve(self, logs: Floats) -> tuple[Floats, Any, Floats]:
        """(N, N) how near they are, the covariance's factor, and (N,) its inverse times the labels."""
        (own, shared, noise), points = np.exp(logs[:3]), self.places / np.exp(logs[3:])
        nearness = np.empty((len(points), len(points)))
        for part in slices(len(points)):
            halves = cdist(points[part], points, "sqeuclidean") / 2
            nearness[part] = np.exp(-np.minimum(halves, 30))  # subnormal numbers are slow
        pause()
        covariance = nearness * (own * self.actions @ self.actions.T + shared) + noise * np.eye(len(points))
        factor = cho_factor(covariance, check_finite=False)
        return nearness, factor, cho_solve(factor, 1.0 * self.wrong, check_finite=False)

    def loss(self, logs: Floats, prior: Floats) -> tuple[float, Floats]:
        """Minus the log posterior of a kernel, and its gradient."""
        (own, shared, noise), points = np.exp(logs[:3]), self.places / np.exp(logs[3:])
        (nearness, factor, solved), deviations = self.solve(logs), (logs - prior) / RISK_FIT.spread
        slope = (cho_solve(factor, np.eye(len(points)), check_finite=False) - np.outer(solved, solved)) / 2
        of_own, of_shared = (
            own * slope * nearness * (self.actions @ self.actions.T),
            shared * slope * nearness,
        )
        pulls = of_own + of_shared
        of_lengths = 2 * (pulls.sum(axis=1) @ points**2 - (points * (pulls @ points)).sum(axis=0))
        loss = solved[self.wrong].sum() / 2 + np.log(np.diag(factor[0])).sum() + deviations @ deviations / 2
        gradient = [of_own.sum(), of_shared.sum(), noise * np.trace(slope), *of_lengths]
        return float(loss), gradient + deviations / RISK_FIT.spread


def fit_risk(
    model: CheckedModel, pairs: Array, moving: bool, step: float, kernels: Kernels
) -> tuple[RiskMap | None, Kernels]:
    """From rows of a `pair_table`. What is `moving` between trips is an obstacle, so its pairs lie at their
    end. `step` is `workspace_step`."""
    space = model.space
    wrong = space.keys(pairs["next_state"]) != space.keys(pairs["predicted"])
    if not (wrong := wrong | (pairs["cost"] > RISK_FIT.dearer * pairs["predicted_cost"])).any():
        return None, Kernels()
    if math.isnan(step):
        step = _workspace_step(model, pairs["state"][0])
    places = in_steps(model, np.stack([pairs["state"], pairs["predicted"]]), step)

    def latest(most: int) -> list[_Pairs]:
        rows = _select(places[0], wrong, pairs["step"], most)
        return [
            _Pairs(each[rows], np.eye(space.actions)[pairs["action"][rows]], wrong[rows]) for each in places
        ]

    if moving:
        by_end, logs = True, np.log([*RISK_FIT.variances[1], *[RISK_FIT.clutter] * places.shape[2]])
    else:
        if wrong.sum() >= RISK_FIT.growth * kernels.failures:
            kernels = _tuned(latest(RISK_FIT.most // 3), kernels.logs, int(wrong.sum()))
        by_end, logs = kernels.by_end, kernels.logs[int(kernels.by_end)]
    chosen = latest(RISK_FIT.most)[by_end]
    (own, shared, _), lengths = np.exp(logs[:3]), np.exp(logs[3:])
    weights = chosen.solve(logs)[2][:, None] * (own * chosen.actions + shared)
    stride = _longest_move(model, pairs["state"][wrong][-RISK_FIT.most :], step, lengths) if by_end else 0.0
    return RiskMap(by_end, lengths, step, chosen.places / lengths, weights, stride), kernels


def _tuned(both: list[_Pairs], logs: Floats, failures: int) -> Kernels:
    """A few steps from `logs` towards the peak of the posterior."""
    lengths = np.outer(RISK_FIT.lengths, np.ones(both[0].places.shape[1]))
    priors = np.log(np.hstack([RISK_FIT.variances, lengths]))
    best = [
        minimize(pairs.loss, start, (prior,), "L-BFGS-B", jac=True, options={"maxfun": 6})
        for pairs, start, prior in zip(both, logs if len(logs) else priors, priors, strict=True)
    ]
    return Kernels(
        np.array([each.x for each in best]), failures, bool(best[1].fun < best[0].fun - RISK_FIT.end_evidence)
    )


def workspace_step(model: CheckedModel, state: Floats) -> float:
    """The length of a large move from this state in the model's `workspace`, or 0 without one.

    It is NaN if that fails. `fit_risk` then measures again, and raises once the step is logged.
    """
    try:
        return _workspace_step(model, state)
    except ModelError:
        return math.nan


def _workspace_step(model: CheckedModel, state: Floats) -> float:
    if not model.members.workspace:
        return 0.0
    next_states, costs = model.successors(state[None])
    places = model.positions(np.concatenate([state[None], next_states[costs < np.inf]]))
    return float(np.linalg.norm(places - places[0], axis=1).max())


def _longest_move(model: CheckedModel, states: Floats, step: float, lengths: Floats) -> float:
    """In lengths, from these states (N, D)."""
    if not has_compiled_form(model.raw):  # only the compiled loop asks
        return math.inf
    next_states, costs = model.successors(states)
    starts, ends = (
        in_steps(model, points, step)
        for points in (states[np.nonzero(costs < np.inf)[0]], next_states[costs < np.inf])
    )
    return float(np.linalg.norm((ends - starts) / lengths, axis=1).max(initial=0))


def _select(points: Floats, wrong: Bools, steps: Ints, most: int) -> Ints:
    """The latest wrong pairs, and the right ones nearest to them."""
    failures, successes = np.flatnonzero(wrong), np.flatnonzero(~wrong)
    failures = failures[np.argsort(steps[failures])[-most:]]
    if len(successes) > most:
        distances = np.asarray(cKDTree(points[failures]).query(points[successes])[0])
        successes = successes[np.argsort(distances, kind="stable")[:most]]
    return np.concatenate([failures, successes])
