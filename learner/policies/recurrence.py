"""Networks that may remember, and batches of consecutive steps for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raycmax.common.arrays import Bools, Ints
from raycmax.learner.policies.networks import Mlp


class Body(nn.Module):
    """An `Mlp`, which with `units` also reads an LSTM. Its memory is (B, 2 × units)."""

    def __init__(self, widths: Sequence[int], units: int = 0, **options: Any) -> None:
        super().__init__()
        self.units, self.cell = units, nn.LSTMCell(widths[0], units) if units else None
        self.mlp = Mlp((widths[0] + units, *widths[1:]), **options)

    def blank(self, rows: int) -> Tensor:
        return next(self.parameters()).new_zeros(rows, 2 * self.units)

    def forward(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step: (B, F) -> the outputs (B, O), and the memory after it."""
        if self.cell is None:
            return self.mlp.forward(inputs), memory
        outputs, memories = self.unroll(inputs[:, None], memory)
        return outputs[:, 0], memories[:, 0]

    def unroll(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, F) -> the outputs (B, T, O), and the memory after each step (B, T, 2 × units)."""
        if self.cell is None:
            return self.mlp.forward(inputs), inputs[..., :0]
        states = [memory.chunk(2, 1)]
        for step in inputs.unbind(1):
            states.append(self.cell(step, states[-1]))
        hidden, cells = (torch.stack(part, 1) for part in zip(*states[1:], strict=True))
        return self.mlp.forward(torch.cat([inputs, hidden], 2)), torch.cat([hidden, cells], 2)

    def through(self, episodes: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Whole episodes (T, F) from a blank memory: their outputs, and the memory before each step."""
        lengths = [len(episode) for episode in episodes]
        with torch.no_grad():
            if self.cell is None:
                outputs = self.mlp.forward(torch.cat(list(episodes)))
                return list(torch.split(outputs, lengths)), list(torch.split(outputs[:, :0], lengths))
            blank = self.blank(len(episodes))
            outputs, after = self.unroll(nn.utils.rnn.pad_sequence(list(episodes), batch_first=True), blank)
        before = torch.cat([blank[:, None], after], 1)
        return [outputs[n, :end] for n, end in enumerate(lengths)], [
            before[n, :end] for n, end in enumerate(lengths)
        ]


@dataclass(frozen=True)
class Sequences:
    """P runs of consecutive rows, padded to one length L."""

    places: Ints
    real: Bools
    """(P, L) each."""

    @classmethod
    def spanning(cls, firsts: Ints, lasts: Ints, longest: int) -> "Sequences":
        places = firsts[:, None] + np.arange(min(longest, (lasts - firsts).max() + 1))
        return cls(np.minimum(places, lasts[:, None]), places <= lasts[:, None])

    @classmethod
    def covering(cls, lengths: Sequence[int], longest: int) -> "Sequences":
        """All the rows of episodes that follow one another, in their order."""
        ends = np.cumsum(lengths)
        firsts = np.concatenate(
            [np.arange(end - size, end, longest) for end, size in zip(ends, lengths, strict=True)]
        )
        return cls.spanning(firsts, ends[np.searchsorted(ends, firsts, side="right")] - 1, longest)

    @property
    def rows(self) -> Ints:
        return self.places[self.real]

    def shuffled(self, rng: np.random.Generator, rows: int) -> Iterator["Sequences"]:
        """In batches of about that many rows."""
        batches = min(len(self.places), max(1, round(self.real.sum() / rows)))
        for chosen in np.array_split(rng.permutation(len(self.places)), batches):
            yield Sequences(self.places[chosen], self.real[chosen])

    def run(self, body: Body, inputs: Tensor, memories: Tensor) -> Tensor:
        """The outputs for `rows`, given all rows' inputs and memories. Each sequence starts from its own."""
        if not body.units:
            return body.mlp.forward(inputs[torch.from_numpy(self.rows)])
        places = torch.from_numpy(self.places)
        return body.unroll(inputs[places], memories[places[:, 0]])[0][torch.from_numpy(self.real)]
