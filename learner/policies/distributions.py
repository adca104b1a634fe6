"""Distributions over actions. They draw from a NumPy generator, so that one seed decides an episode."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch import Tensor

from raycmax.learner.policies.networks import chosen_values, difference

_HALF_LOG_TAU = 0.5 * math.log(math.tau)


@dataclass(frozen=True)
class Gaussian:
    """Independent on each axis: (B, A) each."""

    means: Tensor
    log_sigmas: Tensor

    def log_probability(self, actions: Tensor) -> Tensor:
        standard = difference(actions, self.means) * (-self.log_sigmas).exp()
        return (-0.5 * standard.square() - self.log_sigmas - _HALF_LOG_TAU).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_sigmas + (0.5 + _HALF_LOG_TAU)).sum(-1)

    def divergence(self, other: Self) -> Tensor:
        """KL(self ‖ other): (B,)."""
        spread = (2 * self.log_sigmas).exp() + (self.means - other.means).square()
        return (other.log_sigmas - self.log_sigmas + 0.5 * spread * (-2 * other.log_sigmas).exp() - 0.5).sum(
            -1
        )

    def act(self, rng: np.random.Generator, sampled: bool) -> dict[str, Any]:
        """For the only row. The action is not clipped."""
        mean, sigma = self.means.numpy()[0], np.exp(self.log_sigmas.numpy()[0])
        noise = rng.standard_normal(len(mean), np.float32) * sampled
        density = -0.5 * noise @ noise - np.log(sigma).sum() - len(mean) * _HALF_LOG_TAU
        return {"action": mean + sigma * noise, "log_probability": density, "mean": mean, "sigma": sigma}


@dataclass(frozen=True)
class Categorical:
    logs: Tensor
    """(B, A) log-probabilities."""

    def log_probability(self, actions: Tensor) -> Tensor:
        return chosen_values(self.logs, actions)

    def entropy(self) -> Tensor:
        return -(self.logs.exp() * self.logs).sum(-1)

    def divergence(self, other: Self) -> Tensor:
        return (self.logs.exp() * (self.logs - other.logs)).sum(-1)

    def act(self, rng: np.random.Generator, sampled: bool) -> dict[str, Any]:
        logs = self.logs.numpy()[0]
        action = (logs + rng.gumbel(size=len(logs)) if sampled else logs).argmax()
        return {"action": action, "log_probability": logs[action], "probabilities": np.exp(logs)}
