"""Episodes and batches: named arrays with a row for each step.

An episode has `observation`, `action`, `reward`, `next_observation`, `terminated` and `truncated`. A goal
environment adds `goal`, `achieved` and `next_achieved`. Its numeric infos are `info.NAME`, and a policy may
add columns of its own.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Ints
from raycmax.learner.episodes import EpisodeStore

Rows = dict[str, Array]
VERDICTS = ("is_success", "success")
"""The infos in which an environment says whether it succeeded."""
INFO = "info."


def length(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def take(rows: Rows, index: Any) -> Rows:
    return {name: column[index] for name, column in rows.items()}


def conformed(rows: Rows, like: Rows) -> Rows:
    """With exactly the columns of `like`. Infos come and go, so one that is missing becomes zeros."""
    return {
        name: rows[name]
        if name in rows and rows[name].shape[1:] == column.shape[1:]
        else np.zeros((length(rows), *column.shape[1:]), column.dtype)
        for name, column in like.items()
    }


def join(parts: Sequence[Rows]) -> Rows:
    """With the columns of the first."""
    alike = [conformed(part, parts[0]) for part in parts]
    return {name: np.concatenate([part[name] for part in alike]) for name in parts[0]}


def read(store: EpisodeStore, positions: Ints) -> Rows:
    """Copies, which may be edited."""
    places = positions % store.capacity
    return {name: column.take(places, axis=0) for name, column in store.columns.items()}


def write(store: EpisodeStore, episode: Rows) -> Ints:
    """Returns the positions of those steps that are held."""
    store.add(True, **(conformed(episode, store.columns) if store.columns else episode))
    return store.newest(length(episode))


def infos(rows: Rows) -> Rows:
    return {name.removeprefix(INFO): column for name, column in rows.items() if name.startswith(INFO)}


def discounted_sums(terms: Array, discount: float) -> Array:
    """(T,) -> (T,): each term plus the discounted ones after it."""
    sums = accumulate(terms[::-1].tolist(), lambda later, term: term + discount * later)
    return np.array(list(sums)[::-1], np.float32)
