"""Where the model is wrong: a Gaussian process over pairs, fitted to right and wrong ones alike.

A pair lies either where it starts or where the model says that it ends, whichever explains the errors better.
So a few stalls of one joint mark a region for that action only, and a bump marks a cell for every action that
enters it.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Array, Floats, Ints
from raycmax.common.background import pause
from raycmax.learner.outcomes.patches import Kernel, Pairs, patched
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.compiled_form import has_compiled_form
from raycmax.planner.outcomes.risk import RiskMap, in_lengths


class _Constants(NamedTuple):
    dearer: float = 1.25
    """A move that arrives as predicted makes its neighbours risky only if it cost this many times as much."""
    most_solved: int = 200
    """Wrong pairs that are fitted at once, with as many right ones. One solve then takes milliseconds."""
    most_patched: int = 5000
    """Wrong pairs that are fitted in patches, the latest."""
    kernels: tuple[Kernel, ...] = (Kernel(2.5, 0.25, 0.02), Kernel(1.5, 0.02, 0.2), Kernel(0.7, 0.02, 0.2))
    """For a region in which an action fails; and at a move's end, for walls and for clutter."""
    end_evidence: float = 5.0
    """The log-likelihood by which pairs must lie better at their end, since a few fit that by chance."""
    most_compared: int = 80
    growth: float = 1.25
    """That is decided from so many wrong pairs, and anew when they have become this many times as many."""


RISK_FIT = _Constants()


@dataclass(frozen=True)
class RiskFit:
    """Each starts from the one before it."""

    kernel: int = 0
    """Its place in `RISK_FIT.kernels`."""
    fitted: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def map(self) -> RiskMap | None:
        if not (fitted := self.fitted):
            return None
        length = RISK_FIT.kernels[self.kernel].length
        return RiskMap(self.kernel > 0, length, fitted["centres"], fitted["weights"], float(fitted["stride"]))


def fit_risk(model: CheckedModel, pairs: Array, earlier: RiskFit, moving: bool) -> RiskFit:
    """From rows of a `pair_table`. What is `moving` between trips is clutter."""
    space, held, chosen = model.space, earlier.fitted, earlier.kernel
    wrong = space.keys(pairs["next_state"]) != space.keys(pairs["predicted"])
    if not (wrong := wrong | (pairs["cost"] > RISK_FIT.dearer * pairs["predicted_cost"])).any():
        return RiskFit()

    def placed(kernel: int) -> Pairs:
        points = in_lengths(space, pairs["predicted" if kernel else "state"], RISK_FIT.kernels[kernel].length)
        return Pairs(points, np.eye(space.actions)[pairs["action"]], wrong, pairs["step"])

    compared = held.get("compared", 0)
    if moving:
        chosen, compared = 2, 0
    elif wrong.sum() >= RISK_FIT.growth * compared:
        rows, compared = _select(placed(0), RISK_FIT.most_compared), wrong.sum()
        start, end = (RISK_FIT.kernels[kernel].evidence(placed(kernel).some(rows)) for kernel in (0, 1))
        chosen = int(end > start + RISK_FIT.end_evidence)
    pause()
    kernel, tried = RISK_FIT.kernels[chosen], placed(chosen)
    if wrong.sum() <= RISK_FIT.most_solved:
        tried = tried.some(_select(tried, RISK_FIT.most_solved))
        fitted = {"centres": tried.points, "weights": kernel.weights(tried, tried.wrong.astype(float))}
    else:
        kept = ~wrong | (tried.steps >= np.sort(tried.steps[wrong])[-RISK_FIT.most_patched :][0])
        fitted = patched(
            held if "failed_at" in held and chosen == earlier.kernel else {}, tried.some(kept), kernel
        )
    stride = _stride(model, pairs["state"][wrong][-RISK_FIT.most_solved :], kernel.length) if chosen else 0.0
    return RiskFit(chosen, fitted | {"stride": np.array(stride), "compared": np.array(compared)})


def _stride(model: CheckedModel, states: Floats, length: float) -> float:
    """`RiskMap.stride`, from the model's moves in these states (N, D)."""
    if not has_compiled_form(model.raw):  # only the compiled loop asks
        return math.inf
    moves = model.space.moves(states, *model.successors(states))[0]
    return float(np.linalg.norm(moves / model.space.scales, axis=2).max() / length)


def _select(pairs: Pairs, most: int) -> Ints:
    """The latest wrong pairs, and the right ones nearest to them."""
    points, _, wrong, steps = pairs
    failures, successes = np.flatnonzero(wrong), np.flatnonzero(~wrong)
    failures = failures[np.argsort(steps[failures])[-most:]]
    if len(successes) > most:
        distances = np.asarray(cKDTree(points[failures]).query(points[successes])[0])
        successes = successes[np.argsort(distances, kind="stable")[:most]]
    return np.concatenate([failures, successes])
