"""The pushing model: the real simulator, on an empty table."""

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.common.errors import ModelError
from raycmax.planner.model.adapters.successor_cache import DEFAULT_MEGABYTES, CachingModel, SuccessorCache
from raycmax.planner.model.scenery import Scenery
from raycmax.worlds.push.table import CELLS, HIGHEST, LOWEST, MOVES, REACH, Table


class PushModel(CachingModel):
    """A state is the finger's cell and the block's, and a goal is a cell for the block."""

    scales = 1.0

    def __init__(self, cache_megabytes: float = DEFAULT_MEGABYTES) -> None:
        self.table, self.cache = Table(np.empty((0, 5))), SuccessorCache(cache_megabytes)

    def _compute(self, states: Array) -> tuple[Ints, Floats]:
        """(B, 4) -> next states (B, 4, 4) and costs (B, 4)."""
        states, count = _cells(states, 4), len(MOVES)
        reached, costs = self.table.move(states.repeat(count, axis=0), np.tile(np.arange(count), len(states)))
        return reached.reshape(-1, count, 4), costs.reshape(-1, count)

    def heuristic(self, states: Array, goals: Array) -> Floats:
        """(B, 4), (B, 2) -> (B,): the pushes needed, plus the finger's ways to the sides that it pushes."""
        return _estimates(_cells(states, 4), _cells(goals, 2, len(states)))

    def is_goal(self, states: Array, goals: Array) -> Bools:
        """(B, 4), (B, 2) -> (B,)."""
        return np.asarray(self.heuristic(states, goals) == 0)

    def achieved_goal(self, states: Array) -> Array:
        """(B, 4) -> (B, 2)."""
        return states[:, 2:]

    def features(self, states: Array, goals: Array) -> Array:
        """(B, 4), (B, 2) -> (B, 24): the block, the finger and the goal as seen from it, and the finger's
        offset one-hot, so that the block's sides can be told apart."""
        return _features(_cells(states, 4), _cells(goals, 2, len(states)))

    def snap(self, states: Array) -> Ints:
        """(B, 4) -> (B, 4) the nearest cells within bounds."""
        return np.asarray(np.clip(np.rint(states), LOWEST, HIGHEST), np.int64)

    def workspace(self, states: Array) -> Floats:
        """(B, 4) -> (B, 2) where the block is."""
        return np.asarray(states[:, 2:], np.float64)

    def scenery(self) -> Scenery:
        return Scenery(
            axes=("block x", "block y"),
            states=("finger x", "finger y", "block x", "block y"),
            actions=("+x", "+y", "-x", "-y"),
            free=np.ones((CELLS, CELLS), bool),
        )


def _cells(points: Array, axes: int, rows: int | None = None) -> Ints:
    cells = np.ascontiguousarray(points, np.int64)
    if cells.ndim != 2 or cells.shape[1] != axes or rows not in (None, len(cells)):
        raise ModelError(f"push takes states of shape (B, 4) and goals of shape (B, 2), not {cells.shape}")
    return cells


@compiled
def _estimates(states: Ints, goals: Ints) -> Floats:
    estimates = np.zeros(len(states))
    for row in range(len(states)):
        gaps = goals[row, 0] - states[row, 2], goals[row, 1] - states[row, 3]
        walk = np.inf if gaps[0] or gaps[1] else 0.0
        for axis in range(2):  # the one to push along first
            later = np.sign(gaps[1 - axis])
            for side in range(-1, 2) if gaps[axis] else range(0):  # a side of the block is three cells
                along = abs(states[row, axis] - states[row, 2 + axis] + REACH * np.sign(gaps[axis]))
                across = abs(states[row, 1 - axis] - states[row, 3 - axis] - side)
                walk = min(walk, along + across + (2 + abs(side + later) if later else 0))
        estimates[row] = abs(gaps[0]) + abs(gaps[1]) + walk
    return estimates


@compiled
def _features(states: Ints, goals: Ints) -> Array:
    features = np.zeros((len(states), 24), np.float32)
    for row in range(len(states)):
        for axis in range(2):
            block, first = states[row, 2 + axis], 12 * axis
            finger, gap = states[row, axis] - block, goals[row, axis] - block
            features[row, first : first + 5] = block, finger, gap, abs(gap), np.sign(gap)
            features[row, first + 8 + min(max(finger, -3), 3)] = 1
    return features
