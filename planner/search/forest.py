"""The trees of a batch of searches, and what is read from them at the end."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, lean
from raycmax.planner.search.kernels import (
    ENTRY,
    GOAL,
    INNER,
    LEAF,
    NODE,
    SEARCHING,
    TALLY,
    is_claimed,
    rehash,
)

_LARGEST_FIRST_CAPACITY = 2048
_LOOKED_AT = 1024
_FRESH_TALLY = np.array([SEARCHING if name == "best" else 0 for name in TALLY.names or ()])


@dataclass(frozen=True)
class SearchResult:
    """The results of B searches, with N expanded states and R states on their routes in all."""

    actions: Ints
    """(B,) the first action towards the best entry; -1 at a goal or a dead end."""
    values: Floats
    """(B,) the best entry's f; 0 at a goal, inf at a dead end."""
    expansions: Ints
    """(B,)"""
    reached_goal: Bools
    """(B,) whether the best entry is a goal."""
    expanded_counts: Ints
    """(B,) how many of the following rows belong to each search."""
    expanded_states: Floats
    """(N, D)"""
    targets: Floats
    """(N,) the best f less the cost of reaching each expanded state."""
    route_lengths: Ints
    """(B,) how many of the following rows belong to each search."""
    route_states: Floats
    """(R, D) from the root to the best entry, or to the state that an experience leaf starts from."""
    route_actions: Ints
    """(R,) the action planned in each; -1 in the last one, unless it is an experience leaf's."""
    route_values: Floats
    """(R,) the cost to go from each."""

    def split(self) -> list[Self]:
        """One result for each search."""
        counts = [np.ones_like(self.expansions)] * 5 + [self.expanded_counts] * 2
        counts += [np.ones_like(self.expansions)] + [self.route_lengths] * 3
        columns = [
            np.split(getattr(self, field.name), np.cumsum(rows)[:-1])
            for field, rows in zip(fields(self), counts, strict=True)
        ]
        return [type(self)(*parts) for parts in zip(*columns, strict=True)]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


class Forest:
    """One row of nodes, states, open entries and duplicate slots for each search."""

    def __init__(
        self, searches: int, axes: int, most_nodes: int, numbered: int = 0, merging: bool = False
    ) -> None:
        """If the states are `numbered` from 0 up to that, each has a slot of its own, and none is hashed."""
        self._counters = np.empty((searches, _FRESH_TALLY.size), np.int64)  # quicker to fill than records
        self.tallies = self._counters.view(TALLY)[:, 0]
        self.numbered, self.merging = numbered, merging
        self.slots = np.zeros((searches, numbered), np.int32)
        self._allocate(most_nodes if numbered else min(most_nodes, _LARGEST_FIRST_CAPACITY), axes)
        self.clear()

    def clear(self) -> None:
        """Numbered slots stay as they are: a stale one is known by the key of the node that it names."""
        self._counters[:] = _FRESH_TALLY

    def _allocate(self, nodes: int, axes: int) -> None:
        self.capacity = nodes if self.numbered else 1 << nodes.bit_length()
        shape = (len(self.tallies), self.capacity)
        self.nodes, self.heap = np.empty(shape, NODE), np.empty(shape, ENTRY)
        self.states = np.empty((*shape, axes))
        if not self.numbered:
            self.slots = np.full((shape[0], 2 * self.capacity), -1, np.int32)
        self.arrays = self.nodes, self.states, self.heap, self.slots, self.tallies

    def reserve(self, needed: int, searches: Ints | None = None) -> None:
        """Make room for `needed` nodes and entries in every search. Growing drops all but `searches`."""
        if needed < self.capacity:
            return
        kept = (self.nodes, self.heap, self.states)
        if searches is None:
            searches = np.arange(len(self.tallies))
        self._counters = self._counters[searches]
        self.tallies = self._counters.view(TALLY)[:, 0]
        self._allocate(2 * needed, self.states.shape[2])
        for new, old in zip((self.nodes, self.heap, self.states), kept, strict=True):
            old_bytes = old.view(np.uint8)  # NumPy copies records field by field, which is slow
            for row, search in enumerate(searches):
                new.view(np.uint8)[row, : old_bytes.shape[1]] = old_bytes[search]
        if not self.numbered:
            rehash(self.nodes, self.slots, self.tallies, self.merging)

    def disown_roots(self) -> None:
        """From now on, a root's state counts as new when it is reached."""
        self.nodes["key"][:, 0] ^= -1

    def upcoming(self) -> Floats:
        """(N, D) the open states that the first search will probably expand next, the best first."""
        entries = self.heap[0, : min(self.tallies["heap"][0], _LOOKED_AT)]  # a heap's best are near its top
        order = np.lexsort((entries["value"], entries["f"]))
        nodes = order[: _keep_expandable(self.nodes[0], self.heap[0], self.slots[0], self.merging, order)]
        firsts = np.unique(self.nodes["key"][0, nodes], return_index=True)[1]
        return np.asarray(self.states[0, nodes[np.sort(firsts)]])

    def end_before(self, picked: Ints) -> None:
        """End the searches without a round, given as (search, node) pairs with each search's best first."""
        searches, firsts, counts = np.unique(picked[:, 0], return_index=True, return_counts=True)
        self.nodes["expanded"][picked[:, 0], picked[:, 1]] = False
        self.tallies["expansions"][searches] -= counts
        self.tallies["best"][searches] = picked[firsts, 1]

    def found(self, with_targets: bool) -> SearchResult:
        searches, axes = len(self.tallies), self.states.shape[2]
        whole, values, arrived = (
            np.zeros((4, searches), np.int64),
            np.empty(searches),
            np.empty(searches, bool),
        )
        expanded, routed = _count(self.nodes, self.tallies, with_targets, whole, values, arrived)
        states, costs = np.empty((expanded + routed, axes)), np.empty(expanded + routed)
        actions = np.empty(routed, np.int64)
        _harvest(self.nodes, self.states, self.tallies, whole, values, states, costs, actions)
        firsts, expansions, counts, lengths = whole
        return SearchResult(
            *(firsts, values, expansions, arrived, counts, states[routed:], costs[routed:]),
            *(lengths, states[:routed], actions, costs[:routed]),
        )


@lean
def _keep_expandable(nodes: Array, heap: Array, slots: Array, merging: bool, places: Ints) -> int:
    """Overwrite `places` in the heap with the nodes there that still count. Returns how many there are."""
    count = 0
    for place in places:
        node = heap[place].node
        if nodes[node].entry == heap[place].entry and nodes[node].ending == INNER:
            places[count] = node
            count += not (merging and is_claimed(nodes, slots, node))
    return count


@lean
def _count(
    nodes: Array, tallies: Array, with_targets: bool, whole: Ints, values: Floats, arrived: Bools
) -> tuple[int, int]:
    """`whole` (4, B) takes the first actions, the expansions, and the rows of expanded states and of routes.

    Returns the sums of the last two.
    """
    expanded = routed = 0
    for search in range(len(tallies)):
        node, tree = tallies[search].best, nodes[search]
        values[search] = tree[node].cost + tree[node].value if node >= 0 else np.inf
        arrived[search] = node >= 0 and tree[node].ending == GOAL
        whole[0, search], whole[1, search] = -1, tallies[search].expansions
        while node >= 0:
            whole[0, search] = tree[node].action if node else whole[0, search]
            whole[3, search] += tree[node].ending != LEAF
            node = tree[node].parent
        for node in range(tallies[search].nodes * with_targets):
            whole[2, search] += tree[node].expanded
        expanded, routed = expanded + whole[2, search], routed + whole[3, search]
    return expanded, routed


@lean
def _harvest(
    nodes: Array,
    states: Floats,
    tallies: Array,
    whole: Ints,
    values: Floats,
    listed: Floats,
    costs: Floats,
    actions: Ints,
) -> None:
    """List the routes' states and then the expanded ones, each with its cost to go."""
    end, later = 0, len(actions)
    for search in range(len(tallies)):
        tree, end = nodes[search], end + whole[3, search]
        node, row, action = tallies[search].best, end, -1
        while node >= 0:
            if tree[node].ending != LEAF:
                row -= 1
                actions[row], costs[row] = action, values[search] - tree[node].cost
                for axis in range(states.shape[2]):
                    listed[row, axis] = states[search, node, axis]
            action, node = tree[node].action, tree[node].parent
        for node in range(tallies[search].nodes if whole[2, search] else 0):
            if tree[node].expanded:
                costs[later] = values[search] - tree[node].cost
                for axis in range(states.shape[2]):
                    listed[later, axis] = states[search, node, axis]
                later += 1
