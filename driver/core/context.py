"""The `AgentContext` that strategies and learners are lent."""

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.saving import Saved
from raycmax.driver.core.deferred import DeferredJobs
from raycmax.driver.core.scaling import CostScaling
from raycmax.driver.core.searches import Searches
from raycmax.driver.core.senses import Senses
from raycmax.driver.core.snapshots import Snapshots
from raycmax.driver.core.training import ValueTrainer
from raycmax.driver.settings import AgentSettings
from raycmax.learner.value_learner import ValueLearner
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.experience.sensed import Sensed
from raycmax.planner.experience.step import Step
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.search.lookahead import Frame


class Context(Saved):
    saved = ("rng", "repetition", "successes")
    trainer: ValueTrainer
    """Set once the strategy has started, since it may make the learner."""

    def __init__(
        self,
        settings: AgentSettings,
        origin: Floats,
        experience: Experience,
        scaling: CostScaling,
        snapshots: Snapshots,
        searches: Searches,
        senses: Senses,
    ) -> None:
        self.settings, self.origin, self.experience = settings, origin, experience
        self.measured = origin
        self.rng = np.random.default_rng([settings.seed, 0])
        self.repetition = self.successes = 0
        self._scaling, self._searches, self._senses = scaling, searches, senses
        self.snapshot = snapshots.take
        self.fitting, self.planning = DeferredJobs(), DeferredJobs()
        self.view, self.search, self.search_again = searches.view, searches.search, searches.search_again

    @property
    def frame(self) -> Frame:
        return self._scaling.frame

    @property
    def model(self) -> CheckedModel:
        return self._scaling.model

    @property
    def out_of_time(self) -> bool:
        return self._searches.out_of_time

    @property
    def deadline(self) -> float | None:
        return self._searches.deadline

    @property
    def model_is_slow(self) -> bool:
        return self._searches.first_expansions > 0

    @property
    def sensed(self) -> Sensed | None:
        return self._senses.sensed

    @property
    def learner(self) -> ValueLearner:
        return self.trainer.learner

    def fit_values(self, step: Step) -> None:
        if step.goal is not None:
            self.trainer.train(lambda: self.learner.training_step(self, step))
