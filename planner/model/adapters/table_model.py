"""A Gymnasium transition table as a model. S is the number of states and A of actions."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled, inlined
from raycmax.common.errors import InputError
from raycmax.planner.model.adapters.transitions import Transitions
from raycmax.planner.model.compiled_form import AT_GOAL, CompiledModel
from raycmax.planner.model.graphs import backward_graph

ANY_SUCCESS = -1
"""The goal that every success satisfies."""
_EXACT_FOR_EVERY_GOAL = 1024
"""Up to this many states, the costs between all pairs of them are kept: 8 MB."""
_BASE = 64
"""Features spell a state's number as one-hot digits in this base."""


class TableModel:
    """Each action has its likeliest outcome. States and goals are (1,) arrays of a state's number.

    A terminal state that is no success can be entered but not left. The heuristic is the model's exact cost
    to go. In a table of over 1,024 states, it is a consistent lower bound for goals other than `goal`.

    Args:
        table: `P[state][action] = [(probability, next state, reward, terminated), ...]`, or an environment
            that has such a `P`.
        successes: The states in which the task is done, if not the terminal ones that pay best.
        step_cost: The cost of a step whose reward is 0, or is a prize for a success.
    """

    # Numbers are labels: what is learned about one state must not spread to the next in the table.
    scales = 1e-3

    def __init__(self, table: Any, successes: Iterable[int] | None = None, step_cost: float = 1.0) -> None:
        if not 0 < step_cost < np.inf:
            raise InputError(f"step_cost must be positive, not {step_cost!r}")
        transitions = Transitions(table, successes)
        likeliest = transitions.likeliest()
        self.next_states = transitions.heads[likeliest]
        """(S, A)"""
        self.costs = transitions.costs(step_cost)[likeliest]
        """(S, A)"""
        self.costs[transitions.terminal] = np.inf
        # Such a fall has no state of its own that could be a dead end.
        self.costs[transitions.ends[likeliest] & ~transitions.terminal[self.next_states]] = np.inf
        self.successes = np.flatnonzero(transitions.successes)
        self.goal = self.successes.copy() if len(self.successes) == 1 else np.array([ANY_SUCCESS])
        """(1,) the goal of the table's own task."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_to_go", "_compiled")}

    def successors(self, states: Array) -> tuple[Ints, Floats]:
        """(B, 1) -> next states (B, A, 1) and costs (B, A)."""
        rows = self._checked(states, "state", 0)
        return self.next_states[rows, :, None], self.costs[rows]

    def heuristic(self, states: Array, goals: Array) -> Floats:
        """(B, 1), (B, 1) -> (B,) costs to go, `inf` where there is no way."""
        return np.maximum(self._estimates(states, goals), 0)

    def is_goal(self, states: Array, goals: Array) -> Bools:
        """(B, 1), (B, 1) -> (B,)."""
        return np.asarray(self._estimates(states, goals) == AT_GOAL)

    def achieved_goal(self, states: Array) -> Array:
        """(B, 1) -> (B, 1): any state can be a goal."""
        return states

    def features(self, states: Array, goals: Array) -> Array:
        """(B, 1), (B, 1) -> (B, F) float32.

        Whether the goal is out of reach, the cost to go, what each action loses against the best one (A),
        and the numbers of the state and of the goal as one-hot digits.
        """
        next_states, costs = self.successors(states)
        here = self.heuristic(states, goals)[:, None]
        onward = self.heuristic(next_states.reshape(-1, 1), np.repeat(goals, costs.shape[1], axis=0))
        to_go = np.where(np.isfinite(here), here, 0)
        losses = np.maximum(costs + onward.reshape(costs.shape) - to_go, 0) / self._least_cost
        columns = [np.isinf(here), to_go / self._least_cost, 1 - 1 / (1 + losses)]
        for numbers in (np.asarray(states, np.int64), np.asarray(goals, np.int64) + 1):
            largest = len(self.costs)
            while largest:
                columns.append(numbers % _BASE == np.arange(min(largest + 1, _BASE)))
                numbers, largest = numbers // _BASE, largest // _BASE
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def compiled(self) -> CompiledModel:
        """The form that the fully compiled search runs on."""
        return self._compiled

    @cached_property
    def _compiled(self) -> CompiledModel:
        everywhere = np.arange(len(self.costs))

        def numbers_of(states: Floats) -> Ints:
            numbers = states[:, 0].astype(np.int64)
            return np.where((numbers == states[:, 0]) & (numbers < len(everywhere)), numbers, -1)

        @lru_cache(maxsize=4)
        def estimates(goal: float) -> Floats:
            return self._estimates(everywhere[:, None], np.array([[goal]]))

        return CompiledModel.of_table(
            self.next_states, self.costs, numbers_of, lambda goal: estimates(goal[0]), _describe
        )

    @cached_property
    def _least_cost(self) -> float:
        return float(self.costs.min()) if np.isfinite(self.costs).any() else 1.0

    @cached_property
    def _to_go(self) -> Floats:
        """(1 + S, S): each state's cost to a success, and in a small table to each state."""
        from scipy.sparse.csgraph import dijkstra

        backwards = backward_graph(self.next_states, self.costs)
        rows: list[Floats] = [dijkstra(backwards, indices=self.successes, min_only=True)[None]]
        if len(self.costs) <= _EXACT_FOR_EVERY_GOAL:
            rows.append(dijkstra(backwards))
        return np.ascontiguousarray(np.concatenate(rows))

    def _estimates(self, states: Array, goals: Array) -> Floats:
        pairs = np.broadcast_arrays(
            self._checked(states, "state", 0), self._checked(goals, "goal", ANY_SUCCESS)
        )
        return _estimates(np.column_stack(pairs), self._to_go)

    def _checked(self, points: Array, name: str, least: int) -> Ints:
        points = np.asarray(points)
        if points.ndim != 2 or points.shape[1] != 1:
            raise InputError(f"a table's {name} is one number: a batch has shape (B, 1), not {points.shape}")
        numbers = points[:, 0]
        wrong = (numbers < least) | (numbers >= len(self.costs)) | (numbers % 1 != 0)
        if wrong.any():
            raise InputError(
                f"there is no {name} {numbers[wrong][0]}: the table's states are 0 to {len(self.costs) - 1}"
            )
        return numbers.astype(np.int64)


@inlined
def _estimate(state: int, goal: int, to_go: Floats) -> float:
    here = float(to_go[0, state])
    if goal == state or (goal == ANY_SUCCESS and here == 0):
        return AT_GOAL
    if goal == ANY_SUCCESS or len(to_go) > 1:
        return float(to_go[1 + goal, state])
    there = float(to_go[0, goal])
    return here - there if here > there else 0.0  # the triangle inequality


@compiled
def _estimates(pairs: Ints, to_go: Floats) -> Floats:
    estimates = np.empty(len(pairs))
    for row in range(len(pairs)):
        estimates[row] = _estimate(pairs[row, 0], pairs[row, 1], to_go)
    return estimates


@inlined
def _describe(number: int, estimates: Floats, states: Floats, row: int) -> float:
    states[row, 0] = number
    return float(estimates[number])
