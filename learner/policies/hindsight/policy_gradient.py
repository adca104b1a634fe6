"""The sibling of `ddpg-her` without a critic: a Gaussian policy, fitted to the returns of fresh episodes."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from raycmax.common.arrays import Array
from raycmax.learner.normaliser import Normaliser
from raycmax.learner.policies.collection import Actor, EpisodeSpec, Policy
from raycmax.learner.policies.distributions import Gaussian
from raycmax.learner.policies.hindsight.her import HindsightLearner
from raycmax.learner.policies.hindsight.relabelling import GoalInputs, with_goals
from raycmax.learner.policies.networks import TrainableNetwork
from raycmax.learner.policies.rows import Rows, discounted_sums, join, length, take
from raycmax.learner.policies.spaces import Spaces

_BASELINE_STEP = 0.05
_LOG_SIGMAS = (-3.0, 0.0)


def _gaussian(outputs: torch.Tensor) -> Gaussian:
    means, spreads = outputs.chunk(2, dim=1)
    low, high = _LOG_SIGMAS
    return Gaussian(means.tanh(), low + (high - low) * (spreads + 1).sigmoid())


@dataclass(frozen=True)
class GaussianPolicy(Policy):
    spaces: Spaces
    inputs: GoalInputs
    network: Any

    def actor(self, spec: EpisodeSpec) -> Actor:
        rng, context = spec.generator(), {"context": spec.context[None]}

        def act(seen: Rows) -> dict[str, Any]:
            return _gaussian(self.network(torch.from_numpy(self.inputs(seen | context)))).act(
                rng, spec.explore
            )

        return act


class PolicyGradient(HindsightLearner):
    """There is no importance correction, so nothing is replayed, and new goals bias the gradient."""

    name = "ddpg-her"
    saved = (*HindsightLearner.saved, "usual_returns", "statistics")

    def check(self, spaces: Spaces) -> None:
        super().check(spaces)
        spaces.require_actions(self.name, False, "dqn-her")

    def make_networks(self, inputs: int) -> TrainableNetwork:
        self.usual_returns = np.full(self.task.horizon, np.nan)
        self.statistics = Normaliser(2, least_spread=0)
        """Of the returns and of σ, for the log."""
        return self.add_network("actor", lambda: self.builder(inputs, 2 * self.spaces.actions))

    def policy(self) -> Policy:
        return GaussianPolicy(self.spaces, copy.deepcopy(self.inputs), self.acting.frozen())

    def learn(self, specs: Sequence[EpisodeSpec], episodes: Sequence[Rows]) -> None:
        rows = join([self.with_returns(self.task.with_falls(episode)) for episode in episodes])
        self.fit(rows)
        self.updates += 1
        self.inputs.update(rows)
        self.statistics.update(np.column_stack([rows["return"], rows["sigma"].mean(axis=1)]))
        for index, name in enumerate(("return", "σ")):
            self.log(f"running mean of the {name}", self.statistics.mean[index])
            self.log(f"running spread of the {name}", self.statistics.spread[index])

    def with_returns(self, episode: Rows) -> Rows:
        """A whole episode gets one new goal, or none, since its returns must be recomputed for it."""
        settings, steps = self.settings, length(episode)
        if settings.relabel != "none" and self.rng.random() < settings.hindsight:
            goal = episode["next_achieved"][-1 if settings.relabel == "final" else self.rng.integers(steps)]
            episode = with_goals(episode, np.tile(goal, (steps, 1)), settings)
            episode = take(episode, slice(np.append(self.task.ends(episode), True).argmax() + 1))
        rewards = self.task.rewards(episode["next_achieved"], episode["goal"], episode)
        returns = discounted_sums(rewards, self.discount)
        usual = self.usual_returns[: len(returns)]
        usual[:] = np.where(np.isnan(usual), returns, usual)
        advantages = returns - usual if settings.baseline else returns
        usual += _BASELINE_STEP * (returns - usual)
        return episode | {"return": returns, "advantage": advantages}

    def fit(self, rows: Rows) -> Array:
        chances = _gaussian(self.acting(self.tensor(self.inputs(rows))))
        gains = self.tensor(rows["advantage"]) * chances.log_probability(self.tensor(rows["action"]))
        self.log("actor loss", self.acting.step(-gains.mean()))
        return rows["advantage"]
