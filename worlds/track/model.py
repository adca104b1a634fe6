"""The car's model: it knows the road and the grass, and no ice."""

import hashlib
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled, inlined
from raycmax.common.errors import ModelError
from raycmax.planner.model.compiled_form import AT_GOAL, CompiledModel
from raycmax.planner.model.graphs import backward_graph
from raycmax.planner.model.scenery import Scenery, box, outlines
from raycmax.worlds.track.car import HEADINGS, PRIMITIVES, ROAD_GRIP, SIZE, tabulate
from raycmax.worlds.track.layout import HALF_WIDTH, ground_costs

STATES = SIZE * SIZE * HEADINGS
_LONGEST_MOVE = 5.0
"""In cells, with rounding."""


@compiled
def numbers_of(states: Array) -> Ints:
    """(B, 3) -> (B,), or -1 for what is no state."""
    numbers = np.empty(len(states), np.int64)
    for row in range(len(states)):
        x, y, heading = states[row, 0], states[row, 1], states[row, 2]
        valid = (
            0 <= x < SIZE
            and 0 <= y < SIZE
            and 0 <= heading < HEADINGS
            and not (x % 1 or y % 1 or heading % 1)
        )
        numbers[row] = (y * SIZE + x) * HEADINGS + heading if valid else -1
    return numbers


@inlined
def _describe(number: int, to_go: Floats, states: Array, row: int) -> float:
    cell, states[row, 2] = divmod(number, HEADINGS)
    states[row, 1], states[row, 0] = divmod(cell, SIZE)
    return float(to_go[number])


@compiled
def states_of(numbers: Array) -> Ints:
    """(B,) -> (B, 3)."""
    states = np.empty((len(numbers), 3), np.int64)
    for row in range(len(numbers)):
        cell, states[row, 2] = divmod(numbers[row], HEADINGS)
        states[row, 1], states[row, 0] = divmod(cell, SIZE)
    return states


def states_near(goal: Array) -> Ints:
    """The numbers of the states that pass the goal (2,)."""
    near = np.hypot(np.arange(SIZE) - goal[0], np.arange(SIZE)[:, None] - goal[1]) <= HALF_WIDTH
    return np.flatnonzero(near.repeat(HEADINGS))


class TrackModel:
    """States are (x, y, heading), and a goal (x, y) is passed within half the road's width.

    The heuristic is the exact cost to go for the `checkpoints` (N, 2), and a lower bound for other goals.
    """

    scales = 1.0
    periods = (0, 0, HEADINGS)

    def __init__(self, road: Bools, checkpoints: Ints) -> None:
        self.road, self.checkpoints = road, checkpoints

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.road, self.checkpoints)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.road.tobytes()).hexdigest()

    @cached_property
    def table(self) -> tuple[Array, Floats]:
        """Each pair's next state, by number, and its cost: (S, A) each."""
        return tabulate(
            ground_costs(self.road), np.full(self.road.shape, ROAD_GRIP), np.zeros_like(self.road), False
        )

    @cached_property
    def _to_go(self) -> Floats:
        """(N, S)"""
        graph = backward_graph(*self.table)
        return np.array(
            [dijkstra(graph, indices=states_near(goal), min_only=True) for goal in self.checkpoints]
        )

    def successors(self, states: Array) -> tuple[Ints, Floats]:
        """(B, 3) -> next states (B, 11, 3) and costs (B, 11)."""
        numbers = self._numbers(states)
        reached, costs = (column.take(numbers, axis=0) for column in self.table)
        return states_of(reached.ravel()).reshape(*costs.shape, 3), costs

    def heuristic(self, states: Array, goals: Array) -> Floats:
        """(B, 3), (B, 2) -> (B,)."""
        states, goals = np.asarray(states), np.asarray(goals)
        if states.shape[1:] != (3,) or goals.shape != (len(states), 2):
            raise ModelError(
                f"track takes states (B, 3) and goals (B, 2), not {states.shape} and {goals.shape}"
            )
        return _estimates(states, goals, self.checkpoints, self._to_go)

    def is_goal(self, states: Array, goals: Array) -> Bools:
        """(B, 3), (B, 2) -> (B,)."""
        return np.asarray(self.heuristic(states, goals) == 0)

    def achieved_goal(self, states: Array) -> Array:
        """(B, 3) -> (B, 2)."""
        return states[:, :2]

    def snap(self, states: Array) -> Ints:
        """(B, 3) -> (B, 3) the nearest states within the fence."""
        cells = np.rint(states).astype(np.int64)
        cells[:, 2] %= HEADINGS
        return np.asarray(np.minimum(np.maximum(cells, 0), SIZE - 1))

    def scenery(self) -> Scenery:
        """The road, with the grass drawn as a map's walls are."""
        return Scenery(
            axes=("x", "y", "heading"),
            actions=tuple(f"speed {speed:g}, turn {turn:g}" for speed, turn in PRIMITIVES),
            body=lambda states: outlines(box(1.5, 0.8), states * (1, 1, 2 * np.pi / HEADINGS)),
            free=self.road,
        )

    def compiled(self) -> CompiledModel:
        """The form that the fully compiled search runs on."""
        return self._compiled

    @cached_property
    def _compiled(self) -> CompiledModel:
        @lru_cache(maxsize=2 * len(self.checkpoints))
        def aim(*goal: float) -> Floats:
            to_go = self.heuristic(states_of(np.arange(STATES)), np.tile(goal, (STATES, 1)))
            return np.where(to_go == 0, AT_GOAL, to_go)

        return CompiledModel.of_table(*self.table, numbers_of, lambda goal: aim(*goal.tolist()), _describe)

    @staticmethod
    def _numbers(states: Array) -> Ints:
        states = np.asarray(states)
        if states.ndim != 2 or states.shape[1] != 3:
            raise ModelError(f"track takes states of shape (B, 3), not {states.shape}")
        numbers = numbers_of(states)
        if np.count_nonzero(numbers < 0):
            limits = f"x and y are 0 to {SIZE - 1}, and headings 0 to {HEADINGS - 1}"
            raise ModelError(f"track has no state {states[numbers.argmin()].tolist()}: {limits}")
        return numbers


@compiled
def _estimates(states: Array, goals: Array, checkpoints: Ints, to_go: Floats) -> Floats:
    estimates = np.full(len(states), np.inf)
    for row, number in enumerate(numbers_of(states)):
        if number < 0:
            continue
        for index in range(len(checkpoints)):
            if checkpoints[index, 0] == goals[row, 0] and checkpoints[index, 1] == goals[row, 1]:
                estimates[row] = to_go[index, number]
                break
        else:
            y, x = divmod(number // HEADINGS, SIZE)
            estimates[row] = (
                max(0.0, np.hypot(x - goals[row, 0], y - goals[row, 1]) - HALF_WIDTH) / _LONGEST_MOVE
            )
    return estimates
