"""The search that finds out whether a drawn task can be done, and in how many steps."""

import heapq
import itertools
from collections.abc import Callable

import numpy as np

from raycmax.common.arrays import Ints
from raycmax.worlds.lift.lattice import LatticeArm


def find_route(
    model: LatticeArm,
    start: Ints,
    goal: Ints,
    move: Callable[[Ints, Ints], Ints] = lambda cell, target: target,
    budget: int = 10_000,
    greed: int = 1,
    longest: float = np.inf,
) -> list[int] | None:
    """The actions that A* finds over `move(cell, target)`; None if no route of `longest` steps shows.

    Unlike the agents' search, it ranks a move by its target and simulates it only when it leaves the open
    list, which spares most of them. With a `greed`, the heuristic's weight, of 1 the route is the best for
    an arm that either arrives or stalls. `budget` counts moves, not seconds, so that a seed gives the same
    instance on a slow machine; the order among ties decides that too.
    """
    order = itertools.count()
    open_list: list[tuple[float, tuple[float, int], list[int], Ints, Ints]] = [(0, (0, 0), [], start, start)]
    closed: set[bytes] = set()
    while open_list and budget > 0:
        _, _, route, cell, target = heapq.heappop(open_list)
        if target.tobytes() in closed:
            continue
        budget -= 1
        reached = move(cell, target) if route else start
        if reached.tobytes() in closed:
            continue
        if np.array_equal(model.achieved_goal(reached), goal):
            return route
        closed.add(reached.tobytes())
        (targets,), (costs,) = model.successors(reached[np.newaxis])
        distances = np.abs(model.achieved_goal(targets) - goal).sum(axis=1).tolist()
        for action in np.flatnonzero(np.isfinite(costs)).tolist():
            if len(route) + 1 + (left := distances[action]) <= longest:
                # Without greed, very many routes tie, so the search follows the one that is furthest on.
                tie = (left, -next(order)) if greed == 1 else (0, next(order))
                rank = len(route) + greed * left
                heapq.heappush(open_list, (rank, tie, [*route, action], reached, targets[action]))
    return None
