"""What a `Motion` predicts from. The B robots are on the last axis, along which loops use vector
instructions."""

from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, inlined, lean, unsigned
from raycmax.planner.model.body import Body


class _Constants(NamedTuple):
    lags: int = 3
    forgetting: float = 0.15
    """The latest record's share of the running mean, which stands for longer lags, and for a wind that
    drifts."""
    recalled: int = 40
    """Steps from which a memory is built."""
    heading_weight: float = 0.125
    """Few errors depend on the heading, and a first lap has seen few headings."""


MOTION = _Constants()
_LAGS, _FORGETTING, _HEADING = MOTION.lags, MOTION.forgetting, MOTION.heading_weight
UNIT, PERIOD, OWN, REST, SPAN, LOW, HIGH = range(7)
_SINE = tuple(float((-1) ** power / np.arange(1.0, 2 * power + 2).prod()) for power in range(7, -1, -1))
_COSINE = tuple(float((-1) ** power / np.arange(1.0, 2 * power + 1).prod()) for power in range(8, -1, -1))


class Layout(NamedTuple):
    """The body, as the kernels read it."""

    table: Floats
    """(7, D), whose rows are named above."""
    inner: Ints
    places: Ints
    pushed: Ints
    turned: Ints
    heading: int

    @classmethod
    def of(cls, body: Body) -> Self:
        table = np.vstack([body.units, body.space.periods, body.own, body.rest, body.spans, body.limits])
        inner, places, pushed, turned = (
            np.array(axes, np.int64) for axes in (body.inner, body.places, body.pushed, body.turned)
        )
        return cls(table, inner, places, pushed, turned.reshape(-1, 2), int(body.heading))


@inlined
def _on_circle(angles: Floats, cosines: Floats) -> None:
    """Leaves the sines in `angles`. A call of the C library would take one number at a time."""
    for row in range(len(angles)):
        halves = np.rint(angles[row] / np.pi)
        rest, sign = angles[row] - halves * np.pi, 1 - 2 * abs(halves - 2 * np.rint(halves / 2))
        sine = cosine = 0.0
        for term in _SINE:
            sine = sine * (rest * rest) + term
        for term in _COSINE:
            cosine = cosine * (rest * rest) + term
        angles[row], cosines[row] = sign * sine * rest, sign * cosine


@inlined
def turn(vectors: Floats, pairs: Ints, circle: Floats, sign: float) -> None:
    """(D, B) by the angles whose sines and cosines are the first rows of `circle`, or with −1 back."""
    for pair in range(len(pairs)):
        along, across = vectors[pairs[pair, 0]], vectors[pairs[pair, 1]]
        for row in range(len(along)):
            sine, cosine, first, second = sign * circle[0, row], circle[1, row], along[row], across[row]
            along[row], across[row] = cosine * first - sine * second, sine * first + cosine * second


@lean
def describe(
    layout: Layout, states: Floats, commands: Floats, moves: Floats, circle: Floats, inputs: Array
) -> None:
    """Write all the inputs (F, B) that follow the memory, given the `commands` (B, U).

    The states and the model's `moves`, each (D, B), are turned to the robot's frame. `circle` (4, B) is left
    with the headings.
    """
    table, (axes, count), controls = layout.table, states.shape, commands.shape[1]
    for row in range(count):
        circle[0, row] = states[layout.heading, row] if layout.heading >= 0 else 0.0
    _on_circle(circle[0], circle[1])
    turn(moves, layout.turned, circle, -1.0)
    turn(states, layout.turned, circle, -1.0)
    first = (_LAGS + 1) * (controls + 2 * axes)
    for control in range(controls):
        for row in range(count):
            inputs[unsigned(first + control), row] = commands[row, control]
    for axis in range(axes):
        written, own = inputs[first + controls + axis], table[OWN, axis]
        for row in range(count):
            written[row] = moves[axis, row] * own
    for index in range(len(layout.inner)):
        axis, at = layout.inner[index], first + controls + axes + 2 * index
        values, rest, period = states[axis], table[REST, axis], table[PERIOD, axis]
        scale = 2 * np.pi / period if period else 1 / table[SPAN, axis]
        for row in range(count):
            circle[2, row], circle[3, row] = (values[row] - rest) * scale, 1.0
        if period:
            _on_circle(circle[2], circle[3])
        for row in range(count):
            inputs[unsigned(at), row], inputs[unsigned(at + 1), row] = circle[2, row], circle[3, row] - 1
    for first, constant in ((len(inputs) - 6, _HEADING), (len(inputs) - 3, 1.0)):
        cosines, sines, constants = inputs[first], inputs[first + 1], inputs[first + 2]
        for row in range(count):
            cosines[row], sines[row], constants[row] = (
                _HEADING * circle[1, row],
                _HEADING * circle[0, row],
                constant,
            )


@inlined
def remember(memories: Array, records: Array) -> None:
    """(L R B or more,), and the latest records (R B,)."""
    size = len(records)
    for lag in range(_LAGS - 1, 0, -1):
        older, newer = memories[lag * size :], memories[(lag - 1) * size :]
        for index in range(size):
            older[index] = newer[index]
    means = memories[_LAGS * size :]
    for index in range(size):
        memories[index] = records[index]
        means[index] += np.float32(_FORGETTING) * (records[index] - means[index])


@lean
def recall(records: Array, blanks: Array, previous: Ints, before: Array, after: Array) -> None:
    """Write the memories (N, L R) before and after each step, as `Motion.memories` has them."""
    for row in range(len(records)):
        for index in range(before.shape[1]):
            kept = after[previous[row], index] if previous[row] >= 0 else blanks[row, index % blanks.shape[1]]
            before[row, index] = after[row, index] = kept
        remember(after[row], records[row])
