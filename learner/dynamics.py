"""The `model-nn` agent: a network is fitted to the model's errors."""

from typing import cast

import numpy as np

from raycmax.learner.residual import ResidualTrainer
from raycmax.learner.settings import LearnerSettings
from raycmax.planner.agents.corrections import ByNetwork, Errors, ModelLearning, pair_features
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.search.values import Network


class ModelNn(ModelLearning):
    """Corrects a pair by a network of the state and the one-hot action."""

    saved = (*ModelLearning.saved, "trainer", "rng")
    name = "model-nn"
    rule = ByNetwork()

    def forget(self, mind: AgentContext) -> None:
        given = cast(LearnerSettings, mind.settings)
        self.settings = given.model_copy(update={"hidden_layers": given.dynamics_layers, "network": None})
        self.rng = np.random.default_rng([mind.settings.seed, 3])
        inputs = pair_features(self.space, mind.origin[None], np.zeros(1, np.int64)).shape[1]
        self.trainer = ResidualTrainer(inputs, self.space.axes, self.settings, self.rng)
        super().forget(mind)

    def corrections(self) -> Network:
        return self.network

    def fit(self, newest: Errors) -> None:
        for _ in range(self.settings.updates_per_step):
            batch = self.logged(self.rng.integers(len(self.log), size=self.settings.action_value_batch))
            self.trainer.regress(pair_features(self.space, batch.states, batch.actions), batch.errors)
        self.reindex()

    def reindex(self) -> None:
        self.network = self.trainer.networks()[0]
