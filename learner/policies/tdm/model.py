"""A temporal difference model (Pong et al., 2018): how near a goal one gets in 1 + τ steps.

A *state* is the observation followed by what is achieved. B is the batch, S and G the sizes of a state and
a goal, and K is G, or 1 in the scalar form.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raycmax.common.arrays import Array
from raycmax.learner.policies.goal_settings import TdmSettings
from raycmax.learner.policies.rows import Rows
from raycmax.learner.policies.spaces import Spaces

_LIMIT = 5.0


def states_of(rows: Rows, when: str = "") -> Array:
    return np.concatenate([rows[when + "observation"], rows[when + "achieved"]], axis=1)


def merge(states: Tensor, goals: Tensor, taus: Tensor | int) -> Tensor:
    """(B, S), (B, G) and (B,) or one τ -> queries (B, S + G + 1)."""
    column = torch.as_tensor(taus, dtype=states.dtype, device=states.device).expand(len(states))
    return torch.cat([states, goals, column[:, None]], 1)


def split(queries: Tensor, goal_size: int) -> tuple[Tensor, Tensor, Tensor]:
    return queries[:, : -goal_size - 1], queries[:, -goal_size - 1 : -1], queries[:, -1]


def backup(distances: Tensor, ends: Tensor, onward: Tensor, cumulative: bool) -> Tensor:
    """The target (B, K), from the miss after this step, whether that was the last (B,), and Q at τ − 1."""
    assert distances.shape == onward.shape
    return torch.where(ends[:, None], -distances, onward - distances if cumulative else onward)


def is_structured(settings: TdmSettings) -> bool:
    return settings.structured and settings.form != "cumulative"


@dataclass(frozen=True)
class Scales:
    mean: Tensor
    spread: Tensor
    """(S + G,) of the state and the goal, as the networks get them."""
    state_spread: Tensor
    """(S,) the unit of the predicted change."""
    reward_scale: float
    weights: Tensor
    """(G,)"""


@dataclass(frozen=True)
class TdmModel:
    """Everything is differentiable in the queries and in continuous actions."""

    spaces: Spaces
    settings: TdmSettings
    scales: Scales
    critic: Any
    actor: Any
    """None for discrete actions, for which the critic has an output each."""

    def features(self, queries: Tensor) -> Tensor:
        states, goals, taus = split(queries, self.spaces.goals)
        goals = goals - self.achieved(states) if self.settings.relative_goals else goals
        standard = ((torch.cat([states, goals], 1) - self.scales.mean) / self.scales.spread).clamp(
            -_LIMIT, _LIMIT
        )
        horizon = [taus / max(1, self.settings.max_tau) * 2 - 1, (taus == 0).to(taus.dtype)]
        return torch.cat([standard, torch.stack(horizon, 1)], 1)

    def achieved(self, states: Tensor) -> Tensor:
        return states[..., -self.spaces.goals :]

    def distances(self, achieved: Tensor, goals: Tensor) -> Tensor:
        """(..., G) each -> (..., K)."""
        misses = (self.scales.reward_scale * self.scales.weights) * (achieved - goals).abs()
        return misses.sum(-1, keepdim=True) if self.settings.form == "scalar" else misses

    def outputs(self, queries: Tensor, actions: Tensor | None) -> Tensor:
        """The critic's (B, 1, ·), or without `actions` those of every discrete action, (B, A, ·)."""
        features = self.features(queries)
        if self.actor is not None:
            assert actions is not None
            return torch.unsqueeze(self.critic(torch.cat([features, actions], 1)), 1)
        outputs: Tensor = self.critic(features).unflatten(1, (self.spaces.actions, -1))
        return outputs if actions is None else outputs[torch.arange(len(actions)), actions][:, None]

    def predicted(self, queries: Tensor, outputs: Tensor) -> Tensor:
        """(B, N, S): where the structured critic expects to be. At τ = 0 that is the next state."""
        return split(queries, self.spaces.goals)[0][:, None] + outputs * self.scales.state_spread

    def values_of(self, queries: Tensor, outputs: Tensor) -> Tensor:
        """(B, N, K)"""
        if not is_structured(self.settings):
            return outputs
        goals = split(queries, self.spaces.goals)[1][:, None]
        return -self.distances(self.achieved(self.predicted(queries, outputs)), goals)

    def values(self, queries: Tensor, actions: Tensor) -> Tensor:
        """Q (B, K)."""
        return self.values_of(queries, self.outputs(queries, actions))[:, 0]

    def best(self, queries: Tensor) -> Tensor:
        """The policy. One discrete action serves all axes: that of the best sum."""
        if self.actor is not None:
            return torch.tanh(self.actor(self.features(queries)))
        return self.values_of(queries, self.outputs(queries, None)).sum(2).argmax(1)

    def best_values(self, queries: Tensor) -> Tensor:
        """V (B, K)."""
        if self.actor is not None:
            return self.values(queries, self.best(queries))
        values = self.values_of(queries, self.outputs(queries, None))
        return values[torch.arange(len(values)), values.sum(2).argmax(1)]

    def misses(self, queries: Tensor) -> Tensor:
        """(B,) the predicted weighted Manhattan distance from the goal, in the goal's units."""
        return self.best_values(queries).abs().sum(1) / self.scales.reward_scale

    def feasibility(self, states: Tensor, actions: Tensor, reached: Tensor, tau: int) -> Tensor:
        """The implicit model F (B,): near 0 if `reached` (B, G) can follow, and otherwise below."""
        queries = merge(states, reached, tau)
        values = self.values(queries, actions)
        if self.settings.implicit_model == "q-minus-v":
            values = values - self.best_values(queries)
        return values.sum(1) / self.scales.reward_scale
