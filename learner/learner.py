"""A robot's learner: real steps, sensed points and targets in, beliefs out. It knows no plan."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.learner.judging import judge_again, match_again
from raycmax.learner.log import Log
from raycmax.learner.outcomes.choice import fitter_for
from raycmax.learner.outcomes.fitter import Evidence, Fitter, News
from raycmax.learner.outcomes.lattice import Lattice
from raycmax.learner.outcomes.smooth import SMOOTH
from raycmax.learner.senses import Senses
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.guide import GuideLearner
from raycmax.learner.values.neural import NeuralLearner
from raycmax.learner.values.replay import Replay
from raycmax.learner.values.tables import TableLearner
from raycmax.learner.values.value_learner import ValueLearner
from raycmax.planner.agents.strategy import Strategy
from raycmax.planner.belief import Belief
from raycmax.planner.experience.localise import Localiser
from raycmax.planner.experience.pairs import Discrepancy, Experience
from raycmax.planner.experience.step import Step
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.search.lookahead import Frame
from raycmax.planner.settings import PlannerSettings

_RADIUS = 3.0
"""The papers', in typical moves."""
Fit = Callable[[], tuple[Fitter, int, Any]]


class Learner:
    """`strategy` says what to learn: which outcome model, and the values of which searches."""

    fitter: Fitter | None

    def __init__(
        self,
        model: CheckedModel,
        frame: Frame,
        origin: Floats,
        strategy: Strategy,
        settings: PlannerSettings,
        senses: Senses,
    ) -> None:
        own, self.frame, self.senses = cast(LearnerSettings, settings), frame, senses
        radius = _RADIUS * (settings.values == "neural") if settings.radius is None else settings.radius
        self.log = Log(frame.space, max(own.max_transitions, 2 * SMOOTH.window), len(model.bounds or ()))
        self.experience = Experience(frame.space, radius, settings.max_pairs)
        self.version = self.reliefs = self.sensings = 0
        self.may_explore = True
        self.evidence, self._kind = (
            Evidence(model, origin, settings, self.log, self.experience),
            strategy.outcome_model,
        )
        self.start_fitting(may_repeat=True)
        replay = Replay(self.log, own.max_transitions)
        self.values: ValueLearner = strategy.make_learner(own, replay) or _value_learner(
            strategy, settings, replay
        )
        senses.settle(model, origin)

    @property
    def belief(self) -> Belief:
        return Belief(
            version=self.version,
            reliefs=self.reliefs,
            sensings=self.sensings,
            steps=self.log.count,
            made=self.log.made,
            log=self.log.rows,
            everyone=self.log.everyone,
            trip_starts=self.log.trip_starts,
            origin=self.evidence.origin,
            frame=self.frame,
            outcomes=self.fitter.outcomes if self.fitter else None,
            sensed=self.senses.sensed,
            parts={**self.experience.parts(), **self.values.parts},
            may_explore=self.may_explore,
        )

    @property
    def states_repeat(self) -> bool:
        return self.fitter is None or self.fitter.states_repeat

    def start_fitting(self, may_repeat: bool) -> None:
        """Conclude everything anew from the evidence."""
        self.fitter = fitter_for(self._kind, self.evidence, may_repeat) if self._kind else None

    def _publish(self, news: News) -> None:
        self.version += news >= News.DEARER
        self.reliefs += news == News.CHEAPER

    def observe(self, step: Step) -> None:
        """If this is broken off, it may be called again."""
        self.log.add(step, self.fitter.contacts if self.fitter else ())
        if self.experience.steps < self.log.count and step.control is None:  # a control never recurs
            self.experience.record(step, self.log.count)
        if self.fitter and not self.fitter.suits(step):
            self.log.unmatch(self.evidence.model)
            self.start_fitting(may_repeat=False)
            self._publish(News.CHEAPER)
        elif not self.states_repeat and (lattice := self._regained(step)):
            match_again(self.evidence, lattice)
            self.start_fitting(may_repeat=True)
            if len(heard := self.log.everyone[self.log.everyone["robot"] != 0]):
                self._count(heard)
                self.reconsider()
            self._publish(News.CHEAPER)
        elif self.fitter:
            self._publish(self.fitter.observe(step))

    def hear(self, told: Array, goal: Floats | None) -> None:
        """Other robots' steps. `goal` is this robot's."""
        self._count(rows := self.log.hear(told, goal))
        if self.fitter:
            self._publish(self.fitter.hear(rows))

    def _count(self, rows: Array) -> None:
        """Add logged steps to the pairs' totals, where those are planned with."""
        if not self.states_repeat:
            return
        if self.fitter and len(rows := rows[self.fitter.suited(rows)]) == 0:
            return
        localiser = Localiser(self.experience, self.evidence.settings.cost_tolerance)
        for step, number in zip(localiser.recalled(self.evidence.model, rows), rows["number"], strict=True):
            self.experience.record(step, int(number))
        self.experience.steps = self.log.count

    def withdraw(self, gone: Bools, robots: Sequence[int] = ()) -> None:
        """Drop these of `log.everyone`, and all that those other robots have taught."""
        experience, rows = self.experience, self.log.everyone
        gone = gone | np.isin(rows["robot"], robots)
        keys = experience.keys(rows["matched"][:, 0], rows["action"].copy())
        tainted = np.isin(experience.pairs["key"], keys[gone]) | np.isin(experience.pairs["robot"], robots)
        if not (gone.any() or tainted.any()):
            return
        again = rows[~gone & np.isin(keys, experience.pairs["key"][tainted])]
        counters = experience.repeats, experience.contradictions
        experience.keep(~tainted)
        self.log.keep(~gone)
        if len(again):
            self._count(again)
        experience.repeats, experience.contradictions = counters
        if isinstance(self.values, TableLearner):  # its values only ever rise
            self.values.reset_values()
        self.reconsider()
        self._publish(News.CHEAPER)

    def reconsider(self) -> None:
        if self.fitter:
            self._publish(self.fitter.reconsider())

    def _regained(self, step: Step) -> Lattice | None:
        """The model's lattice, if the poses that were off it have turned out to be strays."""
        model = self.evidence.model
        if step.misplaced or not (lattice := self._lattice):
            return None
        return lattice.regained(model, self.log.rows["matched"])

    @cached_property
    def _lattice(self) -> Lattice | None:
        model = self.evidence.model
        return None if model.bounds else Lattice.of(model, self.evidence.origin)

    def end_trip(self) -> bool:
        """Returns whether there was one."""
        if (made := self.log.end_trip()) and self.fitter:
            self._publish(self.fitter.end_trip())
        return made

    def next_fit(self, urgent: bool) -> Fit | None:
        """The fit of the outcome model that is due, to be run anywhere and given to `adopt`."""
        fitter = self.fitter
        if not (fitter and fitter.due and (urgent or not fitter.can_wait)):
            return None
        job, changes = fitter.job(), fitter.changes
        return lambda: (fitter, changes, job())

    def adopt(self, result: tuple[Fitter, int, Any]) -> None:
        fitter, changes, fitted = result
        fitter.fitted_changes = changes
        if fitter is self.fitter:
            self._publish(fitter.adopt(fitted))

    def follow(self, model: CheckedModel, frame: Frame, goal: Floats | None = None) -> None:
        """The costs have been scaled anew, perhaps for a goal that a robot now pursues."""
        self.evidence.model, self.frame = model, frame
        if goal is not None and not self.log.goal_axes:
            self.log.aim(goal)
            if self.fitter:  # a goal's axes may tell where the robot is
                self.fitter.changes += 1

    def prepare_values(self, model: CheckedModel, state: Floats, goal: Floats, cost_scale: float) -> None:
        neural = self.evidence.settings.values == "neural"
        features = model.features(state[None], goal[None]).shape[1] if neural else 0
        self.values.prepare(features, model.space.actions, cost_scale)

    def heed_senses(self, freed: bool) -> None:
        """After `senses` has changed. A plan that a new point blocks is found out by its owner."""
        self.sensings += 1
        if freed:
            # Where poses are noisy, so is an obstacle's outline, and no plan would last.
            self.version, self.reliefs = self.version + self.states_repeat, self.reliefs + 1
            if isinstance(self.values, TableLearner):  # its values only ever rise
                self.values.reset_values()

    def discrepancies(self) -> list[Discrepancy]:
        return (self.log if self.log.controls else self.experience).discrepancies()

    def forget(self, wanted: Callable[[Floats], Bools]) -> int:
        """Keep only the steps from the states (N, D) that are `wanted`. Returns how many pairs have gone."""
        pairs, steps = wanted(self.experience.pairs["state"]), wanted(self.log.everyone["matched"][:, 0])
        heard = (~steps & (self.log.everyone["robot"] != 0)).any()
        if (dropped := int(np.count_nonzero(~(steps if self.log.controls else pairs)))) or heard:
            self.experience.keep(pairs)
            self.log.keep(steps)
            self._start_afresh()
        return dropped

    def follow_new_model(self, model: CheckedModel, frame: Frame, goal: Floats | None) -> None:
        """The model's answers have changed. Every real step is judged by them."""
        self.follow(model, frame)
        vars(self).pop("_lattice", None)
        self.senses.settle(model, self.evidence.origin)
        judge_again(self.evidence, goal)
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Values only ever rose with what was seen, so they are no bound once that no longer holds."""
        self.values.reset_values()
        self.start_fitting(self.states_repeat)
        self._publish(News.CHEAPER)


def _value_learner(strategy: Strategy, settings: Any, replay: Replay) -> ValueLearner:
    if settings.values == "table":
        return TableLearner(settings, strategy.rules(), replay)
    kind = GuideLearner if strategy.outcome_model == "fitted" else NeuralLearner
    return kind(settings, strategy.rules(), replay, settings.seed)
