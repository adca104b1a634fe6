"""Revised edges for the compiled loops, which Python works out in batches where a search goes.

They come from `Graph.expand`, so no rule needs a compiled form of its own.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled_for
from raycmax.planner.model.compiled_form import AT_GOAL, CompiledModel
from raycmax.planner.search.lockstep import Graph

ASK, UNCHECKED, PLAIN, FIRST_ROW = range(-1, 3)
"""A state's mark: its edges fit no row; they are not known; they are the model's; or they are in the row
that is the mark less `FIRST_ROW`."""
Affects = Callable[[Floats], Bools]
"""(B, D) -> (B,), false only for states whose edges are the model's."""


class Overlay:
    """For one goal (1, G) and one snapshot. Without `affects` it is empty, and has no marks."""

    def __init__(
        self, graph: Graph, model: CompiledModel, goal: Floats, threshold: float, affects: Affects | None
    ) -> None:
        self.graph, self.model, self.goal, self.threshold = graph, model, goal, threshold
        self.affects, self.aim = affects, model.aim(goal[0])
        self.marks = np.zeros(len(model.kinds) if affects else 0, np.int32)
        self.heads = np.empty((0, graph.space.actions), np.int32)
        """(R, A) the next states' numbers."""
        self.costs = np.empty((0, graph.space.actions))
        self._rows = 0

    @property
    def arrays(self) -> tuple[Array, Array, Floats]:
        return self.marks, self.heads, self.costs

    def check_around(self, seeds: Ints, most: int, onward: Array) -> None:
        """Check up to `most` states that the seeds lead to, the first seed's first, and its way `onward`."""
        model = self.model
        self.check(kernels()[1](model.kinds, model.offsets, model.costs, self.marks, onward, seeds, most))

    def check(self, numbers: Ints) -> Bools:
        """Settle the edges of these states (B,). Returns which of them are goals."""
        states, heuristic = np.empty((len(numbers), self.graph.space.axes)), np.empty(len(numbers))
        kernels()[0](pointer(self.model.describe), self.aim, numbers, states, heuristic)
        at_goal = (heuristic == AT_GOAL) | ((heuristic <= self.threshold) & (self.threshold > 0))
        if self.affects:
            self.marks[numbers] = PLAIN
            if (affected := self.affects(states) & ~at_goal).any():
                self._revise(numbers[affected], states[affected])
        return np.asarray(at_goal)

    def _revise(self, numbers: Ints, states: Floats) -> None:
        next_states, costs, leaves = self.graph.expand(states, np.tile(self.goal, (len(states), 1)))
        heads = self.model.numbers_of(next_states.reshape(-1, states.shape[1])).reshape(costs.shape)
        unfit = (heads < 0) & (costs < np.inf)
        if len(leaves):
            unfit |= ~np.isnan(leaves)
        first, self._rows = self._rows, self._rows + len(numbers)
        if self._rows > len(self.costs):
            capacity = min(self._rows + self._rows // 2, len(self.marks))
            self.heads, self.costs = (_grown(rows, first, capacity) for rows in (self.heads, self.costs))
        self.heads[first : self._rows], self.costs[first : self._rows] = heads, costs
        self.marks[numbers] = np.where(unfit.any(axis=1), ASK, FIRST_ROW + np.arange(first, self._rows))


def _grown(rows: Array, used: int, capacity: int) -> Array:
    larger = np.empty((capacity, rows.shape[1]), rows.dtype)
    larger[:used] = rows[:used]
    return larger


def _describe_all(describe: Any, aim: Floats, numbers: Ints, states: Floats, heuristic: Floats) -> None:
    for row in range(len(numbers)):
        heuristic[row] = describe(numbers[row], aim, states, row)


def _flood(
    kinds: Array, offsets: Array, costs: Floats, marks: Array, onward: Array, seeds: Ints, most: int
) -> Ints:
    """The states for `check_around`, which are marked so that none is listed twice."""
    length, number = 0, onward[seeds[0]] if len(onward) else -1
    while number >= 0 and marks[number] == UNCHECKED:
        length, number = length + 1, onward[number]
    found = np.empty(most + offsets.shape[1] + length, np.int64)
    count, head, number = 0, length, seeds[0]
    for _ in range(length):
        number = onward[number]
        found[count], marks[number] = number, PLAIN
        count += 1
    for seed in seeds:
        if count < most + length and marks[seed] == UNCHECKED:
            found[count], marks[seed] = seed, PLAIN
            count += 1
        while head < count < most + length:
            kind = kinds[found[head]]
            for action in range(offsets.shape[1]):
                number = found[head] + offsets[kind, action]
                if costs[kind, action] < np.inf and marks[number] == UNCHECKED:
                    found[count], marks[number] = number, PLAIN
                    count += 1
            head += 1
    return found[:count]


@cache
def describe_signature() -> Any:
    """That of `CompiledModel.describe`, so that one machine code, which can be cached, serves every model."""
    from numba import types

    return types.float64(types.int64, types.float64[::1], types.float64[:, ::1], types.int64)


@cache
def pointer(describe: Any) -> Any:
    from numba.core.types import CompileResultWAP

    describe.compile(signature := describe_signature())
    return CompileResultWAP(describe.overloads[signature.args])


@cache
def kernels() -> tuple[Callable[..., None], Callable[..., Ints]]:
    from numba import types

    vector, matrix = types.float64[::1], types.float64[:, ::1]
    numbers, short = types.int64[::1], types.int32[::1]
    describing = types.void(types.FunctionType(describe_signature()), vector, numbers, matrix, vector)
    flooding = numbers(short, types.int32[:, ::1], matrix, short, short, numbers, types.int64)
    return compiled_for(describing, _describe_all), compiled_for(flooding, _flood)
