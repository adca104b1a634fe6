"""One network for scenes with any number of blocks. An observation is [count, robot, blocks, padding]."""

import numpy as np
import torch
from torch import Tensor, nn

from raycmax.common.arrays import Array, Bools
from raycmax.common.errors import InputError
from raycmax.common.saving import Saved
from raycmax.learner.normaliser import Normaliser
from raycmax.learner.policies.hindsight.base import RelabellingLearner
from raycmax.learner.policies.hindsight.variants.variant import Variant
from raycmax.learner.policies.networks import Builder, Mlp

_EMBEDDING = 32
_SHARPNESS = 10.0
"""Of the softmax. Cosines lie between −1 and 1, which alone could never single out one block."""


class BlockNormaliser(Saved):
    """The count stays as it is, all real blocks share their statistics, and padding becomes 0."""

    saved = ("robot", "blocks")

    def __init__(self, robot_entries: int, entries_per_block: int) -> None:
        self.robot, self.blocks = Normaliser(robot_entries), Normaliser(entries_per_block)

    @property
    def count(self) -> int:
        return self.robot.count

    def _split(self, batch: Array) -> tuple[Array, Array, Bools]:
        start = 1 + len(self.robot.mean)
        blocks = batch[:, start:].reshape(len(batch), -1, len(self.blocks.mean))
        return batch[:, 1:start], blocks, np.arange(blocks.shape[1]) < batch[:, :1]

    def update(self, batch: Array) -> None:
        robot, blocks, real = self._split(batch)
        self.robot.update(robot)
        self.blocks.update(blocks[real])

    def __call__(self, batch: Array) -> Array:
        robot, blocks, real = self._split(batch)
        blocks = (self.blocks(blocks) * real[..., None]).reshape(len(batch), -1)
        return np.concatenate([batch[:, :1], self.robot(robot), blocks], axis=1)


class BlockNetwork(nn.Module):
    """Pools the blocks by attention. The last `rest` inputs, such as the goal, go straight to `head`."""

    def __init__(self, robot_entries: int, entries_per_block: int, rest: int, head: nn.Module) -> None:
        super().__init__()
        self.start, self.entries_per_block, self.rest, self.head = (
            1 + robot_entries,
            entries_per_block,
            rest,
            head,
        )
        self.encoder, self.query = (
            Mlp((entries_per_block, _EMBEDDING, _EMBEDDING)),
            nn.Linear(_EMBEDDING, _EMBEDDING),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        blocks = torch.unflatten(inputs[:, self.start : -self.rest], 1, (-1, self.entries_per_block))
        real = torch.arange(blocks.shape[1], device=inputs.device) < inputs[:, :1]
        encoded = self.encoder(blocks) * real[..., None]
        query = nn.functional.normalize(self.query(encoded.sum(1)), dim=1)
        cosines = (nn.functional.normalize(encoded, dim=2) * query[:, None]).sum(2)
        attention = (_SHARPNESS * cosines).masked_fill(~real, -1e4).softmax(1)
        pooled = (attention[..., None] * encoded).sum(1)
        return self.head(torch.cat([inputs[:, 1 : self.start], pooled, inputs[:, -self.rest :]], 1))  # type: ignore[no-any-return]


class Blocks(Variant):
    def __init__(self, learner: RelabellingLearner) -> None:
        super().__init__(learner)
        self.sizes = robot, block = self.settings.robot_entries, self.settings.entries_per_block
        left = learner.spaces.observations - 1 - robot
        if left < block or left % block:
            raise InputError(
                f"an observation of {learner.spaces.observations} entries is not a count, robot_entries = "
                f"{robot} and blocks of entries_per_block = {block}"
            )
        learner.inputs.observations = BlockNormaliser(robot, block)

    def builder(self, build: Builder) -> Builder:
        def with_blocks(inputs: int, outputs: int) -> nn.Module:
            rest = inputs - self.learner.spaces.observations
            return BlockNetwork(*self.sizes, rest, build(self.sizes[0] + _EMBEDDING + rest, outputs))

        return with_blocks
