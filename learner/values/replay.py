"""The log as the value learners sample it."""

import numpy as np

from raycmax.common.arrays import Array, Ints
from raycmax.learner.log import Log


class Replay:
    """The latest steps that the model allows. It holds no copy of them: a position is a row of the log."""

    def __init__(self, log: Log, capacity: int) -> None:
        self._log, self._capacity, self._edition = log, capacity, -1

    def _positions(self) -> list[int]:
        """All that are allowed. The log's new rows are taken in first."""
        rows = self._log.everyone
        if self._edition != self._log.edition:
            self._edition, self._read = self._log.edition, 0
            self._allowed: list[int] = []
            self._stretches: dict[int, tuple[list[int], int]] = {}
            """For each position, those of its unbroken stretch of steps, and its own place among them."""
            self._ends: dict[int, list[int]] = {}
            """The stretches, by the number of their last step."""
        if self._read < len(rows):
            new = rows[self._read :][["number", "previous", "model_cost"]].tolist()
            for position, (number, previous, cost) in enumerate(new, self._read):
                if cost < np.inf:
                    self._ends[number] = stretch = self._ends.pop(previous, [])
                    self._stretches[position] = stretch, len(stretch)
                    stretch.append(position)
                    self._allowed.append(position)
            self._read = len(rows)
        return self._allowed

    def __len__(self) -> int:
        return min(self._capacity, len(self._positions()))

    @property
    def has_goals(self) -> bool:
        return self._log.goal_axes > 0

    def read(self, name: str, positions: Ints) -> Array:
        """States are the model's, where poses were matched to those."""
        rows = self._log.everyone
        if name in ("state", "next_state"):
            return np.asarray(rows["matched"][positions, int(name == "next_state")])
        return np.asarray(rows[name][positions])

    def newest(self, count: int) -> Ints:
        allowed = self._positions()
        return np.array(allowed[len(allowed) - min(count, len(self)) :], np.int64)

    def sample(self, rng: np.random.Generator, count: int) -> Ints:
        allowed = self._positions()
        drawn = rng.integers(len(allowed) - len(self), len(allowed), count)
        return np.array([allowed[index] for index in drawn.tolist()], np.int64)

    def later(self, rng: np.random.Generator, positions: Ints) -> Ints:
        """For each position, one drawn from it and the steps that continue it."""
        stretches, places = zip(*map(self._stretches.__getitem__, positions.tolist()), strict=True)
        drawn = rng.integers(np.array(places), np.array([*map(len, stretches)]))
        return np.array([*map(list.__getitem__, stretches, drawn.tolist())], np.int64)
