"""The compiled steps of A*: open lists and duplicate tables, for both outer loops.

The arguments `nodes`, `states`, `heap` and `slots` are one search's rows of a `Forest`, and `tally` is
its record of counters.
"""

from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats, inlined, lean, unsigned
from raycmax.planner.model.keys import key_of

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
        ("lingers", "i1"),  # for how many moves it has stayed in its cell, where states are merged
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
_CREEP, _MOST_LINGERING = 0.05, 20
"""A move of this share of a cell, or more, is repeated up to so many times until it leaves the cell."""


@inlined
def _before(f: float, value: float, entry: int, other: Any) -> bool:
    """Without branches, whose outcomes here no CPU could predict."""
    tie_won = (value < other.value) | ((value == other.value) & (entry < other.entry))
    return bool((f < other.f) | ((f == other.f) & tie_won))


@inlined
def _rise(heap: Array, place: int, f: float, value: float, entry: int, node: int) -> None:
    """Put an entry into the hole at `place`, or as far above it as it belongs."""
    while place > 0 and _before(f, value, entry, heap[unsigned((place - 1) >> 1)]):
        heap[unsigned(place)] = heap[unsigned((place - 1) >> 1)]
        place = (place - 1) >> 1
    target = heap[unsigned(place)]
    target.f, target.value, target.entry, target.node = f, value, entry, node


@inlined
def push(nodes: Array, heap: Array, tally: Any, node: int) -> None:
    """Open a node whose value is known. One with an infinite value leads nowhere and is left out."""
    record = nodes[unsigned(node)]
    record.status = OPEN
    f = record.cost + record.value
    if f == np.inf:
        return
    # Round to 37 bits, so that sums of the same costs in another order still tie.
    spread = f * 65537.0
    tally.heap += 1
    _rise(heap, tally.heap - 1, spread - (spread - f), record.value, record.entry, node)


@inlined
def _drop_top(heap: Array, tally: Any) -> None:
    """The hole sinks to the bottom, where the last entry nearly always belongs: one comparison a level."""
    tally.heap -= 1
    size = tally.heap
    place, child = 0, 1
    while child < size:
        right = heap[unsigned(child + 1)]
        child += (child + 1 < size) & _before(right.f, right.value, right.entry, heap[unsigned(child)])
        heap[unsigned(place)] = heap[unsigned(child)]
        place, child = child, 2 * child + 1
    last = heap[unsigned(size)]
    _rise(heap, place, last.f, last.value, last.entry, last.node)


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
    record.key, record.value, record.ending, record.expanded = -1, value, LEAF, False
    tally.nodes += 1
    push(nodes, heap, tally, tally.nodes - 1)


@inlined
def add_node(nodes: Array, tally: Any, key: int, parent: int, action: int, cost: float) -> int:
    """A node for a state that is new. It needs a value before it can be pushed."""
    record = nodes[unsigned(tally.nodes)]
    record.key, record.status, record.ending, record.expanded = key, UNVALUED, INNER, False
    _attach(record, tally, parent, action, cost)
    tally.nodes += 1
    return int(tally.nodes - 1)


@inlined
def improve(
    nodes: Array, heap: Array, tally: Any, node: int, parent: int, action: int, cost: float, reopen: bool
) -> None:
    """Re-parent a node if this way to it is cheaper."""
    record = nodes[unsigned(node)]
    if cost < record.cost * (1 - 1e-13) and (reopen or record.status != CLOSED):
        _attach(record, tally, parent, action, cost)
        if record.status != UNVALUED:
            push(nodes, heap, tally, node)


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
    slot = _slot_of(nodes, slots, key)
    if slots[slot] >= 0:
        improve(nodes, heap, tally, slots[slot], parent, action, cost, reopen)
        return -1
    node = slots[slot] = add_node(nodes, tally, key, parent, action, cost)
    for axis in range(states.shape[1]):
        states[node, axis] = next_states[action, axis]
    return node


@inlined
def reach_apart(
    nodes: Array,
    states: Floats,
    tally: Any,
    lattice: Floats,
    parent: int,
    action: int,
    cost: float,
    next_states: Floats,
) -> int:
    """`reach` where states do not repeat: each gets a node, so that a route holds the very states that its
    actions lead to. Only the best in each cell is expanded; see `peek_unclaimed`."""
    node = add_node(nodes, tally, key_of(next_states, action, lattice), parent, action, cost)
    moved = 0.0
    for axis in range(states.shape[1]):
        states[node, axis] = next_states[action, axis]
        if parent >= 0:
            moved = max(moved, abs(states[node, axis] - states[parent, axis]) * lattice[0, axis])
    nodes[node].lingers = 0
    if moved > _CREEP and nodes[node].key == nodes[parent].key:
        earlier = nodes[parent].lingers
        if not earlier or (earlier < _MOST_LINGERING and nodes[parent].action == action):
            nodes[node].lingers = earlier + 1
    return node


@inlined
def _slot_of(nodes: Array, slots: Array, key: int) -> int:
    mask = len(slots) - 1
    slot = key & mask
    while slots[slot] >= 0 and nodes[slots[slot]].key != key:
        slot = (slot + 1) & mask
    return int(slot)


@inlined
def unvalue(nodes: Array, slots: Array, key: int, cost: float) -> int:
    """Take the value from the node with this key if `cost` is a cheaper way there. Returns it then, or -1."""
    node = int(slots[_slot_of(nodes, slots, key)])
    if node < 0 or nodes[node].status == UNVALUED or cost >= nodes[node].cost * (1 - 1e-13):
        return -1
    nodes[node].status = UNVALUED
    return node


@inlined
def is_claimed(nodes: Array, slots: Array, node: int) -> bool:
    return bool(not nodes[node].lingers and slots[_slot_of(nodes, slots, nodes[node].key)] >= 0)


@inlined
def peek_unclaimed(nodes: Array, heap: Array, slots: Array, tally: Any) -> int:
    """`peek`, dropping the states in whose cell another has been expanded."""
    node = peek(nodes, heap, tally)
    while node >= 0 and nodes[node].ending == INNER and is_claimed(nodes, slots, node):
        _drop_top(heap, tally)
        node = peek(nodes, heap, tally)
    return node


@inlined
def claim(nodes: Array, slots: Array, node: int) -> None:
    slots[_slot_of(nodes, slots, nodes[node].key)] = node


@lean
def rehash(nodes: Array, slots: Array, tallies: Array, merging: bool) -> None:
    """Fill every search's empty duplicate table from its nodes."""
    for search in range(len(tallies)):
        for node in range(tallies[search].nodes):
            if nodes[search, node].ending != LEAF and (nodes[search, node].expanded or not merging):
                claim(nodes[search], slots[search], node)
