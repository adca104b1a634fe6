"""The same A* without Python in its loop, for table values on a model that is compiled.

Only a state in which the model is known to be wrong goes back to Python, for the rule to revise.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from raycmax.planner.arrays import Array, Bools, Floats, compiled_for
from raycmax.planner.checked_model import REQUIRED_METHODS
from raycmax.planner.forest import Forest, Found
from raycmax.planner.kernels import (
    ENTRY,
    GOAL,
    INNER,
    NODE,
    TALLY,
    add_leaf,
    close_top,
    peek,
    push,
    reach,
)
from raycmax.planner.keyed_rows import KeyedRows, row_of
from raycmax.planner.keys import goal_keys, mix
from raycmax.planner.lockstep import Graph, Limits

AT_GOAL = -1.0
_SLICE = 2048
"""Expansions between looks at the clock."""
_FINISHED, _PAUSED = -1, -2


@dataclass(frozen=True)
class CompiledModel:
    """What a model's optional `compiled()` returns: Numba functions that agree with its methods.

    `successors(states, row, flags, numbers, next_states, costs)` fills (A, D) and (A,) for `states[row]`.
    `estimate(states, row, goal, flags, numbers)` returns its heuristic, or `AT_GOAL`. `goal` is (1, G).
    All arrays are float64, except `flags`.
    """

    successors: Callable[..., None]
    estimate: Callable[..., float]
    flags: Array
    """2-D uint8, the model's own."""
    numbers: Floats
    """2-D, the model's own."""


def has_compiled_form(model: Any) -> bool:
    """Whether `model.compiled()` speaks for it: not if a subclass has overridden one of its methods."""
    owner = next((cls for cls in type(model).__mro__ if "compiled" in vars(cls)), None)
    return owner is not None and all(
        getattr(getattr(model, name), "__func__", None) is getattr(owner, name, None)
        for name in REQUIRED_METHODS
    )


@dataclass(frozen=True)
class Tables:
    values: KeyedRows
    """V where it is not h."""
    revised: KeyedRows
    """The keys of the states whose edges the rule may change."""
    goal_threshold: float = 0.0


def search_compiled(
    graph: Graph,
    model: CompiledModel,
    tables: Tables,
    root: Floats,
    goal: Floats,
    limits: Limits,
    allowed: Bools | None = None,
) -> Found:
    """Search from `root` (1, D) to `goal` (1, G). The result is the lockstep loop's at width 1."""
    space = graph.space
    forest = Forest(1, space.axes, 1 + limits.expansions * space.actions)
    successor_type, estimate_type, run = _specialised()
    functions = _pointer(model.successors, successor_type), _pointer(model.estimate, estimate_type)
    lookups = tables.values.slots, tables.values["value"], int(goal_keys(goal)[0]), tables.revised.slots
    # The root enters as the only edge of a parent that does not exist.
    parent, edges = -1, (root, np.zeros(1), np.full(1, np.nan))
    budget, tally = limits.expansions, forest.tallies[0]
    while True:
        pause = budget if limits.deadline is None else int(tally["expansions"]) + _SLICE
        parent = run(
            *(array[0] for array in (forest.nodes, forest.states, forest.heap, forest.slots)),
            *(forest.tallies, space.lattice, *functions, model.flags, model.numbers, goal, *lookups),
            *(tables.goal_threshold, parent, *edges, space.actions, budget, pause, allowed is not None),
        )
        if parent == _FINISHED:
            return forest.found(limits.targets)
        forest.reserve(max(int(tally["nodes"]), int(tally["heap"])) + 2 * space.actions)
        edges = (root[:0], np.zeros(0), np.zeros(0))
        if parent != _PAUSED:
            next_states, costs, leaves = graph.expand(forest.states[0, parent][None], goal)
            if allowed is not None:
                costs[:, ~allowed], allowed = np.inf, None
                if limits.reenter:
                    forest.disown_roots()
            edges = (next_states[0], costs[0], leaves[0] if len(leaves) else np.full(space.actions, np.nan))
        if limits.deadline is not None and time.perf_counter() >= limits.deadline:
            budget = 0


def _run(
    nodes: Array,
    states: Floats,
    heap: Array,
    slots: Array,
    tallies: Array,
    lattice: Floats,
    successors: Any,
    estimate: Any,
    flags: Array,
    numbers: Floats,
    goal: Floats,
    value_slots: Array,
    values: Floats,
    goal_key: int,
    revised_slots: Array,
    threshold: float,
    parent: int,
    next_states: Floats,
    costs: Floats,
    leaves: Floats,
    actions: int,
    budget: int,
    pause: int,
    revise_root: bool,
) -> int:
    """Add `parent`'s edges and search on. Returns a node that Python must expand, or why else it stopped."""
    tally = tallies[0]
    own_states, own_costs = np.empty((actions, states.shape[1])), np.empty(actions)
    given = len(costs)
    for action in range(given):
        own_costs[action] = costs[action]
        for axis in range(states.shape[1]):
            own_states[action, axis] = next_states[action, axis]
    edges = given
    while True:
        so_far = nodes[parent].cost if parent >= 0 else 0.0
        for action in range(edges):
            if own_costs[action] == np.inf:
                continue
            if given and not np.isnan(leaves[action]):
                add_leaf(nodes, heap, tally, parent, action, leaves[action])
                continue
            cost = so_far + own_costs[action]
            node = reach(nodes, states, heap, slots, tally, lattice, parent, action, cost, own_states, False)
            if node >= 0:
                value = estimate(own_states, action, goal, flags, numbers)
                if value == AT_GOAL or (threshold > 0 and value <= threshold):
                    nodes[node].value, nodes[node].ending = 0.0, GOAL
                else:
                    row = row_of(value_slots, mix(nodes[node].key, goal_key)) if len(values) else -1
                    nodes[node].value = values[row] if row >= 0 else value - threshold
                push(nodes, heap, tally, node)

        parent = peek(nodes, heap, tally)
        if parent < 0 or nodes[parent].ending != INNER or tally.expansions >= budget:
            tally.best = parent
            return _FINISHED
        if tally.expansions >= pause or max(tally.nodes, tally.heap) + actions >= len(nodes):
            return _PAUSED
        close_top(nodes, heap, tally)
        if revise_root or row_of(revised_slots, nodes[parent].key) >= 0:
            return parent
        successors(states, parent, flags, numbers, own_states, own_costs)
        edges, given = actions, 0


@cache
def _specialised() -> tuple[Any, Any, Callable[..., int]]:
    """The two function types, and `_run` compiled for them: one machine code, which can be cached,
    serves every model."""
    import numba
    from numba import types

    vector, matrix, flags = types.float64[::1], types.float64[:, ::1], types.uint8[:, ::1]
    integer, slots = types.int64, types.int64[:, ::1]
    successors = types.void(matrix, integer, flags, matrix, matrix, vector)
    estimate = types.float64(matrix, integer, matrix, flags, matrix)
    nodes, heap, tallies = (numba.from_dtype(dtype)[::1] for dtype in (NODE, ENTRY, TALLY))
    signature = integer(
        *(nodes, matrix, heap, types.int32[::1], tallies, matrix),
        *(types.FunctionType(successors), types.FunctionType(estimate), flags, matrix, matrix),
        *(slots, types.float64[:], integer, slots, types.float64),
        *(integer, matrix, vector, vector, integer, integer, integer, types.boolean),
    )
    return successors, estimate, compiled_for(signature, _run)


@cache
def _pointer(function: Any, signature: Any) -> Any:
    from numba.core.types import CompileResultWAP

    function.compile(signature)
    return CompileResultWAP(function.overloads[signature.args])
