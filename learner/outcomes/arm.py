"""Keeps the outcome model of an arm up to date."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.background import pause
from raycmax.learner.outcomes.arm_steps import surprises
from raycmax.learner.outcomes.fitter import Evidence, Fitter, Lesson, News
from raycmax.learner.outcomes.touches import TOUCHES, Touched, Trail, redrawn, with_contact
from raycmax.planner.experience.step import Step, links, own_steps
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.outcomes.arm import (
    ArmOutcomes,
    causes_of_misses,
    causes_of_offsets,
    step_before,
    were_stopped,
)
from raycmax.planner.settings import PlannerSettings


class _Constants(NamedTuple):
    window: int = 300
    fading: float = 0.99
    """The latest steps that are fitted, and what each counts beside the next. A load may change."""
    exact: float = 1e-6
    """Smaller errors are left alone."""
    extrapolation: float = 1.5
    """No miss is expected beyond so many times the largest."""
    recent: int = 20
    strays: float = 2.0
    most_stray: float = 0.04
    """The margin grows by so many times the upper quartile of the latest surprises, up to so many metres."""
    wider: float = 0.005
    """Plans are made anew when it has changed by that."""
    refuted: float = 0.25
    """An object's guesses are drawn anew when the arm has been in this share of them."""


FITTING = _Constants()


class _Learned(NamedTuple):
    """What the next fit goes on from."""

    steps: int = 0
    touched: tuple[Touched, ...] = ()
    stray: float = 0.0


class ArmFitter(Fitter):
    states_repeat = can_wait = False
    novice = 0

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        assert evidence.model.arm
        self._learned, self._outcomes = _Learned(), ArmOutcomes(evidence.model.arm)
        self.changes, self._edition = int(bool(len(evidence.log.everyone))), 0

    @property
    def outcomes(self) -> ArmOutcomes:
        return self._outcomes

    def observe(self, step: Step) -> News:
        self.changes += 1
        return News.NONE

    def hear(self, rows: Array) -> News:
        self.changes += 1
        return News.NONE

    def without_body(self, rows: Array) -> tuple[Array, Bools]:
        """Others use only where it was, and where it was stopped."""
        return rows, np.ones(len(rows), bool)

    def lesson(self, kind: str) -> Lesson | None:
        return None

    def end_trip(self) -> News:
        return News.NONE

    def job(self) -> Callable[[], tuple[_Learned, ArmOutcomes]]:
        evidence = self.evidence
        return partial(_refit, self._learned, self._outcomes.arm, evidence.settings, evidence.log.everyone)

    def adopt(self, fitted: tuple[_Learned, ArmOutcomes]) -> News:
        before, (self._learned, self._outcomes) = self._outcomes, fitted
        same = before.stray == fitted[1].stray and np.array_equal(before.boxes, fitted[1].boxes)
        return News.NONE if same else News.CHEAPER

    def derived(self) -> dict[str, Any]:
        return self._learned._asdict() | {"touched": [list(each) for each in self._learned.touched]}

    def restore(self, derived: dict[str, Any]) -> None:
        touched, rows = tuple(Touched(*each) for each in derived["touched"]), self.evidence.log.everyone
        self._learned = learned = _Learned(derived["steps"], touched, derived["stray"])
        rows = rows[: bisect_right(rows["number"], learned.steps)]
        self._outcomes = _concluded(learned, self._outcomes.arm, self.evidence.settings, rows)


def _refit(last: _Learned, arm: Arm, settings: PlannerSettings, rows: Array) -> tuple[_Learned, ArmOutcomes]:
    new = rows[bisect_right(rows["number"], last.steps) :]
    touched = (
        () if "obstacles" in settings.switch_off else _touched(last, Trail(arm, rows), new, settings.seed)
    )
    stray = _stray(arm, own_steps(rows))
    stray = stray if abs(stray - last.stray) > max(FITTING.wider, last.stray / 2) or not stray else last.stray
    learned = _Learned(int(rows["number"][-1:].max(initial=last.steps)), touched, stray)
    pause()
    return learned, _concluded(learned, arm, settings, rows)


def _touched(last: _Learned, trail: Trail, new: Array, seed: int) -> tuple[Touched, ...]:
    open_steps, known = new["number"][were_stopped(new)].tolist(), []
    if not (last.touched or open_steps):
        return ()
    rng = np.random.default_rng([seed, last.steps])
    boxes = ArmOutcomes(trail.arm, boxes=np.array([each.boxes for each in last.touched]))
    entered = (boxes.gaps(trail.states_on(new)) < -TOUCHES.slack).any(axis=0)
    for touched, refuted in zip(last.touched, entered, strict=True):
        kept: Touched | None = touched._replace(refuted=(refuted := refuted | touched.refuted))
        if not (
            held := np.isin(touched.steps, trail.stopped["number"])
        ).all():  # a robot's steps were withdrawn
            kept = None
        elif refuted.mean() > FITTING.refuted or (refuted.any() and new["arrived"].any()):
            kept = redrawn(trail, touched, rng)
        known += [kept] if kept else []
        open_steps += [] if kept else touched.steps[held].tolist()
    for number in sorted(open_steps):
        known = with_contact(trail, known, number, rng)
    return tuple(known)


def _stray(arm: Arm, rows: Array) -> float:
    """Of the first step, nothing could be expected."""
    rows = rows[1:][-FITTING.recent :]
    misses = surprises(arm, rows := rows[~were_stopped(rows)])
    if np.abs(misses).max(initial=0) <= FITTING.exact:
        return 0.0
    ends = arm.positions(rows["next_state"])
    real, expected = (arm.frames(each)[..., 3] for each in (ends, ends - misses))
    distances = np.linalg.norm(real - expected, axis=2).max(axis=1)
    return min(FITTING.strays * float(np.quantile(distances, 0.75)), FITTING.most_stray)


def _regressed(causes: Floats, errors: Floats, weights: Floats) -> Floats:
    """(G, N, F), (G, N), (N,) -> (G, F) the likeliest weights, each expected to be about 1, for G fits.

    The noise is estimated from what they leave.
    """
    causes, errors = causes * np.sqrt(weights)[:, None], errors * np.sqrt(weights)
    sizes, bases = np.linalg.eigh(causes.mT @ causes)
    along = (bases.mT @ (causes.mT @ errors[..., None]))[..., 0]
    guess = noise = 0.01 * (errors**2).sum(axis=1, keepdims=True) / weights.sum() + FITTING.exact**2
    for _ in range(3):
        found = (bases @ (along / (sizes.clip(0) + noise))[..., None])[..., 0]
        left = ((errors - (causes @ found[..., None])[..., 0]) ** 2).sum(axis=1, keepdims=True)
        spare = weights.sum() - (sizes / (sizes.clip(0) + noise)).sum(axis=1, keepdims=True)
        noise = (left + guess) / (spare.clip(0) + 1)
    return np.asarray(found)


def _concluded(learned: _Learned, arm: Arm, settings: PlannerSettings, rows: Array) -> ArmOutcomes:
    outcomes = ArmOutcomes(arm, stray=learned.stray)
    if learned.touched:
        steps = np.unique(np.concatenate([each.steps for each in learned.touched]))
        stopped = Trail(arm, rows).stopped_moves(rows[np.isin(rows["number"], steps)])
        boxes = np.array([each.boxes for each in learned.touched])
        outcomes = replace(outcomes, boxes=boxes, stopped=stopped, failed_steps=steps)
    if "dynamics" in settings.switch_off or not len(rows := own_steps(rows)[-FITTING.window :]):
        return outcomes
    weights, usable = FITTING.fading ** np.arange(len(rows))[::-1], ~were_stopped(rows)
    misses = arm.difference(rows["next_state"], rows["state"]) - rows["control"]
    if (largest := np.abs(misses[usable]).max(axis=0, initial=0)).max() > FITTING.exact:
        before = step_before(arm, rows[links(rows)], links(rows) >= 0)
        causes = causes_of_misses(arm, rows["state"], rows["control"], before)[usable].swapaxes(0, 1)
        found = _regressed(causes, misses[usable].T, weights[usable])
        outcomes = replace(outcomes, misses=found, largest=FITTING.extrapolation * largest)
    if rows["state"].shape[1] > len(arm):
        states = np.vstack([rows["state"][:1], rows["next_state"][~rows["fell"]]])
        offsets = states[:, len(arm) :] - arm.tips(frames := arm.frames(states))[..., 3]
        causes = causes_of_offsets(arm, frames).reshape(1, offsets.size, -1)
        weights = np.append(weights[0], weights[~rows["fell"]]).repeat(3)
        outcomes = replace(outcomes, offsets=_regressed(causes, offsets.reshape(1, -1), weights)[0])
    return outcomes
