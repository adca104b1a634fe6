"""CURIOUS (Colas et al., 2019): one policy for several kinds of goal, practising where it improves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from raycmax.common.arrays import Array, Floats, Ints
from raycmax.common.errors import InputError
from raycmax.learner.policies.collection import EpisodeSpec
from raycmax.learner.policies.hindsight.base import RelabellingLearner
from raycmax.learner.policies.hindsight.variants.priorities import ScoredEpisodes
from raycmax.learner.policies.hindsight.variants.variant import Variant
from raycmax.learner.policies.networks import Builder
from raycmax.learner.policies.rows import Rows, take

_LEAST_CHANGE = 1e-3


def progress_of(successes: Sequence[bool], window: int) -> float:
    """A loss of competence counts too, so that what is being forgotten is practised."""
    width = min(window, len(successes) // 2)
    return abs(sum(successes[-width:]) - sum(successes[-2 * width : -width])) / (2 * width) if width else 0.0


def shares_of(progress: Floats, epsilon: float) -> Floats:
    if not progress.any():
        return np.full(len(progress), 1 / len(progress))
    return np.asarray(epsilon / len(progress) + (1 - epsilon) * progress / progress.sum())


class Experts(nn.Module):
    """A network for each module, whose one-hot code starts at the input `start`."""

    def __init__(self, networks: Sequence[nn.Module], start: int, outputs: int) -> None:
        super().__init__()
        self.networks, self.start, self.outputs = nn.ModuleList(networks), start, outputs

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = inputs.new_zeros(len(inputs), self.outputs)
        for index, network in enumerate(self.networks):
            rows = torch.nonzero(inputs[:, self.start + index])[:, 0]
            outputs = outputs.index_copy(0, rows, network(inputs[rows]))
        return outputs


class Curious(Variant):
    saved = ("buffers", "records")

    def __init__(self, learner: RelabellingLearner) -> None:
        super().__init__(learner)
        sizes, inputs = self.settings.modules, learner.inputs
        if sum(sizes) != learner.spaces.goals:
            raise InputError(
                f"setting modules = {sizes}: they must add up to the goal's {learner.spaces.goals} entries"
            )
        self.count, self.flat = len(sizes), self.settings.curriculum == "flat"
        self.codes = np.eye(self.count, dtype=np.float32)
        self.masks = self.codes.repeat(sizes, axis=1)
        self.records: list[list[bool]] = [[] for _ in sizes]
        self.start, inputs.size = inputs.size, inputs.size + self.count * (not self.flat)
        inputs.goal_masks = None if self.flat else self.masks
        self.cleared()

    def cleared(self) -> None:
        """Buffer 0 is for episodes that changed nothing, and buffer j + 1 for those that changed module j."""
        self.buffers = {str(index): ScoredEpisodes() for index in range(self.count + 1)}

    def builder(self, build: Builder) -> Builder:
        if self.settings.curriculum != "experts":
            return build
        return lambda inputs, outputs: Experts(
            [build(inputs, outputs) for _ in self.codes], self.start, outputs
        )

    def shares(self) -> Floats:
        progress = [progress_of(record, self.settings.competence_window) for record in self.records]
        return shares_of(
            np.array(progress) * (self.settings.curriculum != "random"), self.settings.module_epsilon
        )

    def order(self, order: EpisodeSpec, index: int) -> EpisodeSpec:
        if self.flat:
            return order
        if not order.explore:
            return replace(order, context=self.codes[index % self.count])
        measuring = self.rng.random() < self.settings.competence_share
        module = self.rng.choice(self.count, p=None if measuring else self.shares())
        return replace(order, explore=not measuring, context=self.codes[module])

    def succeeded(self, order: EpisodeSpec, episode: Rows) -> bool:
        """At one module. The flat baseline is judged on one that the episode's seed picks."""
        mask = self.masks[order.seed % self.count if self.flat else order.context[: self.count].argmax()]
        return bool(self.learner.task.reached(_within(take(episode, slice(-1, None)), mask))[0])

    def collected(self, order: EpisodeSpec, episode: Rows) -> None:
        if not (self.flat or order.explore):
            record = self.records[order.context[: self.count].argmax()]
            record[:] = [*record[-2 * self.settings.competence_window :], self.succeeded(order, episode)]
            for module, share in enumerate(self.shares()):
                self.learner.log(f"share of module {module}", share)

    def stored(self, episode: Rows, positions: Ints) -> None:
        changes = np.linalg.norm(self.masks * (episode["next_achieved"][-1] - episode["achieved"][0]), axis=1)
        for index in (np.flatnonzero(changes > _LEAST_CHANGE) + 1).tolist() or [0]:
            self.buffers[str(index)].add(positions, 1.0)

    def draw(self, count: int) -> Rows | None:
        if self.flat:
            return None
        replay, buffers, shares = self.learner.replay, list(self.buffers.values()), self.shares()
        held = np.array([buffer.held(replay) > 0 for buffer in buffers])
        shares = np.append(shares[~held[1:]].sum(), shares) * held  # buffer 0 stands in for the empty ones
        shares = shares if shares.any() else held * 1.0
        counts = np.diff(np.rint(count * shares.cumsum() / shares.sum()), prepend=0).astype(int)
        positions = [
            buffer.draw(replay, self.rng, n, None) for buffer, n in zip(buffers, counts, strict=True) if n
        ]
        return {"position": np.concatenate(positions), "module": np.arange(-1, self.count).repeat(counts)}

    def batch(self, rows: Rows) -> Rows:
        if self.flat:
            return rows
        moved = rows["relabelled"] & (rows["module"] >= 0)
        rows["context"][moved, : self.count] = self.codes[rows["module"][moved]]
        return _within(rows, rows["context"][:, : self.count] @ self.masks)


def _within(rows: Rows, masks: Array) -> Rows:
    """Outside the masks the goal counts as met, so the environment's reward looks at the module alone."""
    return rows | {"goal": np.where(masks, rows["goal"], rows["next_achieved"])}
