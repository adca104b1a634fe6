"""What the learners with a replay share: their pace of updates, and their exploration."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.policies.collection import EpisodeSpec
from raycmax.learner.policies.learner import Learner
from raycmax.learner.policies.rows import Rows, length
from raycmax.learner.policies.settings import ReplaySettings
from raycmax.learner.policies.spaces import Spaces


@dataclass(frozen=True)
class Exploration:
    spaces: Spaces
    random_actions: float
    noise: float
    noise_decay: float

    def start(self, spec: EpisodeSpec) -> Callable[[Callable[[], Any]], Any]:
        """A function that takes the way to the best action, and gives the action to take."""
        rng, drift = spec.generator(), np.zeros(self.spaces.actions, np.float32)

        def choose(best: Callable[[], Any]) -> Any:
            if not spec.explore:
                return best()
            if rng.random() < self.random_actions:
                return self.spaces.random_action(rng)
            if self.spaces.discrete:
                return best()
            drift[:] = (1 - self.noise_decay) * drift + self.noise * rng.standard_normal(len(drift))
            return np.clip(best() + drift, -1, 1)

        return choose


class ReplayLearner(Learner):
    saved = (*Learner.saved, "replay", "owed")
    settings: ReplaySettings

    def build(self) -> None:
        self.replay = EpisodeStore(self.settings.max_transitions)
        self.owed = 0.0
        """Updates that are due."""

    def exploration(self) -> Exploration:
        settings = self.settings
        chance = 1.0 if self.steps < settings.warm_up else settings.random_actions
        return Exploration(self.spaces, chance, settings.noise, settings.noise_decay)

    def learn(self, specs: Sequence[EpisodeSpec], episodes: Sequence[Rows]) -> None:
        settings = self.settings
        self.store(episodes)
        self.owed += (
            settings.updates_per_step
            * np.clip(self.steps - settings.warm_up, 0, sum(map(length, episodes))).item()
        )
        while self.owed >= 1 - 1e-9 and len(self.replay):
            self.update()
            self.owed, self.updates = self.owed - 1, self.updates + 1
            if self.updates % settings.target_every == 0:
                for network in self.networks.values():
                    network.move_target(settings.polyak)

    @abstractmethod
    def store(self, episodes: Sequence[Rows]) -> None: ...

    @abstractmethod
    def update(self) -> None:
        """One step of each network."""
