"""What an agent holds against its model, as marks that a replay can draw. Reading them changes nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.experience.pairs import Experience

Kind = Literal["obstacle", "blocked", "correction", "residual", "incorrect"]
"""docs/runs.md says what the two ends of each are."""
KINDS: tuple[Kind, ...] = get_args(Kind)
MOST_MARKS = 2000
"""Of each kind, the latest. It keeps a step's time flat."""


class Marks(NamedTuple):
    ends: Floats
    """(M, 2, D) the two states between which each is drawn."""
    weights: Floats | None = None
    """(M,) from 0 to 1, how sure each is."""

    @classmethod
    def between(cls, tails: Floats, heads: Floats, weights: Floats | None = None) -> Self:
        return cls(np.stack([tails, heads], axis=1), weights)


@dataclass(frozen=True)
class Held:
    """Made at every step, so it must be cheap. `marks` is called only when `version` has changed."""

    version: tuple[object, ...]
    """Counters, and objects that are replaced rather than changed."""
    marks: Callable[[], Mapping[Kind, Marks]]

    def is_as(self, earlier: "Held") -> bool:
        return len(self.version) == len(earlier.version) and all(
            now is then or (isinstance(now, int) and now == then)
            for now, then in zip(self.version, earlier.version, strict=True)
        )


def held_pairs(experience: Experience) -> Held:
    """The pairs that are known to be incorrect."""

    def marks() -> dict[Kind, Marks]:
        pairs = experience.pairs
        rows = np.flatnonzero(pairs["misplaced"])[-MOST_MARKS:]
        return {"incorrect": Marks.between(pairs["state"][rows], pairs["predicted"][rows])}

    return Held((experience.incorrect,), marks)
