"""Deep Q-learning on one-step, n-step or recurrent batches."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raycmax.common.arrays import Ints
from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.policies.collection import Actor, EpisodeSpec, Policy
from raycmax.learner.policies.inputs import Inputs
from raycmax.learner.policies.networks import chosen_values, huber, onward_values
from raycmax.learner.policies.recurrence import Body, Sequences
from raycmax.learner.policies.replaying import Exploration, ReplayLearner
from raycmax.learner.policies.reward_settings import DqnSettings
from raycmax.learner.policies.rows import Rows, read, write
from raycmax.learner.policies.spaces import Spaces


def windows(store: EpisodeStore, positions: Ints, steps: int, discount: float) -> Rows:
    """Up to `steps` steps from each position as one, with its `discount`. None spans two episodes.

    `next_action` is −1 where the episode has ended.
    """
    lasts = store.last(positions)
    sequences = Sequences.spanning(positions, lasts, steps)
    ends, powers = sequences.places[:, -1], discount ** np.arange(sequences.places.shape[1])
    return read(store, positions) | {
        **{name: store.read(name, ends) for name in ("next_observation", "terminated")},
        "reward": (store.read("reward", sequences.places) * sequences.real) @ powers,
        "discount": discount ** sequences.real.sum(axis=1),
        "next_action": np.where(ends < lasts, store.read("action", np.minimum(ends + 1, lasts)), -1),
    }


@dataclass(frozen=True)
class GreedyPolicy(Policy):
    spaces: Spaces
    inputs: Inputs
    network: Body
    exploration: Exploration

    def actor(self, spec: EpisodeSpec) -> Actor:
        choose, memory = self.exploration.start(spec), self.network.blank(1)

        def act(seen: Rows) -> dict[str, Any]:
            nonlocal memory
            before = memory
            values, memory = self.network.forward(torch.from_numpy(self.inputs(seen)), memory)
            remembered = {"memory": before.numpy()[0], "next_memory": memory.numpy()[0]}
            return {"action": choose(values.numpy().argmax)} | (remembered if self.network.units else {})

        return act


class Dqn(ReplayLearner):
    name = "dqn"
    saved = (*ReplayLearner.saved, "inputs")
    settings: DqnSettings

    def check(self, spaces: Spaces) -> None:
        spaces.require_actions(self.name, True, "ppo or trpo")

    def build(self) -> None:
        super().build()
        self.inputs = Inputs(self.spaces, self.settings.normalise)
        widths = (self.inputs.size, *self.settings.hidden_layers, self.spaces.actions)
        self.network = self.add_network("q", lambda: Body(widths, self.settings.recurrent_units))

    def exploration(self) -> Exploration:
        settings = self.settings
        left = 1 - (self.steps - settings.warm_up + 1) / (settings.exploration_steps + 1)
        usual = super().exploration()
        return replace(usual, random_actions=max(usual.random_actions, min(1.0, left)))

    def policy(self) -> GreedyPolicy:
        return GreedyPolicy(
            self.spaces, copy.deepcopy(self.inputs), self.network.frozen(), self.exploration()
        )

    def store(self, episodes: Sequence[Rows]) -> None:
        for episode in episodes:
            write(self.replay, episode)
            self.inputs.update(episode)

    def sample(self) -> tuple[Rows, Sequences]:
        """The rows, and how they follow one another."""
        settings, replay = self.settings, self.replay
        longest = settings.sequence_length if settings.recurrent_units else 1
        positions = replay.sample(self.rng, -(-settings.batch_size // longest))
        stored = Sequences.spanning(positions, replay.last(positions), longest)
        rows = windows(replay, stored.rows, settings.n_step, self.discount)
        return rows, Sequences.covering(stored.real.sum(axis=1).tolist(), longest)

    def _seen(self, rows: Rows, when: str) -> tuple[Tensor, Tensor]:
        """The inputs and the memories."""
        inputs = self.tensor(self.inputs(rows, when))
        return inputs, self.tensor(rows[when + "memory"]) if self.settings.recurrent_units else inputs

    def q(self, body: Body, rows: Rows, sequences: Sequences, when: str) -> Tensor:
        return sequences.run(body, *self._seen(rows, when))

    def targets(self, rows: Rows, sequences: Sequences) -> Tensor:
        seen = self._seen(rows, "next_")
        with torch.no_grad():
            after = sequences.run(self.network.target, *seen)
            online = sequences.run(self.network.module, *seen) if self.settings.double_q else None
            onward = onward_values(after, online)
        if self.settings.sarsa:
            followed = self.tensor(rows["next_action"])
            onward = torch.where(followed >= 0, chosen_values(after, followed.clamp(min=0)), onward)
        return self.tensor(rows["reward"]) + self.tensor(rows["discount"] * ~rows["terminated"]) * onward

    def update(self) -> None:
        rows, sequences = self.sample()
        taken = chosen_values(self.q(self.network.module, rows, sequences, ""), self.tensor(rows["action"]))
        self.log("Q loss", self.network.step(huber(taken, self.targets(rows, sequences))))
