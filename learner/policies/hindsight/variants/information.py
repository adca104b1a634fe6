"""A reward for making the surroundings depend on the agent (Zhao et al., 2021)."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from raycmax.common.arrays import Array, Ints
from raycmax.learner.policies.collection import EpisodeSpec
from raycmax.learner.policies.hindsight.base import RelabellingLearner
from raycmax.learner.policies.hindsight.variants.priorities import ScoredEpisodes, chances_of
from raycmax.learner.policies.hindsight.variants.variant import Variant
from raycmax.learner.policies.networks import Mlp, chosen_values
from raycmax.learner.policies.rows import Rows
from raycmax.learner.policies.spaces import require_entries

_UNITS = 128
_EPISODES, _STEPS = 8, 32
"""In one update of the estimator."""
_LARGEST_PRIORITY = 2e-4


def information(together: Tensor, shuffled: Tensor) -> Tensor:
    """Donsker and Varadhan's bound over the last axis, from the scores of real and of shuffled pairs."""
    return together.mean(-1) - shuffled.logsumexp(-1) + math.log(shuffled.shape[-1])


class Information(Variant):
    saved = ("episodes",)

    def __init__(self, learner: RelabellingLearner) -> None:
        super().__init__(learner)
        settings = self.settings
        self.agent, self.surroundings = list(settings.agent_features), list(settings.surroundings_features)
        for name, features in (("agent_features", self.agent), ("surroundings_features", self.surroundings)):
            require_entries(name, features, learner.spaces.observations, "observation")
        self.estimator = learner.add_network(
            "information", lambda: Mlp((len(self.agent + self.surroundings), _UNITS, 1))
        )
        if settings.information_skills:
            self.classifier = learner.add_network(
                "skills", lambda: Mlp((len(self.surroundings), _UNITS, settings.information_skills))
            )
            learner.inputs.size += settings.information_skills
        self.cleared()

    def cleared(self) -> None:
        self.episodes = ScoredEpisodes()

    def order(self, order: EpisodeSpec, index: int) -> EpisodeSpec:
        if not (skills := self.settings.information_skills):
            return order
        code = np.eye(skills, dtype=np.float32)[
            self.rng.integers(skills) if order.explore else index % skills
        ]
        return replace(order, context=np.append(order.context, code))

    def estimate(self, windows: Array) -> Tensor:
        """(B, T, observation) -> (B,). Each step's surroundings are paired with the step before, so that
        a window of two is really swapped."""
        agent, surroundings = (
            self.learner.tensor(windows[..., part]) for part in (self.agent, self.surroundings)
        )
        pairs = [torch.cat([agent, seen], -1) for seen in (surroundings, surroundings.roll(1, 1))]
        return information(*self.estimator(torch.stack(pairs))[..., 0].tanh())

    def _of_steps(self, rows: Rows) -> Array:
        with torch.no_grad():
            return self.estimate(np.stack([rows["observation"], rows["next_observation"]], 1)).numpy(
                force=True
            )

    def _recognition(self, rows: Rows) -> Tensor:
        """(B,) log q(skill | surroundings)."""
        logs = self.classifier(
            self.learner.tensor(rows["next_observation"][:, self.surroundings])
        ).log_softmax(1)
        return chosen_values(
            logs, self.learner.tensor(rows["context"][:, -self.settings.information_skills :].argmax(1))
        )

    def stored(self, episode: Rows, positions: Ints) -> None:
        scored = self.settings.priority == "information"
        self.episodes.add(
            positions, self._of_steps(episode).clip(0, _LARGEST_PRIORITY).sum() if scored else 0
        )

    def draw(self, count: int) -> Rows | None:
        if self.settings.priority != "information":
            return None
        self.episodes.held(self.learner.replay)
        chances = chances_of(self.episodes.scores, 1.0, True, self.settings.priority_floor)
        return {"position": self.episodes.draw(self.learner.replay, self.rng, count, chances)}

    def rewards(self, rows: Rows) -> Array:
        settings, steps = self.settings, self.learner.steps
        total = rows["reward"] * (settings.task_weight if steps >= settings.pretraining_steps else 0)
        if settings.information_steps is None or steps < settings.information_steps:
            control = (settings.information_scale * self._of_steps(rows)).clip(0, 1) - 1
            self.learner.log("information reward", control.mean())
            total = total + settings.information_weight * control
        if settings.information_skills:
            total = total + (settings.skill_weight * self._recognition(rows).numpy(force=True)).clip(-1, 0)
        return np.asarray(total, np.float32)

    def fitted(self, rows: Rows, errors: Array) -> None:
        learner, episodes = self.learner, self.episodes
        if self.settings.information_skills:
            learner.log("skill loss", self.classifier.step(-self._recognition(rows).mean()))
        if 0 < self.settings.pretraining_steps <= learner.steps:
            return
        first, last = episodes.spans[self.rng.integers(-episodes.held(learner.replay), 0, _EPISODES)].T
        # Steps in random order, so the pairing with the one before is a shuffle within the episode.
        positions = self.rng.integers(first.clip(learner.replay.oldest), last + 1, (_STEPS, _EPISODES)).T
        loss = -self.estimate(learner.replay.read("next_observation", positions)).mean()
        learner.log("information", -self.estimator.step(loss))
