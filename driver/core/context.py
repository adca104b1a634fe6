"""The `AgentContext` that strategies and value learners are lent."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.driver.core.scaling import CostScaling
from raycmax.driver.core.slices import Slices
from raycmax.driver.core.training import ValueTrainer
from raycmax.driver.settings import AgentSettings
from raycmax.learner.learner import Learner
from raycmax.planner.agents.strategy import Strategy
from raycmax.planner.belief import Belief
from raycmax.planner.experience.step import Step
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.search.budget import Budget
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Frame, Rule, View
from raycmax.planner.snapshot import Item, Job, Result, Snapshot
from raycmax.planner.solvers.practice import Session


class Context:
    trainer: ValueTrainer

    def __init__(
        self, settings: AgentSettings, learner: Learner, scaling: CostScaling, strategy: Strategy
    ) -> None:
        self.settings, self.learner, self.experience = settings, learner, learner.experience
        self._scaling, self._strategy = scaling, strategy
        self.rng, self.planning = np.random.default_rng([settings.seed, 0]), Slices()
        self.repetition = self.successes = 0
        self.budget = self.since_step = Budget()
        """The second counts the expansions since the last real step."""
        self.allowance = settings.first_expansions or 0
        """What `first_expansions` has grown to. 0 is no limit."""
        self._latest: dict[int, tuple[bytes, SearchResult]] = {}

    @property
    def frame(self) -> Frame:
        return self._scaling.frame

    @property
    def model(self) -> CheckedModel:
        return self._scaling.model

    @property
    def belief(self) -> Belief:
        return self.learner.belief

    @contextmanager
    def deciding(self, deadline: float | None) -> Iterator[None]:
        """Around the choice of an action, with a `time.perf_counter` reading."""
        allowance = self.allowance if self.allowance and deadline is None else math.inf
        self.budget = Budget(deadline=deadline, allowance=allowance, whole=self.since_step)
        try:
            yield
            if self.budget.spent >= allowance:
                self.allowance = 2 * self.allowance * (2 * self.allowance < self.settings.expansions)
        finally:
            self.budget = self.since_step

    def snapshot(self, **overrides: Any) -> Snapshot:
        return self.belief.snapshot(**{**self._strategy.parts(), **overrides})

    def share_out(self, job: Job[Item, Result], items: Sequence[Item]) -> list[Result]:
        return self.trainer.pool.map(job, items, self.snapshot())

    def view(self, rule: Rule) -> View:
        return View(self._scaling.raw_model, self.snapshot(), rule)

    def search(
        self,
        rule: Rule,
        state: Floats,
        goal: Floats,
        allowed: Bools | None = None,
        limits: Limits | None = None,
    ) -> SearchResult:
        found = self.budget.search(
            self.view(rule), state, goal, limits or Limits(self.settings.expansions), allowed
        )
        if allowed is None and limits is None:
            self._latest[id(rule)] = (state.tobytes() + goal.tobytes(), found)
        return found

    def search_again(self, rule: Rule, state: Floats, goal: Floats) -> SearchResult:
        query, found = self._latest.get(id(rule), (b"", None))
        return (
            found if found and query == state.tobytes() + goal.tobytes() else self.search(rule, state, goal)
        )

    def outdate_searches(self) -> None:
        """Those that `search_again` remembers."""
        self._latest.clear()

    def fit_values(self, step: Step, session: Session | None = None) -> None:
        if step.goal is not None:
            self.learner.values.schedule(session)
            self.trainer.train(lambda: self.learner.values.training_step(self, step))
