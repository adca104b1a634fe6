"""Replay: episodes of any length in ring arrays, and the sampler of hindsight goals."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Ints
from raycmax.common.saving import Saved


def _with_room(array: Array, rows: int, capacity: int) -> Array:
    """The array, doubled until it has `rows` rows or the full capacity."""
    if len(array) >= min(rows, capacity):
        return array
    grown = np.zeros((min(capacity, 2 * rows), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


class EpisodeStore(Saved):
    """Named columns with a row for each step. A step's *position* counts all steps ever added."""

    saved = ("columns", "starts", "total", "episodes")

    def __init__(self, capacity: int, most_episodes: int | None = None) -> None:
        self.capacity = capacity
        self.most_episodes = min(capacity, most_episodes or capacity)
        self.columns: dict[str, Array] = {}
        self.starts = np.zeros(0, np.int64)
        """A ring of each episode's first position."""
        self.total = 0
        self.episodes = 0

    @property
    def oldest(self) -> int:
        first_kept = self.episodes - self.most_episodes
        start = int(self.starts[first_kept % self.most_episodes]) if first_kept > 0 else 0
        return max(start, self.total - self.capacity)

    def __len__(self) -> int:
        return self.total - self.oldest

    @property
    def has_goals(self) -> bool:
        return "goal" in self.columns

    def add(self, new_episode: bool, **columns: Any) -> None:
        """Append steps, each column (N, ...). A column that is new gives its first row to all older steps."""
        steps = len(next(iter(columns.values())))
        if new_episode or not self.episodes:
            self.starts = _with_room(self.starts, self.episodes + 1, self.most_episodes)
            self.starts[self.episodes % self.most_episodes] = self.total
            self.episodes += 1
        rows = np.arange(self.total, self.total + steps) % self.capacity
        for name, given in (columns | {"episode": np.full(steps, self.episodes - 1)}).items():
            values = np.asarray(given)
            column = self.columns.get(name)
            if column is None:
                column = values[:1].repeat(min(self.total, self.capacity), axis=0)
            self.columns[name] = column = _with_room(column, self.total + steps, self.capacity)
            column[rows] = values
        self.total += steps

    def read(self, name: str, positions: Ints) -> Array:
        return self.columns[name].take(positions % self.capacity, axis=0)

    def newest(self, count: int) -> Ints:
        return np.arange(max(self.oldest, self.total - count), self.total)

    def sample(self, rng: np.random.Generator, count: int) -> Ints:
        return rng.integers(self.oldest, self.total, count)

    def later(self, rng: np.random.Generator, positions: Ints) -> Ints:
        """For each position, one drawn from it and the rest of its episode."""
        return rng.integers(positions, self.last(positions) + 1)

    def last(self, positions: Ints) -> Ints:
        """For each position, the last of its episode."""
        following = self.read("episode", positions) + 1
        next_starts = self.starts.take(following % self.most_episodes, mode="clip")
        return np.where(following < self.episodes, next_starts, self.total) - 1

    def keep(self, wanted: Bools) -> None:
        """Drop the other steps of the `len(self)` held. Episodes are cut where steps are missing."""
        positions = np.arange(self.oldest, self.total)[wanted]
        columns = {name: self.read(name, positions) for name in self.columns}
        self.columns, self.total, self.episodes = {}, 0, 0
        if len(positions):
            cuts = np.flatnonzero((np.diff(positions) > 1) | (np.diff(columns.pop("episode")) > 0)) + 1
            for rows in np.split(np.arange(len(positions)), cuts):
                self.add(True, **{name: column[rows] for name, column in columns.items()})
