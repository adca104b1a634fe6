"""Where the model is wrong: a Gaussian process over pairs, fitted to right and wrong ones alike.

A pair lies either where it starts or where the model says that it ends, whichever explains the errors better.
So a few stalls of one joint mark a region for that action only, and a bump marks a cell for every action that
enters it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause, slices
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.compiled_form import has_compiled_form
from raycmax.planner.outcomes.risk import RiskMap, in_steps


class _Kernel(NamedTuple):
    by_end: bool
    length: float
    """In steps."""
    own: float
    shared: float
    """The variances of what holds for one action at a point, and for all."""

    def solve(self, places: Floats, actions: Floats, wrong: Bools) -> tuple[Floats, float]:
        """(N, E) in steps, (N, A) one-hot -> the weights (N, A), and the log-likelihood up to a constant."""
        points, labels = places / self.length, 1.0 * wrong
        covariance = self.own * actions @ actions.T + self.shared
        for part in slices(len(points)):
            halves = cdist(points[part], points, "sqeuclidean") / 2
            covariance[part] *= np.exp(-np.minimum(halves, 30))  # subnormal numbers are slow
        pause()
        factor = cho_factor(covariance + RISK_FIT.noise * np.eye(len(points)), check_finite=False)
        solved = cho_solve(factor, labels, check_finite=False)
        evidence = -labels @ solved / 2 - np.log(np.diag(factor[0])).sum()
        return solved[:, None] * (self.own * actions + self.shared), float(evidence)


class _Constants(NamedTuple):
    dearer: float = 1.25
    """A move that arrives as predicted makes its neighbours risky only if it cost this many times as much."""
    most: int = 200
    """The latest wrong pairs that are fitted, with as many right ones. A fit then takes milliseconds."""
    region: _Kernel = _Kernel(False, 2.5, 0.25, 0.02)
    wall: _Kernel = _Kernel(True, 1.5, 0.02, 0.2)
    clutter: _Kernel = _Kernel(True, 0.7, 0.02, 0.2)
    noise: float = 0.02
    """The variance of what a pair shares with no other."""


RISK_FIT = _Constants()


def fit_risk(model: CheckedModel, pairs: Array, moving: bool, step: float) -> RiskMap | None:
    """From rows of a `pair_table`. What is `moving` between trips is clutter. `step` is `workspace_step`."""
    space = model.space
    wrong = space.keys(pairs["next_state"]) != space.keys(pairs["predicted"])
    if not (wrong := wrong | (pairs["cost"] > RISK_FIT.dearer * pairs["predicted_cost"])).any():
        return None
    rows = _select(in_steps(model, pairs["state"], step), wrong, pairs["step"])
    pairs, wrong = pairs[rows], wrong[rows]
    places, actions = (
        in_steps(model, np.stack([pairs["state"], pairs["predicted"]]), step),
        np.eye(space.actions)[pairs["action"]],
    )
    kernels = [RISK_FIT.clutter] if moving else [RISK_FIT.region, RISK_FIT.wall]
    fits = [(kernel, *kernel.solve(places[int(kernel.by_end)], actions, wrong)) for kernel in kernels]
    (by_end, length, *_), weights, _ = max(fits, key=lambda fit: fit[2])
    stride = _longest_move(model, pairs["state"][wrong], step) / length if by_end else 0.0
    return RiskMap(by_end, length, step, places[int(by_end)] / length, weights, stride)


def workspace_step(model: CheckedModel, state: Floats) -> float:
    """The length of a large move from this state in the model's `workspace`, or 0 without one."""
    if not model.members.workspace:
        return 0.0
    next_states, costs = model.successors(state[None])
    try:
        places = model.positions(np.concatenate([state[None], next_states[costs < np.inf]]))
    except Exception:  # it is optional, and a run's recorder reports the fault
        return 0.0
    return float(np.nan_to_num(np.linalg.norm(places - places[0], axis=1).max(), posinf=0))


def _longest_move(model: CheckedModel, states: Floats, step: float) -> float:
    """In steps, from these states (N, D)."""
    if not has_compiled_form(model.raw):  # only the compiled loop asks
        return math.inf
    next_states, costs = model.successors(states)
    starts, ends = (
        in_steps(model, points, step)
        for points in (states[np.nonzero(costs < np.inf)[0]], next_states[costs < np.inf])
    )
    return float(np.linalg.norm(ends - starts, axis=1).max(initial=0))


def _select(points: Floats, wrong: Bools, steps: Ints) -> Ints:
    """The latest wrong pairs, and the right ones nearest to them."""
    failures, successes, most = np.flatnonzero(wrong), np.flatnonzero(~wrong), RISK_FIT.most
    failures = failures[np.argsort(steps[failures])[-most:]]
    if len(successes) > most:
        distances = np.asarray(cKDTree(points[failures]).query(points[successes])[0])
        successes = successes[np.argsort(distances, kind="stable")[:most]]
    return np.concatenate([failures, successes])
