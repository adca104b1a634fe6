"""A stochastic policy with its value function, and the data of one on-policy update."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raycmax.common.arrays import Array
from raycmax.common.saving import Saved
from raycmax.learner.normaliser import Normaliser
from raycmax.learner.policies.collection import Actor, EpisodeSpec, Policy
from raycmax.learner.policies.distributions import Categorical, Gaussian
from raycmax.learner.policies.inputs import Inputs
from raycmax.learner.policies.learner import Learner
from raycmax.learner.policies.networks import difference
from raycmax.learner.policies.recurrence import Body, Sequences
from raycmax.learner.policies.reward_settings import OnPolicySettings
from raycmax.learner.policies.rows import Rows, discounted_sums, join, length, take
from raycmax.learner.policies.spaces import Spaces

_RIDGE = 1e-3


def advantages_of(rewards: Array, values: Array, terminated: bool, discount: float, trace: float) -> Array:
    """(T,) from the values (T + 1,) of an episode's states. A truncated one keeps its last state's value."""
    onward = values[1:] * np.append(np.ones(len(rewards) - 1), not terminated)
    return discounted_sums(rewards + discount * onward - values[:-1], discount * trace)


class PolicyNetwork(Body):
    """Logits, or means beside a free log σ."""

    def __init__(self, widths: Sequence[int], units: int, sigma: float | None) -> None:
        super().__init__(widths, units, activation=torch.tanh, last_gain=0.01)
        self.log_sigmas = None if sigma is None else nn.Parameter(torch.full(widths[-1:], math.log(sigma)))

    def distribution(self, outputs: Tensor) -> Any:
        if self.log_sigmas is None:
            return Categorical(outputs.log_softmax(-1))
        return Gaussian(outputs, self.log_sigmas.expand_as(outputs))


@dataclass(frozen=True)
class StochasticPolicy(Policy):
    spaces: Spaces
    inputs: Inputs
    network: PolicyNetwork
    always_sampled: bool

    def actor(self, spec: EpisodeSpec) -> Actor:
        """A `context` among what is seen wins over the spec's."""
        rng, memory, context = spec.generator(), self.network.blank(1), {"context": spec.context[None]}

        def act(seen: Rows) -> dict[str, Any]:
            nonlocal memory
            outputs, memory = self.network.forward(torch.from_numpy(self.inputs(context | seen)), memory)
            return dict(self.network.distribution(outputs).act(rng, spec.explore or self.always_sampled))

        return act


@dataclass(frozen=True)
class Dataset:
    """N steps, as the networks saw them before the update."""

    sequences: Sequences
    policy_inputs: Tensor
    policy_memories: Tensor
    value_inputs: Tensor
    value_memories: Tensor
    actions: Tensor
    old: Any
    """The distributions that they were drawn from."""
    old_log_probabilities: Tensor
    advantages: Tensor
    old_values: Tensor
    value_targets: Tensor
    """Both in the value network's units."""


class ActorCritic(Saved):
    """Its networks are the learner's `name` + "policy" and `name` + "value"."""

    saved = ("policy_inputs", "value_inputs", "returns", "coefficients")

    def __init__(
        self, learner: Learner, name: str, inputs: tuple[Inputs, Inputs], choices: int | None, discount: float
    ) -> None:
        """`inputs` are the policy's and the value function's. `choices` replaces the real actions."""
        assert isinstance(learner.settings, OnPolicySettings)
        self.learner, self.name, self.settings, self.discount = learner, name, learner.settings, discount
        self.policy_inputs, self.value_inputs = inputs
        hidden, units = self.settings.hidden_layers, self.settings.recurrent_units
        sigma = None if choices or learner.spaces.discrete else self.settings.initial_sigma
        self.bounded = None if sigma is None else learner.tensor(learner.spaces.bounded)
        widths = (inputs[0].size, *hidden, choices or learner.spaces.actions)
        self.actor = learner.add_network(
            name + "policy", lambda: PolicyNetwork(widths, units, sigma), epsilon=1e-5
        )
        self.critic = learner.add_network(
            name + "value",
            lambda: Body((inputs[1].size, *hidden, 1), units, activation=torch.tanh, last_gain=1.0),
            epsilon=1e-5,
        )
        self.linear = getattr(self.settings, "critic", None) == "linear"
        self.coefficients = np.zeros(2 * inputs[1].size + 1)
        self.returns = Normaliser(1, least_spread=1e-4)

    def log(self, name: str, value: Any) -> None:
        self.learner.log(self.name + name, value)

    def policy(self, spaces: Spaces, sampled: bool) -> StochasticPolicy:
        inputs = copy.deepcopy(self.policy_inputs)
        return StochasticPolicy(spaces, inputs, self.actor.frozen(), sampled)

    def _evaluated(self, episodes: Sequence[Rows]) -> tuple[list[Tensor], list[Tensor], list[Array]]:
        """The inputs, memories and values of each episode's T + 1 states."""
        read = self.value_inputs
        inputs = [
            self.learner.tensor(np.vstack([read(one), read(take(one, slice(-1, None)), "next_")]))
            for one in episodes
        ]
        outputs, memories = self.critic.module.through(inputs)
        units = [
            _quadratic(seen) @ self.coefficients if self.linear else output[:, 0].numpy(force=True)
            for seen, output in zip(inputs, outputs, strict=True)
        ]
        return inputs, memories, [self.returns.mean + self.returns.spread * part for part in units]

    def values(self, episodes: Sequence[Rows]) -> list[Array]:
        """(T + 1,) for each."""
        return self._evaluated(episodes)[2]

    def dataset(self, episodes: Sequence[Rows]) -> Dataset:
        settings, tensor, network = self.settings, self.learner.tensor, self.actor.module
        value_inputs, value_memories, values = self._evaluated(episodes)
        advantages = np.concatenate(
            [
                advantages_of(one["reward"], own, one["terminated"][-1], self.discount, settings.gae_lambda)
                for one, own in zip(episodes, values, strict=True)
            ]
        )
        old_values = np.concatenate([own[:-1] for own in values])
        targets = advantages + old_values
        if settings.normalise_values:
            self.returns.update(targets[:, None])
        if settings.standardise_advantages:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        inputs = [tensor(self.policy_inputs(one)) for one in episodes]
        outputs, memories = network.through(inputs)
        actions = tensor(np.concatenate([one["action"] for one in episodes]))
        old = network.distribution(torch.cat(outputs))
        old = type(old)(*(part.detach().clone() for part in vars(old).values()))
        return Dataset(
            Sequences.covering(list(map(length, episodes)), settings.sequence_length if network.units else 1),
            torch.cat(inputs),
            torch.cat(memories),
            torch.cat([part[:-1] for part in value_inputs]),
            torch.cat([part[:-1] for part in value_memories]),
            actions,
            old,
            old.log_probability(actions),
            tensor(advantages),
            tensor((old_values - self.returns.mean) / self.returns.spread),
            tensor((targets - self.returns.mean) / self.returns.spread),
        )

    def distribution(self, data: Dataset, sequences: Sequences) -> Any:
        return self.actor.module.distribution(
            sequences.run(self.actor.module, data.policy_inputs, data.policy_memories)
        )

    def exploration_bonus(self, now: Any) -> Tensor:
        """What is added to the policy's gain, so that its distributions `now` go on trying other actions.

        Around a mean far outside the bounds, every draw is clipped to the same action. The advantages then
        give no gradient, so nothing else would bring it back.
        """
        bonus: Tensor = self.settings.entropy_weight * now.entropy().mean()
        if self.bounded is None or not self.settings.bound_weight:
            return bonus
        outside: Tensor = (now.means.abs() - 1).relu() * self.bounded
        return bonus - self.settings.bound_weight * outside.square().sum(-1).mean()

    def predicted_values(self, data: Dataset, sequences: Sequences) -> Tensor:
        return sequences.run(self.critic.module, data.value_inputs, data.value_memories)[:, 0]

    def fit_values(self, data: Dataset) -> None:
        if self.linear:
            features = _quadratic(data.value_inputs)
            gram = features.T @ features + _RIDGE * np.eye(features.shape[1])
            self.coefficients = np.linalg.solve(gram, features.T @ data.value_targets.numpy(force=True))
            return
        for _ in range(self.settings.epochs):
            for sequences in data.sequences.shuffled(self.learner.rng, self.settings.batch_size):
                errors = difference(
                    self.predicted_values(data, sequences), data.value_targets[sequences.rows]
                )
                self.log("value loss", self.critic.step(errors.square().mean()))

    def update_statistics(self, episodes: Sequence[Rows]) -> None:
        """After an update, so that its first probability ratio is 1."""
        rows = join(episodes)
        self.policy_inputs.update(rows)
        self.value_inputs.update(rows)


def _quadratic(inputs: Tensor) -> Array:
    seen = inputs.numpy(force=True).astype(np.float64)
    return np.column_stack([seen, seen**2, np.ones(len(seen))])
