"""What is written down about a training. The fields are those of its JSON."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    """Of some episodes."""

    mean_return: float
    success_rate: float | None
    """None if the environment has no notion of success."""


@dataclass(frozen=True)
class Progress:
    steps: int
    episodes: int
    seconds: float
    """Spent on training so far, without evaluation."""
    mean_return: float
    success_rate: float | None
    """Both of the training episodes since the last record."""
    eval_return: float | None
    eval_success_rate: float | None
    figures: dict[str, float]
    """Losses and the like, as means since the last record."""

    @property
    def best_known_success(self) -> float | None:
        return self.success_rate if self.eval_success_rate is None else self.eval_success_rate


def standing(records: Iterable[Progress]) -> list[Progress]:
    """Without those that a resumed run has done again."""
    kept: list[Progress] = []
    for record in records:
        while kept and kept[-1].steps >= record.steps:
            kept.pop()
        kept.append(record)
    return kept
