"""The compiled steps of A*: open lists and duplicate tables, for both outer loops.

The arguments `nodes`, `states`, `heap` and `slots` are one search's rows of a `Forest`, and `tally` is
its record of counters.
"""

from typing import Any

import numpy as np

from raycmax.planner.arrays import Array, Floats, compiled, inlined
from raycmax.planner.keys import key_of

NODE = np.dtype(
    [
        ("cost", "f8"),  # from the root
        ("value", "f8"),
        ("key", "i8"),
        ("parent", "i4"),
        ("action", "i4"),
        ("entry", "i4"),  # its one valid entry in the heap; older ones are skipped when they come up
        ("status", "i1"),
        ("ending", "i1"),
        ("expanded", "?"),
    ],
    align=True,
)
ENTRY = np.dtype([("f", "f8"), ("value", "f8"), ("entry", "i4"), ("node", "i4")], align=True)
TALLY = np.dtype(
    [(name, "i8") for name in ("nodes", "heap", "entries", "expansions", "best", "width", "newest")]
)

UNVALUED, OPEN, CLOSED = range(3)
"""A node's status."""
INNER, GOAL, LEAF = range(3)
"""Whether popping a node ends the search, and why."""
SEARCHING, DEAD_END = -2, -1
"""A tally's `best` while it is not a node."""


@inlined
def _before(f: float, value: float, entry: int, other: Any) -> bool:
    if f != other.f:
        return bool(f < other.f)
    if value != other.value:
        return bool(value < other.value)
    return bool(entry < other.entry)


@inlined
def push(nodes: Array, heap: Array, tally: Any, node: int) -> None:
    """Open a node whose value is known. One with an infinite value leads nowhere and is left out."""
    record = nodes[node]
    record.status = OPEN
    f, value, entry = record.cost + record.value, record.value, record.entry
    if f == np.inf:
        return
    # Round to 37 bits, so that sums of the same costs in another order still tie.
    spread = f * 65537.0
    f = spread - (spread - f)
    place = tally.heap
    tally.heap += 1
    while place > 0 and _before(f, value, entry, heap[(place - 1) >> 1]):
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    target = heap[place]
    target.f, target.value, target.entry, target.node = f, value, entry, node


@inlined
def _drop_top(heap: Array, tally: Any) -> None:
    tally.heap -= 1
    size = tally.heap
    f, value, entry = heap[size].f, heap[size].value, heap[size].entry
    place, child = 0, 1
    while child < size:
        right = heap[child + 1]
        if child + 1 < size and _before(right.f, right.value, right.entry, heap[child]):
            child += 1
        if _before(f, value, entry, heap[child]):
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = heap[size]


@inlined
def peek(nodes: Array, heap: Array, tally: Any) -> int:
    """The best open node, or `DEAD_END`."""
    while tally.heap > 0:
        if nodes[heap[0].node].entry == heap[0].entry:
            return int(heap[0].node)
        _drop_top(heap, tally)
    return DEAD_END


@inlined
def close_top(nodes: Array, heap: Array, tally: Any) -> None:
    """Take the node that `peek` returned for expansion."""
    record = nodes[heap[0].node]
    record.status, record.expanded = CLOSED, True
    tally.expansions += 1
    _drop_top(heap, tally)


@inlined
def _attach(record: Any, tally: Any, parent: int, action: int, cost: float) -> None:
    record.parent, record.action, record.cost, record.entry = parent, action, cost, tally.entries
    tally.entries += 1


@inlined
def add_leaf(nodes: Array, heap: Array, tally: Any, parent: int, action: int, value: float) -> None:
    """Open an entry without a successor, worth `value` from its parent on."""
    record = nodes[tally.nodes]
    _attach(record, tally, parent, action, nodes[parent].cost)
    record.value, record.ending, record.expanded = value, LEAF, False
    tally.nodes += 1
    push(nodes, heap, tally, tally.nodes - 1)


@inlined
def reach(
    nodes: Array,
    states: Floats,
    heap: Array,
    slots: Array,
    tally: Any,
    lattice: Floats,
    parent: int,
    action: int,
    cost: float,
    next_states: Floats,
    reopen: bool,
) -> int:
    """Offer a way to `next_states[action]`. Returns the node if it is new and needs a value, else -1."""
    key = key_of(next_states, action, lattice)
    mask = len(slots) - 1
    slot = key & mask
    while slots[slot] >= 0 and nodes[slots[slot]].key != key:
        slot = (slot + 1) & mask
    node = int(slots[slot])
    if node < 0:
        node = slots[slot] = int(tally.nodes)
        tally.nodes += 1
        record = nodes[node]
        record.key, record.status, record.ending, record.expanded = key, UNVALUED, INNER, False
        _attach(record, tally, parent, action, cost)
        for axis in range(states.shape[1]):
            states[node, axis] = next_states[action, axis]
        return node
    record = nodes[node]
    if cost < record.cost * (1 - 1e-13) and (reopen or record.status != CLOSED):
        _attach(record, tally, parent, action, cost)
        if record.status != UNVALUED:
            push(nodes, heap, tally, node)
    return -1


@compiled
def rehash(nodes: Array, slots: Array, tallies: Array) -> None:
    """Fill every search's empty duplicate table from its nodes."""
    mask = slots.shape[1] - 1
    for search in range(len(tallies)):
        for node in range(tallies[search].nodes):
            if nodes[search, node].ending != LEAF:
                slot = nodes[search, node].key & mask
                while slots[search, slot] >= 0:
                    slot = (slot + 1) & mask
                slots[search, slot] = node
