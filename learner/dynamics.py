"""The `model-nn` agent: a network is fitted to the model's errors."""

from typing import Any, cast

import numpy as np

from raycmax.common.arrays import Array
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.residual import ResidualTrainer
from raycmax.planner.agents.corrections import ByNetwork, ModelLearning, logged_errors, pair_features
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.search.network import Network


class ModelNn(ModelLearning):
    """Corrects a pair by a network of the state and the one-hot action."""

    saved = ("trainer", "rng")
    name = "model-nn"
    rule = ByNetwork()

    def forget(self, mind: AgentContext) -> None:
        given = cast(LearnerSettings, mind.settings)
        self.settings = given.model_copy(update={"hidden_layers": given.dynamics_layers, "network": None})
        self.rng = np.random.default_rng([mind.settings.seed, 3])
        inputs = pair_features(self.space, mind.belief.origin[None], np.zeros(1, np.int64)).shape[1]
        self.trainer = ResidualTrainer(inputs, self.space.axes, self.settings, self.rng)
        self.network = self.trainer.networks()[0]
        super().forget(mind)

    def corrections(self) -> Network:
        return self.network

    def fit(self, log: Array) -> None:
        for _ in range(self.settings.updates_per_step):
            batch = log[self.rng.integers(len(log), size=self.settings.action_value_batch)]
            states, actions, errors = logged_errors(self.space, batch)
            if len(states):
                self.trainer.regress(pair_features(self.space, states, actions), errors)
        self.network = self.trainer.networks()[0]

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.network = self.trainer.networks()[0]
