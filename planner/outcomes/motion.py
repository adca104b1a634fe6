"""What continuous controls really do: the model's move, and its error as a function of the recent past.

Moves and errors are in the robot's own frame and in typical moves. A *record* is a step's command, the
model's move and the error, R = U + 2 D numbers. A *memory* (L, R) holds the latest records and a running mean
of them, which is how delay, lag and hidden states are seen. T is a number of steps, and F that of the inputs.
"""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled, inlined, unsigned
from raycmax.planner.model.body import Body
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.controls import step_fault
from raycmax.planner.outcomes.feedback import Feedback, Steerer
from raycmax.planner.outcomes.terrain import Terrain
from raycmax.planner.outcomes.trust import manner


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
_UNIT, _PERIOD, _OWN, _REST, _SPAN, _LOW, _HIGH = range(7)


class OutOfTime(Exception):
    """Rollouts were not finished by their deadline, a `time.perf_counter` reading."""


class Network(NamedTuple):
    """Two hidden layers of H units, beside a linear map. It is float32, and its last input is 1."""

    first: Array
    """(F, H)"""
    second: Array
    """(H, H)"""
    last: Array
    """(H, D)"""
    linear: Array
    """(F, D)"""

    def hidden(self, inputs: Array) -> tuple[Array, Array]:
        first = _squash(inputs @ self.first)
        return first, _squash(first @ self.second)

    def __call__(self, inputs: Array) -> Array:
        """(B, F) -> (B, D)"""
        return np.asarray(self.hidden(inputs)[1] @ self.last + inputs @ self.linear)


class Rollouts(NamedTuple):
    """B trajectories."""

    commands: Floats
    """(T, B, U)"""
    states: Floats
    """(T + 1, B, D)"""
    costs: Floats
    """(T, B)"""
    moves: Floats
    """(T, B, D) the expected ones."""
    manners: Array
    """(T, B, Z)"""
    memories: Array
    """(B, L, R) at their ends."""


class _Layout(NamedTuple):
    """The body, as the kernels read it."""

    table: Floats
    """(7, D), whose rows are named above."""
    inner: Ints
    heading: int
    turned: Ints
    controls: int


@dataclass(frozen=True, eq=False)
class Motion:
    body: Body
    network: Network | None = None
    """None while the model has made no error."""
    largest: Floats | None = None
    """(D,) no error is expected beyond these."""
    terrain: Terrain | None = None

    @cached_property
    def _layout(self) -> _Layout:
        body = self.body
        axes = np.vstack([body.units, body.space.periods, body.own, body.rest, body.spans, body.limits])
        return _Layout(
            axes, body.inner, body.heading, np.array(body.turned, np.int64).reshape(-1, 2), len(body.trim)
        )

    @property
    def _remembered(self) -> int:
        """L R, the number of inputs that are the memory. They come first."""
        return (_LAGS + 1) * (len(self.body.trim) + 2 * self.body.space.axes)

    @property
    def width(self) -> int:
        """F: the memory, the command, the model's move, two for each inner axis, the heading's and 1."""
        body = self.body
        return self._remembered + len(body.trim) + body.space.axes + 2 * len(body.inner) + 6

    @property
    def own_inputs(self) -> Bools:
        """(D, F) for each axis, the inputs that are its own moves and errors, and the constant."""
        axes = np.eye(self.body.space.axes, dtype=bool)
        commands = np.zeros((len(axes), len(self.body.trim)), bool)
        own = np.hstack(
            [
                *[commands, axes, axes] * (_LAGS + 1),
                commands,
                axes | np.isin(range(len(axes)), self.body.pushed)[:, None],
            ]
        )
        return np.column_stack([np.pad(own, ((0, 0), (0, self.width - own.shape[1] - 1))), axes.any(axis=1)])

    @property
    def remembered_errors(self) -> Bools:
        """(F,) which inputs are those."""
        axes = self.body.space.axes
        record = np.arange(len(self.body.trim) + 2 * axes) >= len(self.body.trim) + axes
        return np.pad(memory := np.tile(record, _LAGS + 1), (0, self.width - len(memory)))

    @property
    def present_inputs(self) -> Bools:
        """(F,) those that follow the memory."""
        return np.arange(self.width) >= self._remembered

    def pushes(self, inputs: Array) -> Bools:
        """(N, F) -> (N,) whether the model moves any of the axes that are `pushed`."""
        return np.asarray(inputs[:, self._remembered + len(self.body.trim) + self.body.pushed].any(axis=1))

    def mirrored(self, inputs: Array, errors: Array) -> tuple[Array, Array]:
        """With the same steps of the robot's mirror image, if it has one. Three inputs tell which is the real
        one."""
        if (mirror := self.body.mirror) is None:
            return inputs, errors
        moves = mirror[len(self.body.trim) :]
        inner = np.column_stack([moves[self.body.inner], np.ones(len(self.body.inner))])
        signs = np.hstack(
            [*[mirror, moves] * (_LAGS + 1), mirror, inner.ravel(), -1, 1, -1, 1, -1, 1], dtype=np.float32
        )
        return np.vstack([inputs, inputs * signs]), np.vstack([errors, errors * moves.astype(np.float32)])

    def records(self, states: Floats, commands: Floats, model_moves: Floats, errors: Floats) -> Array:
        """(N, R) from arrays in the state's units."""
        own = (self.body.in_own_frame(states, each) * self.body.own for each in (model_moves, errors))
        return np.hstack([commands, *own], dtype=np.float32)

    def memories(self, records: Array, blanks: Array, previous: Ints) -> Array:
        """(N + 1, L, R) before each of N steps, and after the last.

        One that continues no `previous` (N,) step is taken to follow on its `blanks` (N, R).
        """
        return _memories(records, blanks, previous)

    def inputs(self, states: Floats, commands: Floats, model_moves: Floats, memories: Array) -> Array:
        """(N, F) for logged steps."""
        inputs = np.zeros((len(states), self.width), np.float32)
        inputs[:, : self._remembered] = memories.reshape(len(states), -1)
        _describe(self._layout, states.copy(), commands.copy(), model_moves / self.body.units, inputs)
        return inputs

    def roll(
        self,
        model: CheckedModel,
        states: Floats,
        memory: Array,
        commands: Floats,
        feedback: Feedback | None = None,
        deadline: float = np.inf,
    ) -> Rollouts:
        """From states (B, D) or one, with memories (B, L, R) or one, under `commands` (T, B, U)."""
        assert model.bounds
        (steps, count, _), axes = commands.shape, self.body.space.axes
        layout, network = self._layout, self.network
        path, moves = np.empty((steps + 1, count, axes)), np.empty((steps, count, axes))
        inputs, costs = np.zeros((count, self.width), np.float32), np.empty((steps, count))
        path[0], inputs[:, : self._remembered] = states, memory.reshape(*memory.shape[:-2], -1)
        errors = np.zeros((count, axes), np.float32)
        largest = np.zeros(axes) if self.largest is None else self.largest
        commands, steer = np.array(commands, order="C"), feedback and Steerer(self.body, feedback)
        pushed = self.body.pushed
        for step in range(steps):
            if time.perf_counter() > deadline:
                raise OutOfTime
            if steer:
                steer(step, path[step], inputs, commands[step])
            controls = model.bounds.controls(commands[step])
            reached, costs[step] = model.step(path[step], controls)
            row = _compare(layout.table, path[step], reached, costs[step], moves[step])
            if row >= 0:
                raise step_fault(path[step, row], controls[row], costs[step, row])
            _describe(layout, path[step], commands[step], moves[step], inputs)
            if network or self.terrain:
                errors = network(inputs) if network else np.zeros_like(errors)
                if self.terrain:
                    self.terrain.correct(path[step][:, self.body.places] / self.body.unit, inputs, errors)
                if len(pushed):
                    errors[:, pushed] *= (pushes := self.pushes(inputs))[:, None]
            _advance(
                layout, path[step], reached, costs[step], errors, largest, moves[step], inputs, path[step + 1]
            )
            if network and len(pushed):
                self._keep_apart(reached, np.flatnonzero(pushes), path[step + 1], moves[step])
        earlier = np.broadcast_to(
            self._moves_in(memory)[..., _LAGS - 1 :: -1, :], (count, _LAGS, moves.shape[2])
        )
        gains = (moves - np.concatenate([earlier.swapaxes(0, 1), moves])[:steps]) / _LAGS
        return Rollouts(
            commands,
            path,
            costs,
            moves,
            manner(self.body, commands, moves, gains),
            inputs[:, : self._remembered].reshape(count, *memory.shape[-2:]),
        )

    def _keep_apart(self, reached: Floats, rows: Ints, ends: Floats, moves: Floats) -> None:
        """In these rows of (B, D), shift a pushed thing that `ends` nearer than where the model `reached`.

        A plan would otherwise overtake it by passing through it.
        """
        body = self.body
        if len(rows) and len(pushed := body.pushed[: len(body.places)]) == len(body.places):
            thing, robot = np.ix_(rows, pushed), np.ix_(rows, body.places)
            gaps = np.array([each[thing] - each[robot] for each in (reached, ends)])
            wanted, found = np.linalg.norm(gaps, axis=2, keepdims=True)
            shifts = gaps[1] * (wanted / (found + 1e-12) - 1).clip(0)
            ends[thing] += shifts
            moves[thing] += shifts / body.unit

    def _moves_in(self, memories: Array) -> Array:
        """(..., L, R) -> (..., L, D)"""
        controls, axes = len(self.body.trim), self.body.space.axes
        return np.asarray(memories[..., controls : controls + axes] + memories[..., controls + axes :])

    def speed(self, memory: Array) -> float:
        """By its first row: that of the latest step."""
        return float(self.body.speed(self._moves_in(memory)[0]))

    def earlier_move(self, memories: Array) -> Array:
        """(..., L, R) -> (..., D) the oldest that they hold, from which a step's gain is measured."""
        return self._moves_in(memories)[..., _LAGS - 1, :]

    def manners(self, commands: Floats, moves: Floats, memories: Array) -> Array:
        """(N, Z) of logged steps."""
        return manner(self.body, commands, moves, (moves - self.earlier_move(memories)) / _LAGS)


@compiled
def _squash(sums: Array) -> Array:
    """Like tanh, at a quarter of the time. Where it gives y, its slope is (1 − y²) to the power of 1.5."""
    flat = sums.ravel()
    for index in range(len(flat)):
        flat[index] /= np.sqrt(np.float32(1) + flat[index] * flat[index])
    return sums


@inlined
def _remember(memories: Array, row: int, record: Array) -> None:
    """(B, L R or more), and a record (R,)."""
    size = len(record)
    for lag in range(_LAGS - 1, 0, -1):
        for column in range(size):
            memories[row, unsigned(lag * size + column)] = memories[row, unsigned((lag - 1) * size + column)]
    for column in range(size):
        memories[row, column], mean = record[column], unsigned(_LAGS * size + column)
        memories[row, mean] += np.float32(_FORGETTING) * (record[column] - memories[row, mean])


@compiled
def _memories(records: Array, blanks: Array, previous: Ints) -> Array:
    before = np.zeros((len(records) + 1, _LAGS + 1, records.shape[1]), np.float32)
    after = np.zeros((len(records), before[0].size), np.float32)
    for row in range(len(records)):
        if previous[row] >= 0:
            before[row] = after[previous[row]].reshape(before[0].shape)
        else:
            before[row] = blanks[row]
        after[row] = before[row].ravel()
        _remember(after, row, records[row])
    before[-1] = after[-1].reshape(before[0].shape)
    return before


@inlined
def _turn(vectors: Array, row: int, pairs: Ints, cosine: float, sine: float) -> None:
    for pair in range(len(pairs)):
        along, across = vectors[row, pairs[pair, 0]], vectors[row, pairs[pair, 1]]
        vectors[row, pairs[pair, 0]] = cosine * along - sine * across
        vectors[row, pairs[pair, 1]] = sine * along + cosine * across


@compiled
def _describe(layout: _Layout, states: Floats, commands: Floats, moves: Floats, inputs: Array) -> None:
    """Turn the model's `moves` to the robot's frame, and write all the inputs that follow the memory."""
    axes, (table, inner, heading, turned, controls) = states.shape[1], layout
    own, first = states.copy(), (_LAGS + 1) * (controls + 2 * axes)
    for row in range(len(states)):
        cosine, sine = (
            (np.cos(states[row, heading]), np.sin(states[row, heading])) if heading >= 0 else (1.0, 0.0)
        )
        _turn(moves, row, turned, cosine, -sine)
        _turn(own, row, turned, cosine, -sine)
        for control in range(controls):
            inputs[row, first + control] = commands[row, control]
        for axis in range(axes):
            inputs[row, first + controls + axis] = moves[row, axis] * table[_OWN, axis]
        for index in range(len(inner)):
            axis, at = inner[index], first + controls + axes + 2 * index
            value = own[row, axis] - table[_REST, axis]
            if table[_PERIOD, axis]:
                value *= 2 * np.pi / table[_PERIOD, axis]
                inputs[row, at], inputs[row, at + 1] = np.sin(value), np.cos(value) - 1
            else:
                inputs[row, at] = value / table[_SPAN, axis]
        inputs[row, -3], inputs[row, -2], inputs[row, -1] = _HEADING * cosine, _HEADING * sine, 1.0
        inputs[row, -6], inputs[row, -5], inputs[row, -4] = _HEADING * cosine, _HEADING * sine, _HEADING


@compiled
def _compare(table: Floats, states: Floats, reached: Floats, costs: Floats, moves: Floats) -> int:
    """Write the model's moves. A forbidden one is none. Returns the first row with a fault, or -1."""
    for row in range(len(states)):
        for axis in range(states.shape[1]):
            move, period = reached[row, axis] - states[row, axis], table[_PERIOD, axis]
            if not (costs[row] >= 0 and (abs(move) < np.inf or costs[row] == np.inf)):
                return row
            move = move - period * np.rint(move / period) if period else move
            moves[row, axis] = move / table[_UNIT, axis] if costs[row] < np.inf else 0.0
    return -1


@compiled
def _advance(
    layout: _Layout,
    states: Floats,
    reached: Floats,
    costs: Floats,
    errors: Array,
    largest: Floats,
    moves: Floats,
    inputs: Array,
    ends: Floats,
) -> None:
    """Add the errors to the model's next states and moves, and remember the step."""
    axes, (table, _, _, turned, controls) = states.shape[1], layout
    record = np.empty(controls + 2 * axes, np.float32)
    for row in range(len(states)):
        for column in range(controls + axes):
            record[column] = inputs[row, (_LAGS + 1) * len(record) + column]
        for axis in range(axes):
            errors[row, axis] = min(max(errors[row, axis], -largest[axis]), largest[axis])
            record[controls + axes + axis] = errors[row, axis] * table[_OWN, axis]
            moves[row, axis] += errors[row, axis]
        _remember(inputs, row, record)
        _turn(errors, row, turned, inputs[row, -3] / _HEADING, inputs[row, -2] / _HEADING)
        for axis in range(axes):
            end = reached[row, axis] if costs[row] < np.inf else states[row, axis]
            # Only the model itself may lead beyond a limit.
            least, most = min(table[_LOW, axis], end), max(table[_HIGH, axis], end)
            ends[row, axis] = min(max(end + errors[row, axis] * table[_UNIT, axis], least), most)
