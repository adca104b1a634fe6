"""Keeps the outcome model up to date where states do not repeat."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import require_fields

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.background import pause
from raycmax.common.saving import revived
from raycmax.learner.outcomes.change import CHANGE
from raycmax.learner.outcomes.contacts import ContactSearch, latest_of_each
from raycmax.learner.outcomes.falls import smooth_falls
from raycmax.learner.outcomes.fitter import BODY, Evidence, Fitter, Lesson, News
from raycmax.learner.outcomes.lag import LAG, fit_lag, underway, without_lag
from raycmax.learner.outcomes.regression import REGRESSION, fit_dynamics, fit_local, robust_spread
from raycmax.planner.experience.step import STALLED, Step, links, own_steps, shared_columns
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.dead_band import DeadBand
from raycmax.planner.outcomes.dynamics import Pairs
from raycmax.planner.outcomes.lag import Lag
from raycmax.planner.outcomes.margin import Margin
from raycmax.planner.outcomes.model import NO_DOUBT
from raycmax.planner.outcomes.obstacles import OBSTACLES
from raycmax.planner.outcomes.places import Workspace
from raycmax.planner.outcomes.smooth import SmoothOutcomes, model_errors
from raycmax.planner.settings import PlannerSettings


class _Constants(NamedTuple):
    window: int = 10_000
    """The latest steps, fitted with older failures that still stand. That keeps a fit's time flat."""
    regressed: int = 1000
    """The latest of those, to which the dynamics residual is fitted."""
    growth: float = 0.1
    longest_wait: int = 50
    """Without a surprise, a new fit waits for that share of further steps, or for this many."""
    refuting: float = 0.2
    """A step that had this chance of a collision may have passed where one was."""
    small: float = 0.5
    """Of the longest move from a state. A shorter one that does nothing may lie in a dead band."""
    same_length: float = 1.1
    """And so may those up to this many times as long."""
    lesson: int = 80
    """The steps from which other robots learn what to expect of their bodies."""
    first_steps: int = 10
    """Until then, it cannot tell its own errors from the ground's."""
    disproving: float = 0.5
    """Another robot's step that had this chance of a collision calls for a fit at once."""


SMOOTH = _Constants()


class _Moment(NamedTuple):
    """The part of the log that a fit is of."""

    steps: int
    trip_starts: tuple[int, ...]
    goal_axes: int
    standing: tuple[int, ...] | None
    """The steps before the window that the last fit held for failures. None takes all."""


class SmoothFitter(Fitter):
    states_repeat = can_wait = False

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._follow_lessons()
        self._moment, self._outcomes = self._job_for(self._now(None))()  # nothing can be planned without one
        self.changes = 0
        self._follow_robot()

    def _follow_lessons(self) -> None:
        others = [each["steps"] for each in self.evidence.taught(BODY) if "steps" in each]
        self._common_body = cache(partial(common_body, self.evidence.model, others))

    def reconsider(self) -> News:
        self._follow_lessons()
        return super().reconsider()

    def _follow_robot(self) -> None:
        if lag := self._outcomes.lag:
            self._outcomes = replace(self._outcomes, underway=underway(lag, self.evidence.log.rows))

    @property
    def outcomes(self) -> SmoothOutcomes:
        return self._outcomes

    @property
    def contacts(self) -> Ints:
        return self._outcomes.failures.steps

    def observe(self, step: Step) -> News:
        self._follow_robot()
        log, fitted = self.evidence.log, self._outcomes
        row = without_lag(self.evidence.model, fitted.lag, log.rows[-LAG.history :])[-1:]
        foreseen, waited = row["model_cost"][0] < np.inf, log.count - self._moment.steps
        due = step.fell or step.bumped or waited >= min(SMOOTH.longest_wait, SMOOTH.growth * len(log.rows))
        self.changes += due or (foreseen and self._is_a_surprise(row))
        if (
            self.due
            and self.evidence.settings.deadline_ms
            and (step.fell or (foreseen and _still(self.evidence.model, row, fitted.steps)[0]))
        ):
            # The fit may take several cycles, and until then a stall or a fall must not be repeated.
            stalls = row if fitted.stalls is None else np.concatenate([fitted.stalls, row])
            self._outcomes = replace(fitted, stalls=stalls)
            return News.DEARER
        return News.NONE

    def hear(self, rows: Array) -> News:
        model, fitted = self.evidence.model, self._outcomes
        errors = model_errors(model, rows, fitted.steps)
        due = (rows["contact"] | rows["fell"]).any() or np.abs(errors).max() > STALLED
        if known := fitted.obstacles:
            starts, ends = (fitted.workspace(model, rows[name]) for name in ("state", "next_state"))
            due |= known.meet(starts, ends[:, None], ~known.contacts["fell"])[0].max() > SMOOTH.disproving
        self.changes += bool(due or self.evidence.log.count - self._moment.steps >= SMOOTH.longest_wait)
        return News.NONE

    @property
    def judged(self) -> int:
        return self._moment.steps if self.due else self.evidence.log.count

    def without_body(self, rows: Array) -> tuple[Array, Bools]:
        """With the move and the cost that it would expect of its body on ordinary ground."""
        model, fitted = self.evidence.model, self._outcomes
        rows = without_lag(model, fitted.lag, rows).copy()
        failed, still = np.isin(rows["number"], fitted.failures.steps), _still(model, rows, fitted.steps)
        if fitted.residual:
            errors = fitted.residual(Pairs.logged(model.space, rows, fitted.steps))
            rows["model_move"] += errors[:, :-1] * fitted.steps
            rows["model_cost"] *= np.exp(errors[:, -1])
        early = (rows["index"] <= SMOOTH.first_steps) & ~failed
        rows["model_move"][early] = model.space.difference(rows["next_state"], rows["state"])[early]
        rows["contact"], rows["cost_measured"] = failed & ~rows["fell"], rows["cost_measured"] & ~early
        return rows, (rows["model_cost"] < np.inf) & (failed | ~(still | rows["bumped"] | rows["fell"]))

    def lesson(self, kind: str) -> Lesson | None:
        if kind != BODY:
            return None
        model, fitted = self.evidence.model, self._outcomes
        rows = without_lag(model, fitted.lag, self.evidence.log.rows[-SMOOTH.regressed :])
        rows = rows[(rows["model_cost"] < np.inf) & _usable(model, rows, fitted.steps)]
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), SMOOTH.lesson)).astype(int))]
        return {"steps": require_fields(rows, shared_columns(model.space.axes))} if len(rows) else None

    def _is_a_surprise(self, row: Array) -> bool:
        model, fitted = self.evidence.model, self._outcomes
        explained = np.append(OBSTACLES.deviations * fitted.spread / fitted.steps, 0) + REGRESSION.first_error
        if (np.abs(fitted.misses(model, row)[0]) > explained).any():
            return True
        return sum(fitted.hazard_of(model, row["state"][0], row["action"][0], NO_DOUBT)) > SMOOTH.refuting

    def end_trip(self) -> News:
        self.changes += bool(len(self._outcomes.failures.steps))  # they may have expired
        return News.NONE

    def job(self) -> Callable[[], tuple[_Moment, SmoothOutcomes]]:
        rows, failed = self.evidence.log.everyone, self._outcomes.failures.steps
        first = rows["number"][-SMOOTH.window] if len(rows) > SMOOTH.window else 0
        return self._job_for(self._now(tuple(failed[failed < first].tolist())))

    def _now(self, standing: tuple[int, ...] | None) -> _Moment:
        log = self.evidence.log
        return _Moment(log.count, log.trip_starts, log.goal_axes or log.space.axes, standing)

    def _job_for(self, moment: _Moment) -> Callable[[], tuple[_Moment, SmoothOutcomes]]:
        rows, model = self.evidence.log.everyone, self.evidence.model
        rows = rows[: bisect_right(rows["number"], moment.steps)]
        if moment.standing is not None and len(rows) > SMOOTH.window:
            old = np.arange(len(rows)) < len(rows) - SMOOTH.window
            rows = rows[~old | np.isin(rows["number"], moment.standing)]
        fit = partial(fit_smooth, model, self.evidence.settings, rows, moment.goal_axes, moment.trip_starts)
        common = self._common_body
        return lambda: (moment, fit(common()))

    def adopt(self, fitted: tuple[_Moment, SmoothOutcomes]) -> News:
        failed = self._outcomes.failures.steps
        self._moment, self._outcomes = fitted
        self._follow_robot()
        return News.NONE if np.array_equal(failed, self._outcomes.failures.steps) else News.CHEAPER

    def derived(self) -> dict[str, Any]:
        return self._moment._asdict()

    def restore(self, derived: dict[str, Any]) -> None:
        if (moment := revived(_Moment, derived)) != self._moment:
            self.adopt(self._job_for(moment)())


def fit_smooth(
    model: CheckedModel,
    settings: PlannerSettings,
    rows: Array,
    goal_axes: int,
    trip_starts: tuple[int, ...],
    common: SmoothOutcomes | None = None,
) -> SmoothOutcomes:
    """From the rows of a log. The body's fit starts from the `common_body` of other robots."""
    space, zero, off = model.space, np.zeros(model.space.axes), settings.switch_off
    lag, logged = Lag() if "lag" in off else fit_lag(model, own_steps(rows)), rows
    if lag:
        logged = rows.copy()
        logged[rows["robot"] == 0] = without_lag(model, lag, own_steps(rows))
    whole, rows = (each[logged["model_cost"] < np.inf] for each in (rows, logged))
    fitted = SmoothOutcomes(space.scales, Workspace(goal_axes), zero, zero)
    if len(rows):
        workspace = Workspace.measure(model, whole["state"], whole["state"] + whole["model_move"], goal_axes)
        fitted = common or SmoothOutcomes(space.typical_steps(rows["reach"]), workspace, zero, zero)
        fitted = replace(fitted, workspace=workspace, newest=rows["number"][-1])
        fitted = _with_errors(fitted, model, rows, () if "change" in off else trip_starts, off)
    if settings.noise is not None:
        noise = np.broadcast_to(settings.noise, fitted.steps.shape)
        fitted = replace(fitted, noise=noise, spread=np.maximum(np.sqrt(2) * noise, fitted.spread))
    fitted = replace(fitted, lag=lag, falls=smooth_falls(model, fitted, logged, settings.fall_retries))
    return (
        fitted if "margin" in off else replace(fitted, margin=Margin.of(model, fitted.spread, fitted.steps))
    )


def _with_errors(
    fitted: SmoothOutcomes,
    model: CheckedModel,
    rows: Array,
    trip_starts: tuple[int, ...],
    off: tuple[str, ...],
) -> SmoothOutcomes:
    """Each kind of error is fitted to what the ones before it leave: dynamics, regions, obstacles, stalls."""
    pause()
    steps, own = fitted.steps, rows["robot"] == 0
    errors, pairs = model_errors(model, rows, steps), Pairs.logged(model.space, rows, steps)
    still, usable = _still(model, rows, steps), _usable(model, rows, steps)
    fitted = _with_body(fitted, model, own_steps(rows)[-SMOOTH.regressed :])
    pause()
    if "dynamics" in off:
        fitted = replace(fitted, residual=None)
    elif fitted.residual:
        errors[own] -= fitted.residual(pairs[own])

    pause()
    search = ContactSearch(model, rows, steps, fitted.workspace, fitted.spread)
    short, stopped = search.judge(errors)
    pause()
    passed = search.passed_later(short) | search.slowed(short & ~stopped & ~rows["bumped"])
    samples = usable & (~short | (passed & ~stopped))
    pause()
    if "local" not in off and samples.sum() > 2:
        kinds = [fitted.places(model, rows["state"][samples], kind) for kind in (False, True)]
        if found := fit_local(kinds[: 1 + fitted.workspace.exists], pairs[samples], errors[samples]):
            checked = np.flatnonzero(samples)[-len(found[1]) :]
            checked, left = checked[own[checked]], (errors[checked] - found[1])[own[checked]]
            fitted = _uncertain_by(replace(fitted, local=found[0]), rows[checked], left)
    pause()
    if fitted.local and (short & own).any():  # it may explain them
        errors[short & own] = fitted.misses(model, rows[short & own])
        short &= search.judge(errors)[0]
    if "obstacles" in off:
        return fitted

    pause()
    if "lag" not in off:
        weak = np.zeros(len(rows), bool)
        dead_band, weak[own] = _dead_band(model, own_steps(rows), still[own], steps)
        fitted, short = replace(fitted, dead_band=dead_band), short & ~weak
    contact = short & ~rows["arrived"]
    fresh = rows["number"] > search.expired(contact & stopped, trip_starts)
    changing = bool((contact & stopped & (search.passages[:, 0] > 0)).sum() > CHANGE.flukes)
    fresh |= rows["fell"]
    obstacles = search.obstacles((contact & ~passed) | rows["fell"], stopped, contact & passed, fresh)
    pause()
    least = OBSTACLES.deviations * np.linalg.norm(fitted.spread / steps) + STALLED
    stalled = still & ~(short & fitted.workspace.exists) & (np.linalg.norm(pairs.moves, axis=1) > least)
    stalled = (
        (stalled | (rows["bumped"] & ~rows["arrived"] & (not fitted.workspace.exists)))
        & fresh
        & ~rows["fell"]
    )
    stalled[stalled] = latest_of_each(
        np.column_stack([rows["state"] / (STALLED * steps), rows["action"]])[stalled]
    )
    stalls = rows[stalled & ~_worked_later(model, rows, stalled, ~(still | rows["fell"]), steps)]
    return replace(fitted, obstacles=obstacles, stalls=stalls if len(stalls) else None, changing=changing)


def common_body(model: CheckedModel, lessons: list[Array]) -> SmoothOutcomes | None:
    """The dynamics residual and the noise of other robots' steps together."""
    if not lessons:
        return None
    rows, zero = np.concatenate(lessons), np.zeros(model.space.axes)
    return _with_body(
        SmoothOutcomes(model.space.typical_steps(rows["reach"]), Workspace(0), zero, zero), model, rows
    )


def _with_body(fitted: SmoothOutcomes, model: CheckedModel, rows: Array) -> SmoothOutcomes:
    """With the dynamics residual and the noise. The `rows` correct those that it has already."""
    if not len(rows):
        return fitted
    first, usable = fitted.residual, _usable(model, rows, fitted.steps)
    pairs = Pairs.logged(model.space, rows, fitted.steps)
    errors = model_errors(model, rows, fitted.steps) - (first(pairs) if first else 0)
    residual, left_out = fit_dynamics(pairs, errors, usable.astype(np.float64))
    if first is None or usable.sum() >= SMOOTH.first_steps:
        fitted = _uncertain_by(
            replace(fitted, noise=0 * fitted.noise), rows[usable], (errors - left_out)[usable]
        )
    return replace(fitted, residual=residual.on_top_of(first) if first else residual)


def _usable(model: CheckedModel, rows: Array, steps: Floats) -> Bools:
    return np.asarray(~(_still(model, rows, steps) | rows["fell"] | rows["bumped"]))


def _still(model: CheckedModel, rows: Array, steps: Floats) -> Bools:
    made = np.linalg.norm(model.space.difference(rows["next_state"], rows["state"]) / steps, axis=1)
    return np.asarray(made < STALLED * np.linalg.norm(rows["model_move"] / steps, axis=1))


def _dead_band(
    model: CheckedModel, rows: Array, still: Bools, steps: Floats
) -> tuple[DeadBand | None, Bools]:
    """Also returns the steps that it explains: small moves, by actions that have never done anything."""
    lengths, longest = np.linalg.norm(rows["model_move"] / steps, axis=1), (rows["reach"] / steps).max(axis=1)
    unproven = ~np.isin(np.arange(model.space.actions), rows["action"][~still])
    weak = unproven[rows["action"]] & (lengths < SMOOTH.small * longest) & ~(rows["bumped"] | rows["fell"])
    return DeadBand(SMOOTH.same_length * lengths[weak], unproven) if weak.any() else None, weak


def _uncertain_by(fitted: SmoothOutcomes, rows: Array, misses: Floats) -> SmoothOutcomes:
    """`misses` (N, K) are those on the `rows` when each was left out of a fit."""
    if not len(misses):
        return fitted
    misses, previous = misses[:, :-1], links(rows)
    spread = robust_spread(misses)
    variance = spread**2 / 2
    if (follows := previous >= 0).any():
        # A measurement's error enters two steps in a row, with opposite signs. The world's own does not.
        apart, together = (
            robust_spread(misses[follows] + sign * misses[previous[follows]]) for sign in (-1, 1)
        )
        variance = np.clip((apart**2 - together**2) / 4, 0, variance)
    # On a path that repeats, the local residual explains some of the noise, which is there all the same.
    noise = np.maximum(fitted.noise, np.sqrt(variance) * fitted.steps)
    return replace(fitted, spread=np.maximum(spread * fitted.steps, 2**0.5 * noise), noise=noise)


def _worked_later(model: CheckedModel, rows: Array, stalled: Bools, moved: Bools, steps: Floats) -> Bools:
    worked = np.zeros(len(rows), bool)
    for row in np.flatnonzero(stalled):
        later = rows[row:][moved[row:] & (rows["action"][row:] == rows["action"][row])]
        gaps = np.abs(model.space.difference(later["state"], rows["state"][row]))
        worked[row] = (gaps < STALLED * steps).all(axis=1).any()
    return worked
