"""Rewards that make skills differ. In an episode, `context` is its skill, one-hot."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch

from raycmax.common.arrays import Array
from raycmax.common.saving import Saved
from raycmax.learner.normaliser import Normaliser
from raycmax.learner.policies.learner import Learner
from raycmax.learner.policies.networks import chosen_values
from raycmax.learner.policies.recurrence import Body, Sequences
from raycmax.learner.policies.reward_settings import Snn4hrlSettings
from raycmax.learner.policies.rows import Rows, join, length

_REGRESSOR_LAYERS, _REGRESSOR_EPOCHS = (32, 32), 3


class Bonus(Saved, ABC):
    """Adds `weight` × `rewards` to the environment's. Neither method may change the episodes."""

    weight = 1.0

    def __init__(self, learner: Learner) -> None:
        self.learner, self.settings = learner, cast(Snn4hrlSettings, learner.settings)

    def fit(self, episodes: Sequence[Rows]) -> None:
        """Sees each batch before any bonus is added."""

    @abstractmethod
    def rewards(self, episodes: Sequence[Rows]) -> Array:
        """(N,) for all their steps, in order."""


class Visitation(Bonus):
    """Counts each skill's visits to each cell, within the batch."""

    def rewards(self, episodes: Sequence[Rows]) -> Array:
        settings, features = self.settings, list(self.settings.position_features)
        rows = join(episodes)
        places, skills = rows["next_observation"][:, features], rows["context"].argmax(axis=1)
        cells = np.unique(np.floor(places * settings.cells_per_unit), axis=0, return_inverse=True)[1].ravel()
        pairs = cells * settings.skills + skills
        own, everyone = np.bincount(pairs)[pairs], np.bincount(cells)[cells]
        starts = np.repeat(
            [one["observation"][0, features] for one in episodes], list(map(length, episodes)), axis=0
        )
        return np.asarray(
            settings.visitation_weight * np.log(own / everyone)
            + settings.novelty_weight / np.sqrt(everyone)
            + settings.distance_weight * np.linalg.norm(places - starts, axis=1)
        )


class LatentRegressor(Bonus):
    """log q(skill | what is seen and done). Its mean plus log K is at most their mutual information."""

    saved = ("normaliser",)

    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        settings, self.weight = self.settings, self.settings.regressor_weight
        self.features = list(settings.regressor_features or range(learner.spaces.observations))
        size = len(self.features) + len(settings.regressor_actions)
        self.normaliser = Normaliser(size)
        self.network = learner.add_network(
            "regressor", lambda: Body((size, *_REGRESSOR_LAYERS, settings.skills), settings.regressor_units)
        )

    def _raw(self, rows: Rows) -> Array:
        actions = rows["action"].reshape(length(rows), -1)[:, list(self.settings.regressor_actions)]
        return np.hstack([rows["next_observation"][:, self.features], actions])

    def _inputs(self, episodes: Sequence[Rows]) -> list[torch.Tensor]:
        return [self.learner.tensor(self.normaliser(self._raw(one))) for one in episodes]

    def fit(self, episodes: Sequence[Rows]) -> None:
        learner, settings, body, rows = self.learner, self.settings, self.network.module, join(episodes)
        self.normaliser.update(self._raw(rows))
        skills = learner.tensor(rows["context"].argmax(axis=1))
        everything = Sequences.covering(
            list(map(length, episodes)), settings.sequence_length if body.units else 1
        )
        for _ in range(_REGRESSOR_EPOCHS):
            noisy = [
                part + learner.tensor(learner.rng.normal(0, settings.regressor_noise, part.shape))
                for part in self._inputs(episodes)
            ]
            inputs, memories = torch.cat(noisy), torch.cat(body.through(noisy)[1])
            for sequences in everything.shuffled(learner.rng, settings.batch_size):
                logits = sequences.run(body, inputs, memories)
                self.network.step(torch.nn.functional.cross_entropy(logits, skills[sequences.rows]))

    def rewards(self, episodes: Sequence[Rows]) -> Array:
        logs = torch.cat(self.network.module.through(self._inputs(episodes))[0]).log_softmax(1)
        own = chosen_values(logs, self.learner.tensor(join(episodes)["context"].argmax(axis=1))).numpy(
            force=True
        )
        self.learner.log("information bound", own.mean() + np.log(self.settings.skills))
        return own
