"""Keeps the outcome model of an arm up to date."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.background import pause
from raycmax.learner.outcomes.arm_fits import EXACT, fitted_misses, fitted_offsets, recalibrated, tip_errors
from raycmax.learner.outcomes.arm_steps import surprises
from raycmax.learner.outcomes.fitter import Evidence, Fitter, Lesson, News
from raycmax.learner.outcomes.touches import Touched, Trail, redrawn, with_contact
from raycmax.planner.experience.step import Step, own_steps
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.outcomes.arm import ArmOutcomes, were_stopped
from raycmax.planner.outcomes.guesses import BOX, GUESSES, INSIDE
from raycmax.planner.settings import PlannerSettings


class _Constants(NamedTuple):
    window: int = 300
    """The latest steps, which are fitted."""
    miscalibrated: float = 0.003
    """The links are moved when that brings the tip so many metres nearer to where it was measured."""
    unseen: float = 0.5
    """Only the tip is measured, so the margin grows by this share of the model's error there."""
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
    calibration: Floats | None = None
    """The offsets by which the links have been moved."""


class ArmFitter(Fitter):
    states_repeat = can_wait = False
    novice = 0

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        assert evidence.model.arm
        self._learned, self._outcomes = _Learned(), ArmOutcomes(evidence.model.arm)
        self.changes, self._nominal = int(bool(len(evidence.log.everyone))), evidence.model.arm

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
        return partial(
            _refit, self._learned, self._nominal, self._outcomes.arm, evidence.settings, evidence.log.everyone
        )

    def adopt(self, fitted: tuple[_Learned, ArmOutcomes]) -> News:
        before, (self._learned, self._outcomes) = self._outcomes, fitted
        same = (
            before.arm is fitted[1].arm
            and before.stray == fitted[1].stray
            and np.array_equal(before.boxes, fitted[1].boxes)
        )
        return News.NONE if same else News.CHEAPER

    def derived(self) -> dict[str, Any]:
        return self._learned._asdict() | {"touched": [list(each) for each in self._learned.touched]}

    def restore(self, derived: dict[str, Any]) -> None:
        touched, rows = tuple(Touched(*each) for each in derived["touched"]), self.evidence.log.everyone
        self._learned = learned = _Learned(
            derived["steps"], touched, derived["stray"], derived["calibration"]
        )
        arm = (
            self._nominal if learned.calibration is None else recalibrated(self._nominal, learned.calibration)
        )
        rows = rows[: bisect_right(rows["number"], learned.steps)]
        self._outcomes = _concluded(learned, arm, self.evidence.settings, rows)


def _refit(
    last: _Learned, nominal: Arm, arm: Arm, settings: PlannerSettings, rows: Array
) -> tuple[_Learned, ArmOutcomes]:
    new, own = rows[bisect_right(rows["number"], last.steps) :], own_steps(rows)[-FITTING.window :]
    calibration, measures_tip = last.calibration, rows["state"].shape[1] > len(arm)
    if len(own) and measures_tip and not {"dynamics", "calibration"} & {*settings.switch_off}:
        moved = recalibrated(nominal, offsets := fitted_offsets(nominal, own))
        before, after = (np.linalg.norm(tip_errors(each, own[-1:])[1][-1]) for each in (arm, moved))
        arm, calibration = (moved, offsets) if before - after > FITTING.miscalibrated else (arm, calibration)
    touched = (
        () if "obstacles" in settings.switch_off else _touched(last, Trail(arm, rows), new, settings.seed)
    )
    stray = _stray(arm, own)
    if calibration is not None and len(own):
        stray += FITTING.unseen * float(np.linalg.norm(tip_errors(nominal, own)[1], axis=1).mean())
    stray = stray if abs(stray - last.stray) > max(FITTING.wider, last.stray / 2) or not stray else last.stray
    learned = _Learned(int(rows["number"][-1:].max(initial=last.steps)), touched, stray, calibration)
    pause()
    return learned, _concluded(learned, arm, settings, rows)


def _touched(last: _Learned, trail: Trail, new: Array, seed: int) -> tuple[Touched, ...]:
    open_steps, known = new["number"][were_stopped(new)].tolist(), []
    if not (last.touched or open_steps):
        return ()
    rng = np.random.default_rng([seed, last.steps])
    boxes = ArmOutcomes(trail.arm, boxes=np.array([each.boxes for each in last.touched]))
    entered = np.asarray((boxes.gaps(trail.states_on(new)) < -INSIDE).any(axis=0))
    for touched, refuted in zip(last.touched, entered, strict=True):
        kept: Touched | None = touched._replace(refuted=(refuted := refuted | touched.refuted))
        held = np.isin(touched.steps, trail.stopped["number"])
        if not held.all():  # a robot's steps were withdrawn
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
    if np.abs(misses).max(initial=0) <= EXACT:
        return 0.0
    ends = arm.positions(rows["next_state"])
    real, expected = (arm.frames(each)[..., 3] for each in (ends, ends - misses))
    distances = np.linalg.norm(real - expected, axis=2).max(axis=1)
    return min(FITTING.strays * float(np.quantile(distances, 0.75)), FITTING.most_stray)


def _concluded(learned: _Learned, arm: Arm, settings: PlannerSettings, rows: Array) -> ArmOutcomes:
    outcomes = ArmOutcomes(arm, learned.steps, stray=learned.stray)
    if "obstacles" not in settings.switch_off and (stopped := were_stopped(rows)).any():
        # Even a stop that nothing explains is not repeated on its own trip.
        latest = (rows["robot"] == 0) & (rows["trip"] == own_steps(rows)["trip"].max(initial=0))
        explained = np.isin(rows["number"], [step for each in learned.touched for step in each.steps])
        failed = rows[stopped & (latest | explained)]
        boxes = np.reshape([each.boxes for each in learned.touched], (-1, GUESSES, BOX))
        moves = Trail(arm, rows).stopped_moves(failed)
        outcomes = replace(outcomes, boxes=boxes, stopped=moves, failed_steps=failed["number"].copy())
    if "dynamics" in settings.switch_off or not len(rows := own_steps(rows)[-FITTING.window :]):
        return outcomes
    misses, largest = fitted_misses(arm, rows)
    offsets = fitted_offsets(arm, rows) if rows["state"].shape[1] > len(arm) else None
    return replace(outcomes, misses=misses, largest=largest, offsets=offsets)
