"""Ephemeral value adjustments (Hansen et al., 2018): act on experience before the network has it."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch

from raycmax.common.arrays import Array, Ints
from raycmax.learner.policies.collection import Actor, EpisodeSpec
from raycmax.learner.policies.deep_q.dqn import Dqn, GreedyPolicy
from raycmax.learner.policies.recurrence import Sequences
from raycmax.learner.policies.reward_settings import EvaSettings
from raycmax.learner.policies.rows import Rows, read


def nearest(keys: Array, query: Array, wanted: int) -> Ints:
    """Of equally near ones, the last. With this many axes a KD-tree would be no quicker."""
    distances = np.einsum("nh,nh->n", keys, keys) - 2 * keys @ query
    close = np.flatnonzero(
        distances <= np.partition(distances, min(wanted, len(keys)) - 1)[min(wanted, len(keys)) - 1]
    )
    return close[np.lexsort((-close, distances[close]))[:wanted]]


@dataclass(frozen=True)
class EncodedReplay:
    """N stored steps, oldest first, as the current network sees them."""

    embeddings: Array
    values: Array
    """(N, A)"""
    next_values: Array
    """(N,) the best Q of each successor."""
    actions: Array
    rewards: Array
    discounts: Array
    """(N,), 0 where the step terminated."""
    lasts: Ints
    """(N,) the last row of each step's episode."""

    def plan(self, firsts: Ints, longest: int) -> tuple[Array, Array]:
        """Back up along the trajectories from `firsts`. Returns their embeddings, and rows of Q in which
        the actions that were not taken keep the network's values."""
        sequences = Sequences.spanning(firsts, self.lasts[firsts], longest)
        rows, onward = self.values[sequences.places], self.next_values[sequences.places[:, -1]]
        for step in reversed(range(rows.shape[1])):
            places = sequences.places[:, step]
            rows[np.arange(len(rows)), step, self.actions[places]] = (
                self.rewards[places] + self.discounts[places] * onward
            )
            onward = np.where(sequences.real[:, step], rows[:, step].max(axis=1), onward)
        return self.embeddings[sequences.rows], rows[sequences.real]


@dataclass(frozen=True)
class AdjustedPolicy(GreedyPolicy):
    replay: EncodedReplay
    settings: EvaSettings

    def actor(self, spec: EpisodeSpec) -> Actor:
        settings, past, mlp = self.settings, self.replay, self.network.mlp
        choose, steps, buffer = self.exploration.start(spec), count(), [past.embeddings[:0], past.values[:0]]

        def act(seen: Rows) -> dict[str, Any]:
            hidden = mlp.embed(torch.from_numpy(self.inputs(seen)))
            key, own = hidden.numpy()[0], mlp.head(hidden).numpy()[0]
            if next(steps) % settings.plan_every == 0:
                planned = past.plan(
                    nearest(past.embeddings, key, settings.trajectories), settings.trajectory_length
                )
                buffer[:] = [
                    np.vstack(pair)[-settings.value_buffer :] for pair in zip(buffer, planned, strict=True)
                ]

            def best() -> Any:
                recalled = buffer[1][nearest(buffer[0], key, settings.neighbours)].mean(axis=0)
                return (settings.network_share * own + (1 - settings.network_share) * recalled).argmax()

            return {"action": choose(best)}

        return act


class Eva(Dqn):
    """It is trained exactly as `Dqn` is."""

    name = "eva"
    settings: EvaSettings

    def policy(self) -> GreedyPolicy:
        """All embeddings are computed anew: none is stale, and no link leads to an overwritten step."""
        plain, replay, mlp = super().policy(), self.replay, self.network.module.mlp
        if self.settings.network_share == 1 or self.steps < max(1, self.settings.warm_up):
            return plain
        positions = replay.newest(len(replay))
        rows = read(replay, positions)
        with torch.no_grad():
            hidden = mlp.embed(self.tensor(self.inputs(rows)))
            seen = hidden, mlp.head(hidden), mlp(self.tensor(self.inputs(rows, "next_"))).amax(1)
        embeddings, values, next_values = (part.numpy(force=True) for part in seen)
        discounts, lasts = self.discount * ~rows["terminated"], replay.last(positions) - positions[0]
        past = EncodedReplay(
            embeddings, values, next_values, rows["action"], rows["reward"], discounts, lasts
        )
        return AdjustedPolicy(
            plain.spaces, plain.inputs, plain.network, plain.exploration, past, self.settings
        )
