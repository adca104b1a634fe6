"""All that a rollout does between two calls of the model, as one kernel. `Motion` explains the letters."""

from typing import Any, NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Array, Floats, inlined, lean, unsigned
from raycmax.common.dense import SLACK, affine, aligned
from raycmax.planner.model.controls import write_controls
from raycmax.planner.outcomes.feedback import Steering, steer
from raycmax.planner.outcomes.motion_inputs import (
    HIGH,
    LOW,
    MOTION,
    OWN,
    PERIOD,
    UNIT,
    Layout,
    describe,
    remember,
    turn,
)
from raycmax.planner.outcomes.terrain import find_regions

_LAGS = MOTION.lags


class Laws(NamedTuple):
    """A `Motion`'s errors. Each row of weights is one output's, and is followed by `SLACK` zeros."""

    first: Array
    """(H + D, F): the first hidden layer and the linear map. Without a network it has no rows."""
    second: Array
    last: Array
    """(H, H) and (D, H)"""
    largest: Floats
    places: Floats
    regions: Array
    local: Array
    """As `Terrain.laws`."""


class Work(NamedTuple):
    """What B rollouts have come to. The arrays that have a step's axis are those of `Rollouts`."""

    bounds: Floats
    """(2, U) of the controls."""
    commands: Floats
    controls: Floats
    """(B, U) for the next call of the model."""
    path: Floats
    costs: Floats
    """With a row to spare."""
    moves: Floats
    columns: Floats
    """(3 D + 4, B) the step's states, its moves, its errors, and the circle of `describe`."""
    inputs: Array
    """(F, B), and the same as `flat[: F B]`."""
    flat: Array
    """The inputs and each layer's sums, each with a row of zeros as its bias, and then the records."""

    @classmethod
    def begin(cls, bounds: Floats, commands: Floats, moves: Floats, laws: Laws, width: int) -> Self:
        (steps, count, controls), axes = commands.shape, moves.shape[2]
        rows = width + 2 * len(laws.second) + 4 * axes + controls + 3
        flat = aligned(rows * count + 3 * SLACK)
        return cls(
            *(bounds, np.array(commands, np.float64, order="C"), np.empty((count, controls))),
            *(np.empty((steps + 1, count, axes)), np.empty((steps + 1, count)), moves),
            *(np.zeros((3 * axes + 4, count)), flat[: width * count].reshape(width, count), flat),
        )


@inlined
def between(step: int, reached: Floats, layout: Layout, laws: Laws, steering: Steering, work: Work) -> int:
    """End the step before this one, given what the model `reached` and cost. Then write this one's controls.

    Returns the first row for which the model's answer has a fault, or -1.
    """
    if step:
        axes, columns = len(laws.largest), work.columns
        states, moves, errors = columns[:axes], columns[axes : 2 * axes], columns[2 * axes : 3 * axes]
        fault = _compare(layout.table, work.path[step - 1], reached, work.costs[step - 1], states, moves)
        if fault >= 0:
            return fault
        describe(layout, states, work.commands[step - 1], moves, columns[3 * axes :], work.inputs)
        if len(laws.first) or len(laws.local):
            _predict(step - 1, layout, laws, work, errors)
        _advance(step - 1, reached, layout, laws.largest, work)
        if len(laws.first) and len(layout.pushed) >= len(layout.places) > 0:
            _keep_apart(step - 1, reached, layout, work)
    if step < len(work.commands):
        steer(step, work.path[step], work.inputs, work.commands[step], steering)
        write_controls(work.commands[step], work.bounds, work.controls)
    return -1


@lean
def roll_compiled(
    call: Any,
    first: int,
    last: int,
    reached: Floats,
    layout: Layout,
    laws: Laws,
    steering: Steering,
    work: Work,
) -> int:
    """These steps of `between`, with a `compiled_step`. It returns an earlier step if the model has failed
    before that."""
    for step in range(first, last):
        if step and not call(work.path[step - 1], work.controls, reached, work.costs[step - 1]):
            return step
        if between(step, reached, layout, laws, steering, work) >= 0:
            return step
    return last


@inlined
def _compare(
    table: Floats, starts: Floats, reached: Floats, costs: Floats, states: Floats, moves: Floats
) -> int:
    """Write the states and the model's moves as columns. A forbidden move is none."""
    faults = 0
    for axis in range(len(states)):
        period, scale = table[PERIOD, axis], 1 / table[UNIT, axis]
        turns = 1 / period if period else 0.0
        for row in range(len(costs)):
            states[axis, row], moves[axis, row] = starts[row, axis], reached[row, axis]
        for row in range(len(costs)):
            move = moves[axis, row] - states[axis, row] if costs[row] < np.inf else 0.0
            moves[axis, row] = (move - period * np.rint(move * turns)) * scale
            faults += (not abs(move) < np.inf) | (not costs[row] >= 0)
    for row in range(len(costs) if faults else 0):
        for axis in range(len(states)):
            if not (costs[row] >= 0 and abs(moves[axis, row]) < np.inf):
                return row
    return -1


@inlined
def _layer(weights: Array, inputs: Array, count: int, sums: Array, squashed: int) -> None:
    """`affine` with the roles swapped, so that its lanes are the robots. See `Network` for the squashing."""
    for output in range(len(weights)):
        affine(
            weights[output],
            weights.shape[1] - SLACK,
            np.float32(-np.inf),
            inputs,
            count,
            sums[output * count :],
        )
    for index in range(squashed * count):
        sums[index] /= np.sqrt(np.float32(1) + sums[index] * sums[index])


@inlined
def _pushes(layout: Layout, work: Work, row: int) -> bool:
    moved = False
    for axis in layout.pushed:
        moved |= work.columns[work.path.shape[2] + axis, row] != 0
    return moved


@lean
def _predict(step: int, layout: Layout, laws: Laws, work: Work, errors: Floats) -> None:
    (axes, count), units, flat = errors.shape, len(laws.second), work.flat
    first = flat[work.inputs.size + count :]
    second = first[(units + axes) * count + SLACK :]
    last = second[(units + 1) * count + SLACK :]
    _layer(laws.first, flat, count, first, units)
    for axis in range(axes):
        linear = first[(units + axis) * count :]
        for row in range(count):
            errors[axis, row], linear[row] = linear[row] if units else 0.0, 0.0
    if units:
        _layer(laws.second, first, count, second, units)
        for index in range(count):
            second[units * count + index] = 0.0
        _layer(laws.last, second, count, last, 0)
        for axis in range(axes):
            for row in range(count):
                errors[axis, row] += last[unsigned(axis * count + row)]
    if len(laws.local):
        points, found = work.columns[: len(layout.places)], work.columns[-2:]
        for index in range(len(points)):
            for row in range(count):
                points[index, row] = (
                    work.path[step, row, layout.places[index]] / layout.table[UNIT, layout.places[0]]
                )
        find_regions(points, laws.places, laws.regions, found, work.costs[step + 1])
        for row in range(count):
            for axis in range(axes if found[0, row] >= 0 else 0):
                errors[axis, row] = 0.0
                for index in range(len(work.inputs)):
                    errors[axis, row] += work.inputs[index, row] * laws.local[int(found[0, row]), index, axis]
    for row in range(count if len(layout.pushed) else 0):
        if not _pushes(layout, work, row):
            for axis in layout.pushed:
                errors[axis, row] = 0.0


@lean
def _advance(step: int, reached: Floats, layout: Layout, largest: Floats, work: Work) -> None:
    """Add the errors to the model's next states and moves, and remember the step."""
    (count, axes), table, controls, columns = (
        reached.shape,
        layout.table,
        work.controls.shape[1],
        work.columns,
    )
    size, errors = (controls + 2 * axes) * count, columns[2 * axes : 3 * axes]
    records, present = work.flat[-size:], work.flat[(_LAGS + 1) * size :]
    for index in range((controls + axes) * count):
        records[index] = present[index]
    for axis in range(axes):
        most, own, recorded = largest[axis], table[OWN, axis], records[(controls + axes + axis) * count :]
        for row in range(count):
            errors[axis, row] = min(max(errors[axis, row], -most), most)
            recorded[row] = errors[axis, row] * own
        for row in range(count):
            work.moves[step, row, axis] = columns[axes + axis, row] + errors[axis, row]
    remember(work.flat, records)
    turn(errors, layout.turned, columns[3 * axes :], 1.0)
    starts, ends, costs = work.path[step], work.path[step + 1], work.costs[step]
    for axis in range(axes):
        low, high, unit = table[LOW, axis], table[HIGH, axis], table[UNIT, axis]
        for row in range(count):
            end = reached[row, axis] if costs[row] < np.inf else starts[row, axis]
            # Only the model itself may lead beyond a limit.
            ends[row, axis] = min(max(end + errors[axis, row] * unit, min(low, end)), max(high, end))


@lean
def _keep_apart(step: int, reached: Floats, layout: Layout, work: Work) -> None:
    """Shift a pushed thing that ends nearer than the model has it, or a plan would pass through it."""
    ends, places, pushed = work.path[step + 1], layout.places, layout.pushed
    for row in range(len(ends)):
        wanted = found = 0.0
        for index in range(len(places) if _pushes(layout, work, row) else 0):
            wanted += (reached[row, pushed[index]] - reached[row, places[index]]) ** 2
            found += (ends[row, pushed[index]] - ends[row, places[index]]) ** 2
        share = np.sqrt(wanted) / (np.sqrt(found) + 1e-12) - 1
        for index in range(len(places) if share > 0 else 0):
            shift = share * (ends[row, pushed[index]] - ends[row, places[index]])
            ends[row, pushed[index]] += shift
            work.moves[step, row, pushed[index]] += shift / layout.table[UNIT, places[0]]
