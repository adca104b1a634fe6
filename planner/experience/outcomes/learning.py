"""Keeps the outcome model up to date with the experience."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import InputError
from raycmax.common.saving import Saved
from raycmax.planner.experience.outcomes.beliefs import NO_DOUBT, Beliefs, Doubt
from raycmax.planner.experience.outcomes.change import Volatility
from raycmax.planner.experience.outcomes.contacts import DEVIATIONS
from raycmax.planner.experience.outcomes.continuous import ContinuousOutcomes
from raycmax.planner.experience.outcomes.lattice import Lattice
from raycmax.planner.experience.outcomes.margin import offsets_for
from raycmax.planner.experience.outcomes.measured import MeasuredSteps
from raycmax.planner.experience.outcomes.model import OutcomeModel
from raycmax.planner.experience.outcomes.noise import Confusion, is_noisy
from raycmax.planner.experience.outcomes.risk import RiskEstimator
from raycmax.planner.experience.outcomes.shift import shifted, usual_shifts
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.experience.step import Step
from raycmax.planner.model.calibration import nearby_states
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.settings import PlannerSettings

_DEARER = 1.25
"""A move that arrives as predicted makes its neighbours risky only if it cost this many times as much."""
_SURPRISE = 0.05
"""In steps. A smaller miss never calls for a new fit."""
_REFIT_GROWTH, _REFIT_STEPS = 0.1, 50
"""Without a surprise, a new fit waits for this share of further steps, or this many."""
_REFUTING = 0.2
"""A step that had this chance of a collision may have passed where one was."""
_RECALLED, _SAME_PLACE = 300, 0.5
"""Among how many earlier steps, and within how many steps' length, a place counts as visited."""
_TRIPS_KEPT = 100
_CONFIRMED = 4
"""In a nearly fixed world, how much longer a block lasts each time that it is found again."""


class OutcomeLearner(Saved):
    saved = (
        *("beliefs", "risk", "confusion", "pooled", "noisy", "flickers", "shifts", "stale"),
        *("steps", "continuous", "fitted_steps", "goal_axes"),
        *("volatility", "trip_starts", "expired", "changes"),
    )

    def __init__(
        self,
        model: CheckedModel,
        experience: Experience,
        origin: Floats,
        settings: PlannerSettings,
        defer: Callable[[Callable[[], None]], None] = operator.call,
    ) -> None:
        self.defer, self._fitting, self._deferred = defer, False, False
        self.has_late_news = False
        """A fit that was deferred has outdated the plans. Whoever acts on that clears it."""
        self.model, self.experience, self.origin, self.settings = model, experience, origin, settings
        space = model.space
        for name in ("resolution", "noise"):
            if (given := settings[name]) is not None and len(given) not in (1, space.axes):
                raise InputError(f"{name} needs one number or {space.axes}, one per axis, not {len(given)}")
        self.nearby = origin[None] if space.integer else nearby_states(model, origin)
        self.lattice = Lattice.of(model, origin, self.nearby)
        self.continuous = self.lattice is None
        """States do not repeat. One real state off the lattice shows that."""
        self.steps = MeasuredSteps(space)
        self.goal_axes = space.axes
        self.trip_starts: list[int] = []
        """The step count at the start of the latest trips."""
        self.start_afresh()

    def start_afresh(self) -> None:
        """Conclude everything anew from the experience that remains."""
        space = self.model.space
        self.steps.keep_known(self.model, self.experience)
        self.beliefs, self.confusion = Beliefs(space.axes), Confusion(space.actions)
        self.risk, self.volatility = RiskEstimator(self.model, self.origin), Volatility()
        self.pooled = np.zeros(0)
        """In a noisy world, for each pair, the weight of the confusion beside its own outcomes."""
        self.noisy = False
        """A pair of the lattice may do one thing or another."""
        self.shifts: Array | None = None
        self.flickers = 0
        """How often a pair has both stalled and worked within one trip."""
        self.stale = True
        """The estimates of untried pairs lag behind the experience."""
        self.changes = 0
        """How many times there was news."""
        self.expired = self.fitted_steps = 0
        self.outcomes = OutcomeModel()
        self._follow_pairs(None)
        self.generalise()

    @property
    def slowdown(self) -> float:
        """Roughly how many times its planned cost a route really takes, given the noise."""
        return float(1 / self.confusion.shares.diagonal().mean()) if self.noisy else 1.0

    @property
    def noise(self) -> Floats | None:
        """(D,) the sensor's standard deviation."""
        return self.outcomes.continuous.noise if self.outcomes.continuous else None

    def parts(self) -> dict[str, Any]:
        return {"beliefs": self.beliefs, "outcomes": self.outcomes}

    def failures(self) -> tuple[Array, Bools, Bools]:
        """Of each way that is believed to fail: its latest step, whether it once worked, and if it fell."""
        if fitted := self.outcomes.continuous:
            found: list[tuple[Array, ...]] = [(np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, bool))]
            if fitted.obstacles:
                found.append(tuple(fitted.obstacles.contacts[name] for name in ("step", "worked", "fell")))
            if (stalls := fitted.stalls) is not None:
                found.append((stalls["step"], np.zeros(len(stalls), bool), stalls["fell"]))
            steps, worked, fell = map(np.concatenate, zip(*found, strict=True))
            return steps, worked, fell
        wrong = self.beliefs.rows[self.beliefs["wrong"]]
        return wrong["step"], wrong["worked"], wrong["cost"] == np.inf

    def begin_trip(self, goal_axes: int) -> bool:
        """Returns whether something that was believed has expired."""
        now, starts = self.experience.steps, self.trip_starts
        if not starts or now > starts[-1]:  # a goal that was set and dropped is no trip
            self.trip_starts = starts = [*starts[-_TRIPS_KEPT:], now]
        self.stale |= goal_axes != self.goal_axes
        self.goal_axes, lifetime = goal_axes, self.volatility.lifetime
        expires = lifetime <= len(starts) and not self.noisy and "change" not in self.settings.switch_off
        if expires:
            self.expired, self.stale = starts[-int(lifetime)], True
            beliefs = self.beliefs
            ages = len(starts) - np.searchsorted(starts, beliefs["step"])
            confirmations = np.where(beliefs["worked"], 0, np.clip(beliefs["tries"] - 1, 0, 8))
            beliefs.expire(ages >= lifetime * (1 + _CONFIRMED * self.volatility.persistence) ** confirmations)
            self.changes += 1
        self.generalise()
        return expires

    def observe(self, step: Step) -> bool:
        """Take in a step that the experience holds. Returns whether plans made before it are outdated."""
        experience, was_continuous = self.experience, self.continuous
        row = experience.row(step.state, step.action)
        key = experience.pairs["key"][[row]]
        if self.lattice is None or self.lattice.spacing is not None:
            self.steps.add(self.model, step, experience.steps, int(key[0]))
        if self.lattice and not self.continuous:
            self.continuous = not self.lattice.holds(self.model, np.stack([step.state, step.next_state]))
        if self.continuous:
            self.noisy = False
            self.beliefs.follow(experience, np.array([row]))
            news = self._follow_measurement(step) or not was_continuous
            self._count_change_of_place()
        else:
            self._count_change(step, int(self.beliefs.find(key)[0]))
            news = self._follow_pairs(row)
        self.changes += news
        return news

    def knew_to_fail(self, step: Step, doubt: Doubt) -> tuple[bool, bool]:
        """Before `observe`: whether the step's way was believed to fail, and whether that was in doubt."""
        if self.continuous:
            state = step.state if step.measured is None else step.measured[0]
            believed, heeded = (self._hazards(state, step, each)[1] > 0 for each in (NO_DOUBT, doubt))
            return believed, believed and not heeded
        held = self.beliefs.find(self.experience.keys(step.state[None], np.array([step.action])))
        believed = held[0] >= 0 and bool(self.beliefs["wrong"][held[0]])
        return believed, believed and bool(self.beliefs.doubted(held, doubt)[0])

    def _hazards(self, state: Floats, step: Step, doubt: Doubt) -> tuple[float, float]:
        fitted = self.outcomes.continuous
        if not fitted or (fitted.obstacles is None and fitted.stalls is None):
            return 0.0, 0.0
        edges = state[None], *self.model.successors(state[None])
        fitted.correct(self.model, *edges)
        chances, repeats = fitted.hazards(self.model, *edges, doubt)
        return float(chances[0, step.action]), float(repeats[0, step.action])

    def collided(self) -> bool:
        """After `observe`, where states do not repeat: whether its step was stopped or cut short."""
        return bool(self.experience.steps in self.failures()[0])

    def movable(self, pose: Floats) -> Floats:
        """The pose, unless noise has put it where the model allows no move: then the nearest that does."""
        fitted = self.outcomes.continuous
        if not (fitted and fitted.spread.any()) or (self.model.successors(pose[None])[1] < np.inf).any():
            return pose
        offsets = np.concatenate(
            [sign * size * np.diag(fitted.spread) for size in (1, 2, 4) for sign in (1, -1)]
        )
        free = (self.model.successors(pose + offsets)[1] < np.inf).any(axis=1)
        return np.asarray(pose + offsets[free.argmax()] * free.any())

    def _count_change(self, step: Step, held: int) -> None:
        space = self.model.space
        stalled = step.misplaced and space.key(step.next_state) == space.key(step.state)
        if held < 0:
            self.volatility.count(False, stalled)
            return
        pair = self.experience.pairs.rows[self.experience.row(step.state, step.action)]
        if self.beliefs["step"][held] > (self.trip_starts or [0])[-1]:
            self.flickers += bool(pair["run"] == 1)
        elif (pair["run"] == 1) == stalled:  # it worked last time
            self.volatility.count(True, stalled)

    def _count_change_of_place(self) -> None:
        fitted, rows = self.outcomes.continuous, self.steps.rows
        steps, worked, fell = self.failures()
        if (met := (steps == self.experience.steps) & ~fell).any():
            self.volatility.count(bool(worked[met].any()), True)
        elif fitted and fitted.workspace.exists:
            earlier = rows[: np.searchsorted(rows["step"], (self.trip_starts or [0])[-1])][-_RECALLED:]
            places = fitted.workspace(self.model, np.concatenate([rows[-1:], earlier])["next_state"])
            self.volatility.count(
                bool((np.linalg.norm(places[1:] - places[0], axis=1) < _SAME_PLACE).any()), False
            )

    def _follow_pairs(self, row: int | None) -> bool:
        experience, was_noisy, known = self.experience, self.noisy, len(self.beliefs)
        if (row is None or self.noisy or experience.pairs["flips"][row]) and not self.continuous:
            self.noisy = is_noisy(experience, self.flickers) and "noise" not in self.settings.switch_off
        rows = np.arange(len(experience.pairs)) if row is None or self.noisy or was_noisy else np.array([row])
        only_noise = None
        if self.noisy:
            typical, self.pooled = self.confusion.fit(experience)
            only_noise = typical > 0.5
        news = self.beliefs.follow(experience, rows, only_noise) or self.noisy != was_noisy
        self.stale |= news or len(self.beliefs) != known
        return news

    def _follow_measurement(self, step: Step) -> bool:
        before, row = self.outcomes.continuous, self.steps.rows[-1:]
        waited = self.experience.steps - self.fitted_steps
        due = self.steps.has_made_room or waited >= min(_REFIT_STEPS, _REFIT_GROWTH * len(self.steps.rows))
        if before is None or row["fell"][0]:
            due = True
        elif row["model_cost"][0] < np.inf:
            misses = np.abs(before.misses(self.model, row)[0])
            due |= bool((misses > np.append(DEVIATIONS * before.spread / before.steps, 0) + _SURPRISE).any())
            due |= sum(self._hazards(row["state"][0], step, NO_DOUBT)) > _REFUTING
        if not due:
            return False
        failed = self.failures()[0]
        self.stale = True
        self.generalise()
        if self._fitting and before:  # until the fit is done, a stall must not be repeated
            self.outcomes = replace(self.outcomes, continuous=before.with_any_stall(self.model, row))
        return not np.array_equal(failed, self.failures()[0])

    def generalise(self) -> None:
        """Fit where and how the model is wrong, if that lags behind."""
        if self.continuous and self.outcomes.continuous is None:  # nothing can be planned without one
            self.stale, self.fitted_steps = False, self.experience.steps
            self._fit_continuous()
        elif self.stale and not self._fitting:
            self._fitting = True
            self.defer(self._fit)
            self._deferred = self._fitting

    def _fit(self) -> None:
        failed = self.failures()[0] if self._deferred else None
        try:
            self.stale = False
            if self.continuous:
                self.fitted_steps = self.experience.steps
                self._fit_continuous()
            else:
                self._fit_lattice()
        finally:
            self._fitting = self._deferred = False
        if failed is not None:
            self.has_late_news |= not (self.continuous and np.array_equal(failed, self.failures()[0]))
            self.generalise()  # more may have happened meanwhile

    def _fit_lattice(self) -> None:
        pairs, keys, off = self.experience.pairs, self.experience.space.keys, self.settings.switch_off
        usable = (pairs["predicted_cost"] < np.inf) & (self.beliefs["tries"] > 0)
        state, action, predicted, step = (
            pairs[name][usable] for name in ("state", "action", "predicted", "step")
        )
        reached, costs = self.beliefs["next_state"][usable], self.beliefs["cost"][usable]
        factors = costs / pairs["predicted_cost"][usable]
        stalled = ((keys(reached) == keys(state)) & (keys(reached) != keys(predicted))) | (costs == np.inf)
        errors, guess = self.model.space.difference(reached, predicted), not (self.noisy or "dynamics" in off)
        self.shifts = usual_shifts(self.model, action, errors, factors, stalled) if guess else None
        if self.shifts is not None:
            shifted(self.model, predicted, self.shifts["error"][action], self.shifts["everywhere"][action])
        if "risk" not in off:
            wrong = (costs > _DEARER * pairs["predicted_cost"][usable]) | (keys(reached) != keys(predicted))
            self.risk.fit(state, action, predicted, wrong, step, self.expired > 0)
        if not self.continuous:  # as it may have turned out to be meanwhile
            self.outcomes = OutcomeModel(self.risk.map, self.shifts)

    def _fit_continuous(self) -> None:
        rows, off = self.steps.rows[self.steps.rows["step"] <= self.fitted_steps], self.settings.switch_off
        fitted = ContinuousOutcomes.fit(self.model, rows, self.goal_axes, self.expired, off)
        if self.settings.noise is not None:
            noise = np.broadcast_to(self.settings.noise, fitted.steps.shape)
            spread = np.maximum(np.sqrt(2) * noise, fitted.spread)
            fitted = replace(fitted, noise=noise, spread=spread)
        margin = np.empty(0) if "margin" in off else offsets_for(self.model, fitted.spread, fitted.steps)
        self.outcomes = OutcomeModel(continuous=fitted, margin=margin if len(margin) else None)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.outcomes = OutcomeModel(self.risk.map, self.shifts)
        if self.continuous:
            self._fit_continuous()
