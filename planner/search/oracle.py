"""A* one state at a time, in plain Python. Only the tests and benchmarks use it, to compare with."""

import heapq
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import count
from math import inf

State = Hashable
Edge = tuple[int, State | None, float]
"""An action, its next state and its cost; or for an experience leaf, the action, None and Q."""


@dataclass(frozen=True)
class PlainResult:
    action: int
    value: float
    targets: dict[State, float]
    """For each expanded state."""


def plain_search(
    root: State,
    edges: Callable[[State], Iterable[Edge]],
    value: Callable[[State], float],
    is_goal: Callable[[State], bool],
    expansions: int,
) -> PlainResult:
    order = count()
    costs, values = {root: 0.0}, {root: 0.0 if is_goal(root) else value(root)}
    closed: set[State] = set()
    # f, V, entry number, state or None for a leaf, cost so far, first action
    heap: list[tuple[float, float, int, State | None, float, int]] = []
    heap.append((values[root], values[root], next(order), root, 0.0, -1))
    while heap and heap[0][0] < inf:
        f, _, _, state, so_far, first = heapq.heappop(heap)
        if state is not None and so_far > costs[state]:
            continue
        if state is None or is_goal(state) or len(closed) == expansions:
            return PlainResult(first, f, {expanded: f - costs[expanded] for expanded in closed})
        closed.add(state)
        for action, successor, cost in edges(state):
            via, total = action if first < 0 else first, so_far + cost
            if successor is None:
                heapq.heappush(heap, (total, cost, next(order), None, so_far, via))
            elif successor not in closed and total < costs.get(successor, inf):
                if successor not in values:
                    values[successor] = 0.0 if is_goal(successor) else value(successor)
                costs[successor], onward = total, values[successor]
                heapq.heappush(heap, (total + onward, onward, next(order), successor, total, via))
    return PlainResult(-1, inf, dict.fromkeys(closed, inf))
