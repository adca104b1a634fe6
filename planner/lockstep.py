"""Limited-expansion A* for a batch, one round at a time, around a Python model and network."""

import itertools
import time
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from raycmax.planner.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.planner.forest import Forest, Found
from raycmax.planner.kernels import GOAL, INNER, SEARCHING, add_leaf, close_top, peek, push, reach
from raycmax.planner.space import Space

NO_LEAVES: Floats = np.empty((0, 0))
_WIDEST = 256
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

    @classmethod
    def deep(cls, expansions: int) -> Self:
        """For a search that hopes to reach the goal. A short one cannot afford to waste expansions."""
        return cls(expansions, width=min(_WIDEST, 1 + expansions // _WIDEST), targets=False)


def search(graph: Graph, roots: Floats, goals: Floats, limits: Limits, allowed: Bools | None = None) -> Found:
    """Search from each of `roots` (B, D) to its goal (B, G). `allowed` (A,) restricts the first action."""
    space = graph.space
    forest = Forest(len(roots), space.axes, 1 + limits.expansions * space.actions)
    owners, fresh = _plant(*_arrays(forest), space.lattice, roots)
    states, budget = roots, limits.expansions
    values, at_goal = graph.evaluate(roots, goals)
    for rounds in itertools.count(1):
        owners, parents, states, used = _advance(
            *_arrays(forest), owners, fresh, values, at_goal, budget, limits.width
        )
        if not len(owners):
            break
        forest.reserve(used + limits.width * space.actions)
        next_states, costs, leaves = graph.expand(states, goals.take(owners, axis=0))
        if allowed is not None:
            costs[:, ~allowed], allowed = np.inf, None
            if limits.reenter:
                forest.disown_roots()
        owners, fresh, states = _link(
            *_arrays(forest), space.lattice, owners, parents, next_states, costs, leaves, limits.width > 1
        )
        if len(owners):
            values, at_goal = graph.evaluate(states, goals.take(owners, axis=0))
        late = limits.deadline is not None and time.perf_counter() >= limits.deadline
        if late or (limits.width > 1 and rounds >= _MOST_WIDE_ROUNDS):
            budget = 0
    return forest.found(limits.targets)


def _arrays(forest: Forest) -> tuple[Array, Array, Array, Array, Array]:
    return forest.nodes, forest.states, forest.heap, forest.slots, forest.tallies


@compiled
def _plant(
    nodes: Array, states: Floats, heap: Array, slots: Array, tallies: Array, lattice: Floats, roots: Floats
) -> tuple[Ints, Ints]:
    for s in range(len(roots)):
        reach(nodes[s], states[s], heap[s], slots[s], tallies[s], lattice, -1, s, 0.0, roots, False)
    return np.arange(len(roots)), np.zeros(len(roots), np.int64)


@compiled
def _advance(
    nodes: Array,
    states: Floats,
    heap: Array,
    slots: Array,
    tallies: Array,
    owners: Ints,
    fresh: Ints,
    values: Floats,
    at_goal: Bools,
    budget: int,
    most: int,
) -> tuple[Ints, Ints, Floats, int]:
    """Open the fresh nodes with their values, then pick each search's next states to expand."""
    for row in range(len(owners)):
        s, node = owners[row], fresh[row]
        nodes[s, node].value = values[row]
        nodes[s, node].ending = GOAL if at_goal[row] else INNER
        push(nodes[s], heap[s], tallies[s], node)

    searches, picked = np.empty(len(tallies) * most, np.int64), np.empty(len(tallies) * most, np.int64)
    picked_states = np.empty((len(picked), states.shape[2]))
    count, used = 0, 0
    for s in range(len(tallies)):
        tally, tree, entries = tallies[s], nodes[s], heap[s]
        if tally.best != SEARCHING:
            continue
        node = peek(tree, entries, tally)
        if node < 0 or tree[node].ending != INNER or tally.expansions >= budget:
            tally.best = node
            continue
        # While the best state is a child of the last round's, the search is diving and width is waste.
        width = tally.width * 3 // 4 if node >= tally.newest else tally.width * 2
        tally.width, tally.newest = max(1, min(width, most, 1 + tally.expansions // 2)), tally.nodes
        for _ in range(min(tally.width, budget - tally.expansions)):
            if node < 0 or tree[node].ending != INNER:
                break
            close_top(tree, entries, tally)
            searches[count], picked[count] = s, node
            for axis in range(states.shape[2]):
                picked_states[count, axis] = states[s, node, axis]
            count += 1
            node = peek(tree, entries, tally)
        used = max(used, tally.nodes, tally.heap)
    return searches[:count], picked[:count], picked_states[:count], used


@compiled
def _link(
    nodes: Array,
    states: Floats,
    heap: Array,
    slots: Array,
    tallies: Array,
    lattice: Floats,
    owners: Ints,
    parents: Ints,
    next_states: Floats,
    costs: Floats,
    leaves: Floats,
    reopen: bool,
) -> tuple[Ints, Ints, Floats]:
    """Add the expanded states' edges. Returns the search, node and state of each that needs a value."""
    searches, fresh = np.empty(costs.size, np.int64), np.empty(costs.size, np.int64)
    fresh_states = np.empty((costs.size, states.shape[2]))
    count = 0
    for row in range(len(owners)):
        s, parent = owners[row], parents[row]
        tree, places, entries, table, tally = nodes[s], states[s], heap[s], slots[s], tallies[s]
        successors = next_states[row]
        for action in range(costs.shape[1]):
            if costs[row, action] == np.inf:
                continue
            if len(leaves) and not np.isnan(leaves[row, action]):
                add_leaf(tree, entries, tally, parent, action, leaves[row, action])
                continue
            cost = tree[parent].cost + costs[row, action]
            node = reach(
                tree, places, entries, table, tally, lattice, parent, action, cost, successors, reopen
            )
            if node >= 0:
                searches[count], fresh[count] = s, node
                for axis in range(states.shape[2]):
                    fresh_states[count, axis] = successors[action, axis]
                count += 1
    return searches[:count], fresh[:count], fresh_states[:count]
