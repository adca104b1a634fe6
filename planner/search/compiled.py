"""The same A* without Python in its loop, for table values on a model whose states are numbered.

It treats incorrect pairs as CMAX or CMAX++ does. Any other rule's edges come from an `Overlay`, or from
Python one state at a time.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled_for, unsigned
from raycmax.planner.keyed_rows import KeyedRows, row_of
from raycmax.planner.model.compiled_form import AT_GOAL, CompiledModel
from raycmax.planner.model.keys import goal_keys, key_of, mix
from raycmax.planner.search.forest import Forest, SearchResult
from raycmax.planner.search.kernels import (
    ENTRY,
    GOAL,
    INNER,
    NODE,
    TALLY,
    add_leaf,
    add_node,
    close_top,
    improve,
    peek,
    push,
)
from raycmax.planner.search.lockstep import Graph, Limits
from raycmax.planner.search.overlay import (
    ASK,
    FIRST_ROW,
    PLAIN,
    UNCHECKED,
    Affects,
    Overlay,
    describe_signature,
    kernels,
    pointer,
)
from raycmax.planner.search.sweep import Swept

_SLICE = 2048
"""Expansions between looks at the clock."""
_LARGEST_SPARE = 2**21
"""In nodes, some 200 MB. A larger forest is not kept for the next search."""
_LEAST_CHECKED, _MOST_CHECKED, _SEEDS = 256, 8192, 256
"""States in a batch of the overlay, which grows with the search, and the open ones that it starts at."""
_FINISHED, _PAUSED, _MISSED = -1, -2, -3
_NO_EDGES = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
_ROOT_EDGE = np.zeros(1), np.full(1, np.nan)
_spare = threading.local()


@dataclass(frozen=True)
class CompiledRule:
    """What a rule does to the `incorrect` pairs, in a form that needs no Python."""

    incorrect: KeyedRows
    penalty: float = 0.0
    """Their cost, if above 0. Otherwise they become experience leaves."""
    action_values: KeyedRows | None = None
    """The leaves' Q, where it is above the model's cost plus h."""


@dataclass(frozen=True)
class Tables:
    values: KeyedRows
    """V where it is not h."""
    revised: KeyedRows
    """The keys of the states whose edges the rule may change."""
    treatment: CompiledRule | None = None
    goal_threshold: float = 0.0
    affects: Affects | None = None
    """The states whose edges go through the overlay."""
    weight: float = 1.0
    """Of h."""
    swept: Swept = field(default_factory=Swept.none)
    """Takes the place of h."""

    def arguments(self, goal: Floats) -> tuple[Any, ...]:
        """Those of `_run` from `threshold` to `q_values`."""
        treatment = self.treatment or CompiledRule(self.revised)
        q = self.values if treatment.action_values is None else treatment.action_values
        return (
            *(self.goal_threshold, self.weight, self.swept.values),
            *(self.values.slots, self.values["value"], int(goal_keys(goal)[0])),
            *(self.revised.slots, len(self.revised) > 0, self.treatment is not None),
            *(treatment.incorrect.slots, treatment.penalty, q.slots, q["value"]),
        )


def search_compiled(
    graph: Graph,
    model: CompiledModel,
    tables: Tables,
    root: Floats,
    goal: Floats,
    limits: Limits,
    allowed: Bools | None = None,
) -> SearchResult | None:
    """Search from `root` (1, D) to `goal` (1, G). The result is the lockstep loop's at width 1.

    Returns None if the search meets a state that has no number.
    """
    space, states = graph.space, len(model.kinds)
    # Memory that is never written costs nothing, and growing would.
    forest = _borrow_forest(
        states, space.axes, min(states, limits.expansions * space.actions) + 2 * space.actions
    )
    run, overlay = _specialised(), Overlay(graph, model, goal, tables.goal_threshold, tables.affects)
    constants = (
        *(space.lattice, model.kinds, model.offsets, model.costs),
        *(pointer(model.describe), overlay.aim, *tables.arguments(goal)),
    )
    # The root enters as the only edge of a parent that does not exist.
    parent, edges = -1, (model.numbers_of(root), *_ROOT_EDGE)
    budget, tally = limits.expansions, forest.tallies
    if edges[0][0] < 0:
        return None
    began = time.perf_counter()
    while True:
        pause = budget if limits.deadline is None else int(tally["expansions"][0]) + _SLICE
        parent = run(
            *forest.arrays, *constants, *overlay.arrays, parent, *edges, budget, pause, allowed is not None
        )
        if parent == _FINISHED:
            _spare.forest = forest if forest.capacity <= _LARGEST_SPARE else None
            return forest.found(limits.targets)
        forest.reserve(max(int(tally["nodes"][0]), int(tally["heap"][0])) + 2 * space.actions)
        edges = _NO_EDGES
        if parent == _MISSED:
            _check_ahead(overlay, forest, tables.swept, hurried=limits.deadline is not None)
        elif parent != _PAUSED:
            next_states, costs, leaves = graph.expand(forest.states[0, parent][None], goal)
            if allowed is not None:
                costs[:, ~allowed], allowed = np.inf, None
                if limits.reenter:
                    forest.disown_roots()
            numbers = model.numbers_of(next_states[0])
            if np.count_nonzero(costs[0, numbers < 0] < np.inf):
                return None
            edges = (numbers, costs[0], leaves[0] if len(leaves) else np.full(space.actions, np.nan))
        if limits.deadline is not None:
            earlier, began = began, time.perf_counter()
            if 2 * began - earlier >= limits.deadline:  # the next turn will take about as long as this one
                budget = 1


def _check_ahead(overlay: Overlay, forest: Forest, swept: Swept, hurried: bool) -> None:
    """Fill the overlay for the best open state, and for those that will probably follow it."""
    tally = forest.tallies[0]
    seeds = forest.nodes["key"][0, forest.heap["node"][0, : min(tally["heap"], _SEEDS)]]
    most = _LEAST_CHECKED if hurried else min(_LEAST_CHECKED + int(tally["expansions"]) // 8, _MOST_CHECKED)
    overlay.check_around(seeds[seeds >= 0], most, swept.onward)


def _borrow_forest(states: int, axes: int, nodes: int) -> Forest:
    """This thread's last one if it fits: fresh memory would cost more than a short search."""
    forest: Forest | None = vars(_spare).pop("forest", None)
    if (
        forest is None
        or forest.numbered != states
        or forest.states.shape[2] != axes
        or forest.capacity < nodes
    ):
        return Forest(1, axes, nodes, numbered=states)
    forest.clear()
    return forest


def _run(
    all_nodes: Array,
    all_states: Floats,
    all_heaps: Array,
    all_slots: Array,
    tallies: Array,
    lattice: Floats,
    kinds: Array,
    offsets: Array,
    kind_costs: Floats,
    describe: Any,
    aim: Floats,
    threshold: float,
    weight: float,
    swept: Floats,
    value_slots: Array,
    values: Floats,
    goal_key: int,
    revised_slots: Array,
    any_revised: bool,
    treats: bool,
    incorrect_slots: Array,
    penalty: float,
    q_slots: Array,
    q_values: Floats,
    marks: Array,
    overlaid_heads: Array,
    overlaid_costs: Floats,
    parent: int,
    numbers: Ints,
    costs: Floats,
    leaves: Floats,
    budget: int,
    pause: int,
    revise_root: bool,
) -> int:
    """Add `parent`'s edges and search on. Returns a node that Python must expand, or why else it stopped."""
    nodes, states, heap, slots, tally = all_nodes[0], all_states[0], all_heaps[0], all_slots[0], tallies[0]
    given, edges, origin, kind = True, len(costs), 0, unsigned(0)
    revised, key, overlaid = False, 0, -1
    while True:
        so_far = nodes[parent].cost if parent >= 0 else 0.0
        for action in range(edges):
            if overlaid >= 0:
                cost, number = overlaid_costs[overlaid, action], overlaid_heads[overlaid, action]
            elif given:
                cost, number = costs[action], numbers[action]
            else:
                cost, number = kind_costs[kind, action], origin + offsets[kind, action]
            if cost == np.inf:
                continue
            if given and not np.isnan(leaves[action]):
                add_leaf(nodes, heap, tally, parent, action, leaves[action])
                continue
            if revised and row_of(incorrect_slots, mix(key, action)) >= 0:
                if not penalty:
                    leaf = cost + max(0.0, describe(number, aim, states, tally.nodes) - threshold)
                    row = row_of(q_slots, mix(mix(key, goal_key), action))
                    add_leaf(
                        nodes, heap, tally, parent, action, max(leaf, q_values[row]) if row >= 0 else leaf
                    )
                    continue
                cost = penalty
            node = slots[unsigned(number)]
            if node < tally.nodes and nodes[unsigned(node)].key == number:
                improve(nodes, heap, tally, node, parent, action, so_far + cost, False)
                continue
            slots[unsigned(number)] = node = add_node(nodes, tally, number, parent, action, so_far + cost)
            record, value = nodes[unsigned(node)], describe(number, aim, states, node)
            if value == AT_GOAL or (threshold > 0 and value <= threshold):
                record.value, record.ending = 0.0, GOAL
            else:
                row = row_of(value_slots, mix(key_of(states, node, lattice), goal_key)) if len(values) else -1
                value = swept[unsigned(number)] if len(swept) else weight * (value - threshold)
                record.value = values[row] if row >= 0 else value
            push(nodes, heap, tally, node)

        parent = peek(nodes, heap, tally)
        if parent < 0 or nodes[parent].ending != INNER or tally.expansions >= budget:
            tally.best = parent
            return _FINISHED
        if tally.expansions >= pause or max(tally.nodes, tally.heap) + offsets.shape[1] >= len(nodes):
            return _PAUSED
        origin = nodes[parent].key
        mark = marks[origin] if len(marks) and not revise_root else PLAIN
        if mark == UNCHECKED:
            return _MISSED
        close_top(nodes, heap, tally)
        overlaid = mark - FIRST_ROW
        if any_revised:
            key = key_of(states, parent, lattice)
            revised = overlaid < 0 and row_of(revised_slots, key) >= 0
        if revise_root or mark == ASK or (revised and not treats):
            return parent
        given, edges, kind = False, offsets.shape[1], unsigned(kinds[origin])


@cache
def _specialised() -> Callable[..., int]:
    import numba
    from numba import types

    kernels()  # now, and not in the middle of a later search that has a deadline
    real, integer, flag = types.float64, types.int64, types.boolean
    vector, matrix, slots = real[::1], real[:, ::1], integer[:, ::1]
    short, table = types.int32[::1], types.int32[:, ::1]
    nodes, heaps = (numba.from_dtype(dtype)[:, ::1] for dtype in (NODE, ENTRY))
    signature = integer(
        *(nodes, real[:, :, ::1], heaps, table, numba.from_dtype(TALLY)[::1]),
        *(matrix, short, table, matrix, types.FunctionType(describe_signature()), vector, real, real, vector),
        *(slots, real[:], integer, slots, flag, flag, slots, real, slots, real[:], short, table, matrix),
        *(integer, integer[::1], vector, vector, integer, integer, flag),
    )
    return compiled_for(signature, _run)
