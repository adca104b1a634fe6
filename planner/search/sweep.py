"""Dijkstra's algorithm backwards from the goal, over all of a compiled model's states as a rule sees them.

Its costs are a heuristic that stays exact beyond whatever the robot has met since. A search then expands only
the states around the surprise.

Its exact order decides the ties, and so the routes, and a rule's costs may span any range; buckets give
neither. SciPy breaks ties otherwise, and with its graph takes twice the time and seven times the memory.
"""

import heapq
from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, compiled
from raycmax.planner.search.overlay import ASK, FIRST_ROW, Overlay

_BATCH = 8192


@dataclass(frozen=True)
class Swept:
    values: Floats
    """(S,) each state's cost to the goal."""
    onward: Array
    """(S,) int32, the next state on its way there, or -1."""

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0), np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.values)


def sweep(overlay: Overlay) -> Swept:
    """Empty if some edge leads off the numbered states."""
    model = overlay.model
    joined = _joined(model.kinds, model.offsets, model.costs)
    batches = np.split(joined, range(_BATCH, len(joined), _BATCH))
    goals = np.concatenate([numbers[overlay.check(numbers)] for numbers in batches])
    if (overlay.marks == ASK).any():
        return Swept.none()
    return Swept(*_backwards(model.kinds, model.offsets, model.costs, *overlay.arrays, goals))


def compile_sweep() -> None:
    numbers, rows, costs = np.empty(0, np.int32), np.empty((0, 1), np.int32), np.empty((0, 1))
    _backwards(numbers, rows, costs, numbers, rows, costs, _joined(numbers, rows, costs))


@compiled
def _joined(kinds: Array, offsets: Array, costs: Floats) -> Ints:
    """The states that some edge joins. The model need not answer for others."""
    joined = np.zeros(len(kinds), np.bool_)
    for tail in range(len(kinds)):
        for action in range(offsets.shape[1]):
            if costs[kinds[tail], action] < np.inf:
                joined[tail] = joined[tail + offsets[kinds[tail], action]] = True
    return np.nonzero(joined)[0]


@compiled
def _backwards(
    kinds: Array, offsets: Array, costs: Floats, marks: Array, heads: Array, revised: Floats, goals: Ints
) -> tuple[Floats, Array]:
    states = len(kinds)
    # The edges into state s are starts[s] to starts[s + 1]. One pass counts them, and one lists them.
    starts = np.zeros(states + 2, np.int64)
    tails, actions = np.empty(0, np.int32), np.empty(0, np.int16)
    for listing in range(2):
        for tail in range(states):
            row, kind = marks[tail] - FIRST_ROW if len(marks) else -1, kinds[tail]
            for action in range(offsets.shape[1]):
                if (revised[row, action] if row >= 0 else costs[kind, action]) < np.inf:
                    head = heads[row, action] if row >= 0 else tail + offsets[kind, action]
                    if listing:
                        tails[starts[head + 1]], actions[starts[head + 1]] = tail, action
                    starts[head + 2 - listing] += 1
        if not listing:
            for head in range(states):
                starts[head + 2] += starts[head + 1]
            tails, actions = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int16)

    values, onward = np.full(states, np.inf), np.full(states, -1, np.int32)
    heap = [(0.0, goal) for goal in goals]
    for goal in goals:
        values[goal] = 0.0
    while heap:
        value, head = heapq.heappop(heap)
        if value > values[head]:
            continue
        for edge in range(starts[head], starts[head + 1]):
            tail, action = tails[edge], actions[edge]
            row = marks[tail] - FIRST_ROW if len(marks) else -1
            total = value + (revised[row, action] if row >= 0 else costs[kinds[tail], action])
            if total < values[tail] * (1 - 1e-13):  # so a tie goes to the smaller value, as in a search
                values[tail], onward[tail] = total, head
                heapq.heappush(heap, (total, np.int64(tail)))
    return values, onward
