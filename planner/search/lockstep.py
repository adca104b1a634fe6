"""Limited-expansion A* for a batch, one round at a time, around a Python model and network."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, inlined, lean
from raycmax.planner.model.keys import key_of
from raycmax.planner.model.space import Space
from raycmax.planner.search.forest import Forest, SearchResult
from raycmax.planner.search.kernels import (
    GOAL,
    INNER,
    SEARCHING,
    add_leaf,
    claim,
    close_top,
    peek,
    peek_unclaimed,
    push,
    reach,
    reach_apart,
    unvalue,
)
from raycmax.planner.search.pace import Pace, Progress

NO_LEAVES: Floats = np.empty((0, 0))
Fetch = Callable[[Floats, Callable[[], Floats], float | None], bool]
"""As `CheckedModel.fetch`."""
Bounded = Callable[[Floats, Floats, Floats, Bools], tuple[Floats, Bools]]
"""As `Graph.evaluate`, but also given each state's cost from its root (B,), and whether it was expanded."""
_NO_VALUES = np.empty(0), np.empty(0, bool)
_WIDEST = 256
_PARTS, _NARROWING = 64, 58
"""A round's width is kept in so many parts of a state, and a dive leaves so many of them. A search that has
had to go back will do so again, and a round costs a cheap model as much as ten states or more."""
_MOST_WIDE_ROUNDS = 30_000
"""Along an endless corridor a deep search cannot widen, and would take minutes to use up its expansions."""


class Graph(Protocol):
    """What is searched. Each method is called once a round, for all searches together."""

    @property
    def space(self) -> Space: ...

    def expand(self, states: Floats, goals: Floats) -> tuple[Floats, Floats, Floats]:
        """Next states (B, A, D), costs (B, A), and leaf values: (B, A) with NaN for none, or `NO_LEAVES`."""

    def evaluate(self, states: Floats, goals: Floats) -> tuple[Floats, Bools]:
        """The value (B,) and the goal test (B,)."""


@dataclass(frozen=True)
class Limits:
    """How far one search may go."""

    expansions: int
    width: int = 1
    """The most states that it expands in one round. A deep search spends far fewer rounds with more
    than one; it then reopens states, so the route to a goal is still the best one."""
    deadline: float | None = None
    """A `time.perf_counter` reading at which it ends with what it has, after at least one expansion."""
    targets: bool = True
    """Whether the expanded states and their targets are returned."""
    reenter: bool = False
    """Whether a route whose first action is restricted may pass through its root again."""
    progress: Progress | None = None
    """That of the decision which it is part of."""

    @classmethod
    def deep(cls, expansions: int) -> Self:
        """For a search that hopes to reach the goal. A short one cannot afford to waste expansions."""
        return cls(expansions, width=min(_WIDEST, 1 + expansions // _WIDEST), targets=False)


def search(
    graph: Graph,
    roots: Floats,
    goals: Floats,
    limits: Limits,
    allowed: Bools | None = None,
    cells: Floats | None = None,
    fetch: Fetch | None = None,
    bounded: Bounded | None = None,
) -> SearchResult:
    """Search from each of `roots` (B, D) to its goal (B, G). `allowed` (A,) restricts the first action.

    With `cells`, in the form of `Space.lattice`, the states in one cell are merged but keep their values.
    `fetch` is asked for each round's states before they are expanded. `bounded` takes the place of
    `graph.evaluate`; a state is then valued anew, and reopened, whenever a cheaper way to it is found.
    """
    space, merging = graph.space, cells is not None
    budget, lattice, width = limits.expansions, space.lattice if cells is None else cells, limits.width
    forest = Forest(len(roots), space.axes, 1 + limits.expansions * space.actions, merging=merging)
    # A round's states, each with its goal, its search and its node. Kernels fill them, since an array
    # that Numba returns costs as much as a small kernel's work.
    picked, fresh = (
        (np.empty((rows, space.axes)), np.empty((rows, goals.shape[1])), np.empty((rows, 2), np.int64))
        for rows in (len(roots) * limits.width, len(roots) * limits.width * space.actions)
    )
    _plant(*forest.arrays, lattice, roots, merging, fresh[2])

    def evaluate(states: Floats, aims: Floats) -> tuple[Floats, Bools]:
        if bounded is None:
            return graph.evaluate(states, aims)
        nodes = fresh[2][: len(states), 0], fresh[2][: len(states), 1]
        return bounded(states, aims, forest.nodes["cost"][nodes], forest.nodes["expanded"][nodes])

    values, at_goal = evaluate(roots, goals)
    ways = limits.width > 1, merging, bounded is not None
    places, finished = np.arange(len(roots)), dict[int, SearchResult]()
    pace = (
        Pace(limits.deadline, limits.progress or Progress(limits.expansions), bool(fetch))
        if width > 1 or limits.deadline is not None
        else None
    )
    for rounds in itertools.count(1):
        count, used = _advance(
            *forest.arrays, goals, fresh[2], values, at_goal, budget, width, merging, *picked
        )
        if not count:
            break
        if (needed := used + width * space.actions) >= forest.capacity:
            # Finished searches leave, so that the others' growth is not spent on them too.
            going = forest.tallies["best"] == SEARCHING
            if not going.all():
                results = forest.found(limits.targets).split()
                finished |= {places[row]: results[row] for row in np.flatnonzero(~going)}
                picked[2][:count, 0] = (np.cumsum(going) - 1)[picked[2][:count, 0]]
                places, goals = places[going], goals[going]
            forest.reserve(needed, np.flatnonzero(going))
        if fetch and not fetch(picked[0][:count], forest.upcoming, limits.deadline if rounds > 1 else None):
            forest.end_before(picked[2][:count])
            break
        edges = graph.expand(picked[0][:count], picked[1][:count])
        if allowed is not None:
            edges[1][:, ~allowed], allowed = np.inf, None
            if limits.reenter:
                forest.disown_roots()
        count = _link(*forest.arrays, goals, lattice, picked[2], *edges, *ways, *fresh)
        values, at_goal = evaluate(fresh[0][:count], fresh[1][:count]) if count else _NO_VALUES
        if pace:
            width = min(limits.width, pace.affordable(len(edges[1])))
        if not width or (limits.width > 1 and rounds >= _MOST_WIDE_ROUNDS):
            budget = 0
    found = forest.found(limits.targets)
    if not finished:
        return found
    finished |= dict(zip(places, found.split(), strict=True))
    return SearchResult.concatenate([finished[place] for place in range(len(roots))])


@lean
def _plant(
    nodes: Array,
    states: Floats,
    heap: Array,
    slots: Array,
    tallies: Array,
    lattice: Floats,
    roots: Floats,
    merging: bool,
    fresh: Ints,
) -> None:
    for s in range(len(roots)):
        if merging:
            reach_apart(nodes[s], states[s], tallies[s], lattice, -1, s, 0.0, roots)
        else:
            reach(nodes[s], states[s], heap[s], slots[s], tallies[s], lattice, -1, s, 0.0, roots, False)
        fresh[s, 0], fresh[s, 1] = s, 0


@inlined
def _list(
    states: Floats, goals: Floats, s: int, node: int, batch: tuple[Floats, Floats, Ints], row: int
) -> None:
    """Write a node into a row of a round's batch."""
    for axis in range(states.shape[2]):
        batch[0][row, axis] = states[s, node, axis]
    for axis in range(goals.shape[1]):
        batch[1][row, axis] = goals[s, axis]
    batch[2][row, 0], batch[2][row, 1] = s, node


@inlined
def _advance(
    nodes: Array,
    states: Floats,
    heap: Array,
    slots: Array,
    tallies: Array,
    goals: Floats,
    fresh: Ints,
    values: Floats,
    at_goal: Bools,
    budget: int,
    most: int,
    merging: bool,
    picked_states: Floats,
    picked_goals: Floats,
    picked: Ints,
) -> tuple[int, int]:
    """Open the fresh nodes with their values, then pick each search's next states to expand.

    Returns how many were picked, and the most nodes or entries that a search has.
    """
    for row in range(len(values)):
        s, node = fresh[row, 0], fresh[row, 1]
        nodes[s, node].value = values[row]
        nodes[s, node].ending = GOAL if at_goal[row] else INNER
        push(nodes[s], heap[s], tallies[s], node)

    count, used = 0, 0
    for s in range(len(tallies)):
        tally, tree, entries = tallies[s], nodes[s], heap[s]
        if tally.best != SEARCHING:
            continue
        node = peek_unclaimed(tree, entries, slots[s], tally) if merging else peek(tree, entries, tally)
        if node < 0 or tree[node].ending != INNER or tally.expansions >= budget:
            tally.best = node
            continue
        # While the best state is a child of the last round's, the search is diving and width is waste.
        width = tally.width * _NARROWING // _PARTS if node >= tally.newest else tally.width * 2
        tally.width = max(_PARTS, min(width, _PARTS * min(most, 1 + tally.expansions // 2)))
        tally.newest = tally.nodes
        for _ in range(min(tally.width // _PARTS, budget - tally.expansions)):
            if node < 0 or tree[node].ending != INNER:
                break
            close_top(tree, entries, tally)
            if merging:
                claim(tree, slots[s], node)
            _list(states, goals, s, node, (picked_states, picked_goals, picked), count)
            count += 1
            node = peek_unclaimed(tree, entries, slots[s], tally) if merging else peek(tree, entries, tally)
        used = max(used, tally.nodes, tally.heap)
    return count, used


@inlined
def _link(
    nodes: Array,
    states: Floats,
    heap: Array,
    slots: Array,
    tallies: Array,
    goals: Floats,
    lattice: Floats,
    picked: Ints,
    next_states: Floats,
    costs: Floats,
    leaves: Floats,
    reopen: bool,
    merging: bool,
    revalue: bool,
    fresh_states: Floats,
    fresh_goals: Floats,
    fresh: Ints,
) -> int:
    """Add the expanded states' edges. Lists the nodes that need a value, and returns how many there are."""
    count = 0
    for row in range(len(costs)):
        s, parent = picked[row, 0], picked[row, 1]
        tree, places, entries, table, tally = nodes[s], states[s], heap[s], slots[s], tallies[s]
        successors = next_states[row]
        for action in range(costs.shape[1]):
            if costs[row, action] == np.inf:
                continue
            if len(leaves) and not np.isnan(leaves[row, action]):
                add_leaf(tree, entries, tally, parent, action, leaves[row, action])
                continue
            cost = tree[parent].cost + costs[row, action]
            if merging:
                node = reach_apart(tree, places, tally, lattice, parent, action, cost, successors)
            else:
                outdated = unvalue(tree, table, key_of(successors, action, lattice), cost) if revalue else -1
                node = reach(
                    tree, places, entries, table, tally, lattice, parent, action, cost, successors, reopen
                )
                node = max(node, outdated)
            if node >= 0:
                _list(states, goals, s, node, (fresh_states, fresh_goals, fresh), count)
                count += 1
    return count
