"""An empty lattice, the benchmarks' model: so cheap that what they measure is the planner."""

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled


class LatticeModel:
    """Action 2j raises axis j by one cell and action 2j + 1 lowers it. Seven axes give 34 features."""

    def __init__(self, axes: int = 7, cells: int = 10) -> None:
        self.axes, self.cells = axes, cells
        angles = np.linspace(-1, 1, cells)
        self._circle = np.stack([np.sin(angles), np.cos(angles)]).astype(np.float32)

    def draw(self, rng: np.random.Generator, count: int) -> Ints:
        return rng.integers(0, self.cells, (count, self.axes))

    def successors(self, states: Ints) -> tuple[Ints, Floats]:
        return _successors(states, self.cells)

    def heuristic(self, states: Ints, goals: Array) -> Floats:
        return _manhattan(states, goals)

    def is_goal(self, states: Ints, goals: Array) -> Bools:
        return np.asarray(_manhattan(states, goals) == 0)

    def features(self, states: Ints, goals: Array) -> Array:
        """(B, 5 D − 1): offsets to the goal, the cells, their sines, cosines and differences."""
        return _features(states, goals, self._circle)


@compiled
def _successors(states: Ints, cells: int) -> tuple[Ints, Floats]:
    count, axes = states.shape
    reached, costs = np.empty((count, 2 * axes, axes), np.int64), np.ones((count, 2 * axes))
    for row in range(count):
        for action in range(2 * axes):
            for axis in range(axes):
                reached[row, action, axis] = states[row, axis]
            reached[row, action, action // 2] += 1 - 2 * (action % 2)
            if not 0 <= reached[row, action, action // 2] < cells:
                costs[row, action] = np.inf
    return reached, costs


@compiled
def _manhattan(states: Ints, goals: Array) -> Floats:
    distances = np.zeros(len(states))
    for row in range(len(states)):
        for axis in range(states.shape[1]):
            distances[row] += abs(goals[row, axis] - states[row, axis])
    return distances


@compiled
def _features(states: Ints, goals: Array, circle: Array) -> Array:
    count, axes = states.shape
    features = np.empty((count, 5 * axes - 1), np.float32)
    for row in range(count):
        for axis in range(axes):
            cell = min(max(states[row, axis], 0), circle.shape[1] - 1)
            features[row, axis], features[row, axes + axis] = goals[row, axis] - cell, cell
            features[row, 2 * axes + axis], features[row, 3 * axes + axis] = circle[0, cell], circle[1, cell]
            if axis:
                features[row, 4 * axes + axis - 1] = cell - states[row, axis - 1]
    return features
