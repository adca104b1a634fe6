"""The learner of the residual that guides the `memory` agent's searches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.neural import NeuralLearner
from raycmax.learner.values.replay import Replay
from raycmax.learner.values.residual import ResidualTrainer
from raycmax.learner.values.route_costs import Labelled, Labelling, PracticeSearch
from raycmax.learner.values.targets import Goals, Samples, Task
from raycmax.learner.values.value_learner import Request, TrainingStep
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.experience.step import Step
from raycmax.planner.model.graphs import cost_to_go
from raycmax.planner.search.lookahead import Rule
from raycmax.planner.solvers.explored import MOST_STATES, larger
from raycmax.planner.solvers.guide import Guide, Waves
from raycmax.planner.solvers.practice import Session

_NAME = Rule.value_name
_KEPT, _BATCH = 100_000, 256
_FIRST_DEPTH = 256
_LEAST_SEARCHES = 2
_SAMPLES_PER_FIT, _FITS_PER_STORE = (16, 256), 100
"""Fresh samples for each fit rise with those that are held, or fits would take longer than they save."""
_WAVES = 64
"""On a lattice. Among merged states the targets are too rough for such detail."""
_ERROR_LIMITS = -0.3, 1.0
"""In typical moves. A search may have missed the best way on from a state, so targets err upwards."""


class GuideLearner(NeuralLearner):
    """Until its first samples come, it has no network."""

    saved = (*NeuralLearner.saved, "shape", "unit", "ceiling", "credit", "depth", "expansions")
    basis, bounds = ("sizes", "shape", "unit", "seed"), ("ceiling",)

    def __init__(self, settings: LearnerSettings, rules: Sequence[Rule], real: Replay, seed: int) -> None:
        self.expansions = 0
        """Those of all its searches."""
        super().__init__(settings, rules, real, seed)

    def reset_values(self) -> None:
        self.rollouts, self.routes = {_NAME: EpisodeStore(1)}, {_NAME: EpisodeStore(_KEPT)}
        self.trainers, self.parts = {}, {_NAME: None}
        self.shape: list[int] = []
        """The columns of a sample, how many of them place a state, and the number of waves."""
        self.unit, self.ceiling = 1.0, 0.0
        """The cost that an output of 1 stands for, and the largest target."""
        self.credit, self.depth = 0.0, _FIRST_DEPTH
        """The expansions that its searches may still spend, and the most for one."""
        self._due: Session | None = None

    def schedule(self, session: Session | None) -> None:
        if session and (due := self._due):  # in the background, it has not come to the last one
            session = replace(
                session, earned=session.earned + due.earned, explored=larger(session.explored, due.explored)
            )
        self._due = session

    def warm_up(self) -> None:
        super().warm_up()
        cost_to_go(2, np.array([0]), np.array([1]), np.ones(1), np.array([1]))

    def training_step(self, context: AgentContext, step: Step) -> TrainingStep:
        session, settings, self._due = self._due, self.settings, None
        if session is None or not settings.updates_per_step:
            return
        searches = list(self._searches(session, step))
        hindsight = session.many_goals and settings.hindsight > 0
        own = (
            [Labelling(session.explored, hindsight, settings.clip, self._seed())] if session.explored else []
        )
        results: list[Labelled] = yield Request([*searches, *own], small=0 if searches else len(own))
        self._settle(results[: len(searches)])
        fresh = [samples for result in results for samples in result.samples if len(samples.residuals)]
        if not fresh:
            return
        space = context.frame.space
        if not self.shape:
            waves = _WAVES * (session.rule.merging_lattice is None)
            self.shape = [fresh[0].features.shape[1], space.embed(step.state).size, waves]
            self.unit = max(space.unit_cost, float(np.concatenate([new.residuals for new in fresh]).mean()))
            self._build()
        store, trainer = self.routes[_NAME], self.trainers[_NAME]
        low, high = (limit * space.unit_cost / self.unit for limit in _ERROR_LIMITS)
        trainer.error_limits = low, high
        for samples in fresh:
            store.add(False, features=samples.features, residuals=samples.residuals)
            self.ceiling = max(self.ceiling, float(samples.residuals.max()))
        count = sum(len(samples.residuals) for samples in fresh)
        held = 0 if session.needed else len(store)  # real cost is worth any number of fits
        samples_per_fit = int(np.clip(held // _FITS_PER_STORE, *_SAMPLES_PER_FIT))
        fits = min(settings.route_fits, 1 + count // samples_per_fit)
        for _ in range(settings.updates_per_step * fits):
            rows = store.sample(self.rng, _BATCH)
            if session.under_way:
                rows[::2] = self.rng.choice(store.newest(count), _BATCH // 2)
            batch = self.waves(store.read("features", rows)), store.read("residuals", rows)
            self._fit(_NAME, [Samples(*batch, np.zeros(_BATCH, np.int64))], self.unit)
            yield Request([])  # a chance for the robot to go first
        self._export(_NAME)

    def _seed(self) -> int:
        return int(self.rng.integers(2**63))

    def _searches(self, session: Session, step: Step) -> Iterator[Task]:
        """One job each, as many as the credit pays for."""
        settings, real, rng = self.settings, self.real, self.rng
        depth = min(self.depth, settings.training_expansions or MOST_STATES)
        self.credit = min(self.credit + session.earned, 4 * settings.value_batch * depth)
        count = min(settings.value_batch, int(self.credit // depth))
        hindsight = session.many_goals and settings.hindsight > 0
        if count and session.under_way:  # nothing is worth more to the robot than its present task
            assert step.goal is not None
            goals = Goals(step.goal[None], step.next_state[None], np.zeros(1, bool))
            yield PracticeSearch(
                session.rule, depth, step.next_state, goals, hindsight, settings.clip, self._seed()
            )
            return
        if count < min(_LEAST_SEARCHES, settings.value_batch) or not len(real) or not real.has_goals:
            return
        for start in real.sample(rng, count):
            other = real.sample(rng, 1)
            relabel = rng.random(1) < settings.hindsight * hindsight
            goals = Goals(real.read("goal", other), real.read("next_state", other), relabel)
            state = real.read("state", start[None])[0]
            yield PracticeSearch(session.rule, depth, state, goals, hindsight, settings.clip, self._seed())

    def _settle(self, searches: list[Labelled]) -> None:
        spent = sum(search.expansions for search in searches)
        self.credit, self.expansions = self.credit - spent, self.expansions + spent
        if 2 * sum(search.reached_goal for search in searches) < len(searches):
            self.depth = min(2 * self.depth, MOST_STATES)

    def _build(self) -> None:
        """A new network, which also takes the place of one from a checkpoint of format 1."""
        (columns, axes, waves), rng = self.shape, np.random.default_rng([self.seed, 2])
        self.waves, self.routes = Waves.drawn(axes, waves, rng), {_NAME: EpisodeStore(_KEPT)}
        self.trainers = {_NAME: ResidualTrainer(columns + 2 * waves, 1, self.settings, rng)}

    def _export(self, *names: str) -> None:
        if self.shape:
            # The target network averages the latest weights, so it is the smoother one.
            network = self.trainers[_NAME].networks()[1]
            self.parts = {_NAME: Guide(network, self.unit, self.waves, self.ceiling)}
        elif names:
            super()._export(*names)

    def state_dict(self) -> dict[str, Any]:
        """The waves may have been drawn by another robot's seed."""
        return super().state_dict() | ({} if self.seed == self.settings["seed"] else {"seed": self.seed})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reset_values()
        self.seed = state.get("seed", self.seed)
        if shape := state["shape"]:
            self.shape = shape
            self._build()
        elif state["trainers"]:  # of format 1, on the model's features alone
            self.trainers = {
                _NAME: ResidualTrainer(state["sizes"][0], 1, self.settings, np.random.default_rng(self.seed))
            }
        super(NeuralLearner, self).load_state_dict(state)
        self._export(*self.trainers)
