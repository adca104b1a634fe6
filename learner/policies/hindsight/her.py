"""Hindsight replay (Andrychowicz et al., 2017), apart from the networks that learn from it."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from raycmax.common.arrays import Array
from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.policies.collection import Actor, EpisodeSpec, Policy
from raycmax.learner.policies.goal_settings import HerSettings
from raycmax.learner.policies.hindsight.base import RelabellingLearner
from raycmax.learner.policies.hindsight.relabelling import GoalInputs, relabelled
from raycmax.learner.policies.hindsight.variants.blocks import Blocks
from raycmax.learner.policies.hindsight.variants.curious import Curious
from raycmax.learner.policies.hindsight.variants.demonstrations import Demonstrations
from raycmax.learner.policies.hindsight.variants.information import Information
from raycmax.learner.policies.hindsight.variants.invariances import GoalCopies, Reflections
from raycmax.learner.policies.hindsight.variants.priorities import EnergyPriority, ErrorPriority
from raycmax.learner.policies.hindsight.variants.variant import Variant
from raycmax.learner.policies.networks import Builder, Mlp, TrainableNetwork, difference
from raycmax.learner.policies.replaying import Exploration
from raycmax.learner.policies.rows import Rows, write
from raycmax.learner.policies.spaces import Spaces


def variants_of(settings: HerSettings) -> Iterator[type[Variant]]:
    wanted: dict[type[Variant], Any] = {
        Blocks: settings.entries_per_block,
        Curious: settings.modules,
        Reflections: settings.reflections,
        EnergyPriority: settings.priority == "energy",
        ErrorPriority: settings.priority == "td-error",
        Demonstrations: settings.demonstrations,
        GoalCopies: settings.goal_copies,
        Information: settings.agent_features,
    }
    return (variant for variant, chosen in wanted.items() if chosen)


@dataclass(frozen=True)
class GoalPolicy(Policy):
    """`network` gives each discrete action's Q, or a continuous action before its tanh."""

    spaces: Spaces
    inputs: GoalInputs
    network: Any
    exploration: Exploration

    def actor(self, spec: EpisodeSpec) -> Actor:
        choose, context = self.exploration.start(spec), {"context": spec.context[None]}

        def best(seen: Rows) -> Any:
            outputs = self.network.forward(torch.from_numpy(self.inputs(seen | context))).numpy()[0]
            return outputs.argmax() if self.spaces.discrete else np.tanh(outputs)

        return lambda seen: {"action": choose(lambda: best(seen))}


class HindsightLearner(RelabellingLearner):
    saved = (*RelabellingLearner.saved, "task", "inputs", "variants", "reward_range")
    plugin_kind = Variant

    def build(self) -> None:
        super().build()
        settings = self.settings
        self.reward_range = [0.0, 0.0]
        self.variants = {
            variant.__name__: variant(self) for variant in (*variants_of(settings), *self.plugins)
        }
        self.builder: Builder = lambda inputs, outputs: Mlp((inputs, *settings.hidden_layers, outputs))
        for variant in self.variants.values():
            self.builder = variant.builder(self.builder)
        self.acting = self.make_networks(self.inputs.size)

    @abstractmethod
    def make_networks(self, inputs: int) -> TrainableNetwork:
        """Returns the one that acts."""

    @abstractmethod
    def fit(self, rows: Rows) -> Array:
        """One update on a batch. Returns its TD errors (B,)."""

    def begin(self) -> None:
        for variant in self.variants.values():
            variant.begin()

    def order(self, spec: EpisodeSpec, index: int) -> EpisodeSpec:
        for variant in self.variants.values():
            spec = variant.order(spec, index)
        return spec

    def policy(self) -> Policy:
        return GoalPolicy(self.spaces, copy.deepcopy(self.inputs), self.acting.frozen(), self.exploration())

    def succeeded(self, spec: EpisodeSpec, episode: Rows) -> bool | None:
        verdicts = (variant.succeeded(spec, episode) for variant in self.variants.values())
        return next((verdict for verdict in verdicts if verdict is not None), self.task.succeeded(episode))

    def learn(self, specs: Sequence[EpisodeSpec], episodes: Sequence[Rows]) -> None:
        episodes = [self.task.with_falls(episode) for episode in episodes]
        for spec, episode in zip(specs, episodes, strict=True):
            for variant in self.variants.values():
                variant.collected(spec, episode)
        super().learn(specs, episodes)

    def store(self, episodes: Sequence[Rows], statistics: bool = True, clear: bool = False) -> None:
        if clear:
            self.replay = EpisodeStore(self.settings.max_transitions)
            for variant in self.variants.values():
                variant.cleared()
        before = self.replay.total
        for real in episodes:
            for episode in (real, *(image for each in self.variants.values() for image in each.images(real))):
                positions = write(self.replay, episode)
                for variant in self.variants.values():
                    variant.stored(episode, positions)
        if statistics and episodes:
            self.add_statistics(self.replay, self.replay.total - before)

    def sample(self) -> Rows:
        count, variants = self.settings.batch_size, self.variants.values()
        drawn = next(filter(None, (variant.draw(count) for variant in variants)), None)
        drawn = drawn or {"position": self.replay.sample(self.rng, count)}
        rows = relabelled(self.replay, drawn["position"], self.settings, self.rng)
        rows |= {"weight": np.ones(count, np.float32)} | drawn
        for variant in variants:
            rows = variant.batch(rows)
        rows["reward"] = self.task.rewards(rows["next_achieved"], rows["goal"], rows)
        rows["terminated"] = self.task.ends(rows)
        for variant in variants:
            rows["reward"] = variant.rewards(rows)
        return rows

    def update(self) -> None:
        rows = self.sample()
        errors = self.fit(rows)
        for variant in self.variants.values():
            variant.fitted(rows, errors)
        for name, chosen in (("own", ~rows["relabelled"]), ("new", rows["relabelled"])):
            if chosen.any():
                self.log(f"TD error, {name} goals", np.abs(errors[chosen]).mean())

    def targets(self, rows: Rows, onward: torch.Tensor) -> torch.Tensor:
        """(B,), clipped to the returns that the rewards seen so far allow."""
        rewards, (low, high) = rows["reward"], self.reward_range
        low, high = self.reward_range = [min(low, float(rewards.min())), max(high, float(rewards.max()))]
        targets = self.tensor(rewards) + self.discount * self.tensor(~rows["terminated"]) * onward
        steps = 1 / (1 - self.discount) if self.discount < 1 else self.task.horizon
        return targets.clamp(low * steps, high * steps)

    def critic_loss(
        self, rows: Rows, values: torch.Tensor, targets: torch.Tensor
    ) -> tuple[torch.Tensor, Array]:
        """The loss, and the TD errors (B,)."""
        errors = difference(values, targets)
        return (self.tensor(rows["weight"]) * errors.square()).mean(), errors.numpy(force=True)

    def reported(self, success_rate: float) -> None:
        for variant in self.variants.values():
            variant.reported(success_rate)

    def suits(self, spaces: Spaces) -> bool:
        """With blocks, an observation may have room for any number of them."""
        free = {"observations": 0} if self.settings.entries_per_block else {}
        return spaces.sizes | free == self.spaces.sizes | free

    def files_to_come(self) -> list[Path]:
        return [self.settings.priority_dump] if self.settings.priority_dump else []

    def files(self) -> dict[Any, dict[str, Array]]:
        return {path: arrays for each in self.variants.values() for path, arrays in each.files().items()}
