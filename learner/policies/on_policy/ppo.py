"""Proximal policy optimisation (Schulman et al., 2017)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from raycmax.learner.policies.networks import difference, step_together
from raycmax.learner.policies.on_policy.actor_critic import Dataset
from raycmax.learner.policies.on_policy.learner import OnPolicyLearner
from raycmax.learner.policies.recurrence import Sequences
from raycmax.learner.policies.reward_settings import PpoSettings
from raycmax.learner.policies.rows import Rows


def clipped_gain(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    assert ratios.shape == advantages.shape
    return torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages).mean()


def value_loss(values: Tensor, old: Tensor, targets: Tensor, clip: float | None) -> Tensor:
    losses = difference(values, targets).square()
    if clip is not None:
        losses = torch.maximum(losses, (values.clamp(old - clip, old + clip) - targets).square())
    return losses.mean()


class Ppo(OnPolicyLearner):
    name = "ppo"
    settings: PpoSettings

    def improve(self, episodes: Sequence[Rows]) -> None:
        settings, agent = self.settings, self.agent
        data = agent.dataset(episodes)
        for network in (agent.actor, agent.critic):
            network.adam.rate = settings.learning_rate * self.stride
        for _ in range(settings.epochs):
            for sequences in data.sequences.shuffled(self.rng, settings.batch_size):
                step_together(
                    [agent.actor, agent.critic], self.loss(data, sequences), settings.max_gradient_norm
                )
        agent.update_statistics(episodes)

    def ratios(self, data: Dataset, sequences: Sequences) -> tuple[Tensor, Any]:
        """(N,) for the sequences' rows, and their distributions."""
        rows, now = torch.from_numpy(sequences.rows), self.agent.distribution(data, sequences)
        logs = difference(now.log_probability(data.actions[rows]), data.old_log_probabilities[rows])
        return logs.exp(), now

    def loss(self, data: Dataset, sequences: Sequences) -> Tensor:
        settings, rows = self.settings, torch.from_numpy(sequences.rows)
        ratios, now = self.ratios(data, sequences)
        gain = clipped_gain(ratios, data.advantages[rows], settings.clip_ratio)
        clip = settings.value_clip and settings.value_clip / self.agent.returns.spread.item()
        misfit = value_loss(
            self.agent.predicted_values(data, sequences),
            data.old_values[rows],
            data.value_targets[rows],
            clip,
        )
        for name, figure in (
            ("policy gain", gain),
            ("value loss", misfit),
            ("entropy", now.entropy().mean()),
        ):
            self.log(name, figure.item())
        return settings.value_weight * misfit - gain - self.agent.exploration_bonus(now)
