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

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.common.dense import SLACK
from raycmax.planner.model.body import Body
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.compiled_step import compiled_step
from raycmax.planner.model.controls import step_fault
from raycmax.planner.outcomes.feedback import Feedback, Steering
from raycmax.planner.outcomes.motion_inputs import MOTION, Layout, describe, recall
from raycmax.planner.outcomes.rolling import Laws, Work, between, roll_compiled
from raycmax.planner.outcomes.terrain import Terrain
from raycmax.planner.outcomes.trust import manner

_LAGS = MOTION.lags
_TIMED_STEPS = 4
"""Those that a compiled model makes between two looks at the clock."""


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


@dataclass(frozen=True, eq=False)
class Motion:
    body: Body
    network: Network | None = None
    """None while the model has made no error."""
    largest: Floats | None = None
    """(D,) no error is expected beyond these."""
    terrain: Terrain | None = None

    @cached_property
    def _layout(self) -> Layout:
        return Layout.of(self.body)

    @cached_property
    def _laws(self) -> Laws:
        axes, none = self.body.space.axes, np.empty((0, 0))
        first, second, last, linear = self.network or [none] * 4
        first, second, last = (
            np.pad(np.array(each.T, np.float32, order="C"), ((0, 0), (0, SLACK)))
            for each in (np.hstack([first, linear]), second, last)
        )
        places, regions, local = self.terrain[:3] if self.terrain else (none, np.empty(0), none[..., None])
        return Laws(
            *(
                first,
                second,
                last,
                np.array(np.zeros(axes) if self.largest is None else self.largest, np.float64),
            ),
            *(
                np.array(places, np.float64, order="C"),
                regions.astype(np.int64),
                np.array(local, np.float32, order="C"),
            ),
        )

    @cached_property
    def _remembered(self) -> int:
        """L R, the number of inputs that are the memory. They come first."""
        return (_LAGS + 1) * (len(self.body.trim) + 2 * self.body.space.axes)

    @cached_property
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
        before, after = np.zeros((2, len(records) + 1, self._remembered), np.float32)
        recall(records, blanks, previous, before, after)
        before[-1] = after[len(records) - 1]
        return np.asarray(before.reshape(len(before), _LAGS + 1, -1))

    def inputs(self, states: Floats, commands: Floats, model_moves: Floats, memories: Array) -> Array:
        """(N, F) for logged steps."""
        inputs, circle = np.zeros((self.width, len(states)), np.float32), np.empty((4, len(states)))
        inputs[: self._remembered] = memories.reshape(len(states), -1).T
        moves = (model_moves / self.body.units).T.copy()
        describe(self._layout, states.T.copy(), commands.copy(), moves, circle, inputs)
        return inputs.T.copy()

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
        earlier = np.empty((_LAGS + steps, count, axes))
        work = Work.begin(model.bounds.ends, commands, earlier[_LAGS:], self._laws, self.width)
        work.path[0], memories = states, work.inputs[: self._remembered].T
        memories[:] = memory.reshape(*memory.shape[:-2], -1)
        self._drive(model, work, Steering.of(self.body, feedback), deadline)
        earlier[:_LAGS].swapaxes(0, 1)[:] = self._moves_in(memory)[..., _LAGS - 1 :: -1, :]
        return Rollouts(
            *(work.commands, work.path, work.costs[:steps], work.moves),
            manner(self.body, work.commands, work.moves, earlier[:steps]),
            memories.reshape(count, *memory.shape[-2:]).copy(),
        )

    def _drive(self, model: CheckedModel, work: Work, steering: Steering, deadline: float) -> None:
        reached, end, first = np.empty(work.path.shape[1:]), len(work.path), 0
        parts, call = (reached, self._layout, self._laws, steering, work), compiled_step(model.raw.model.step)
        while call and first < end:
            _require_time(deadline)
            last = end if deadline == np.inf else min(first + _TIMED_STEPS, end)
            if (first := roll_compiled(call, first, last, *parts)) < last:
                break  # Python makes that call again, to raise its error
        for step in range(first - 1, end - 1):
            if step >= 0:
                _require_time(deadline)
                reached[:], work.costs[step] = model.step(work.path[step], work.controls)
            if (row := between(step + 1, *parts)) >= 0:
                raise step_fault(work.path[step, row], work.controls[row], work.costs[step, row])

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
        return manner(self.body, commands, moves, self.earlier_move(memories))


def _require_time(deadline: float) -> None:
    if time.perf_counter() > deadline:
        raise OutOfTime


@compiled
def _squash(sums: Array) -> Array:
    """Like tanh, at a quarter of the time. Where it gives y, its slope is (1 − y²) to the power of 1.5."""
    flat = sums.ravel()
    for index in range(len(flat)):
        flat[index] /= np.sqrt(np.float32(1) + flat[index] * flat[index])
    return sums
