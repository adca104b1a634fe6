"""Feedback within rollouts, by which they brake, and keep to their path when their speed is changed."""

from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, inlined, lean
from raycmax.planner.model.body import Body

_LOOKAHEAD = 7.0
"""Steps in which a rollout means to be back on its path. With fewer, a steering that lags would swing."""


class Feedback(NamedTuple):
    """For B rollouts of T steps."""

    states: Floats
    commands: Floats
    """The path (N + 1, D) that is followed, and the commands (N, U) that made it."""
    following: Floats
    """(B,) 1 for those whose steering follows it by the way that they have come, and 0 for the others."""
    braking: Floats
    """(T, B) the share of `Body.brake` that acts."""


class Steering(NamedTuple):
    """A `Feedback` as `steer` reads it, with the body's part."""

    path: Floats
    planned: Floats
    following: Floats
    braking: Floats
    """It has no rows if there is no feedback."""
    ways: Floats
    """(N + 1,) along the path."""
    come: Floats
    """(B, 2) each rollout's way so far, and its place in the path."""
    axes: Ints
    """Those of the place and the heading, if there is one."""
    unit: float
    turning: Floats
    gains: Floats
    rest: Floats
    """The regulator's and its state. Without a state, the gains are the brake's."""

    @classmethod
    def of(cls, body: Body, feedback: Feedback | None) -> Self:
        none = np.empty((0, 0))
        given = feedback or Feedback(none, none, np.empty(0), none)
        path, planned, following, braking = (np.array(each, np.float64, order="C") for each in given)
        axes = np.array([*body.turned[0], body.heading] if body.turned and len(planned) else [], np.int64)
        ways = np.zeros(len(path))
        if len(axes):
            moves = path[1:] - path[:-1]
            ways[1:] = np.hypot(moves[:, axes[0]], moves[:, axes[1]]).cumsum() / body.unit
        gains, rest = (body.brake, np.empty(0)) if body.regulator is None else (body.regulator, body.rest)
        turning, gains = (np.array(each, np.float64, order="C", ndmin=2) for each in (body.steering, gains))
        come = np.zeros((len(following), 2))
        return cls(
            path, planned, following, braking, ways, come, axes, body.unit, turning, gains, rest.copy()
        )


@lean
def steer(step: int, states: Floats, memories: Array, commands: Floats, steering: Steering) -> None:
    """Turn the `commands` (B, U) that were asked for into those that are applied.

    The states are (B, D), and the memories (L R or more, B).
    """
    if not len(steering.braking):
        return
    if len(steering.axes):
        _follow(step, states, memories, commands, steering)
    (axes, controls), aim = steering.gains.shape, steering.path[min(step, len(steering.path) - 1)]
    for row in range(len(commands)):
        braking = steering.braking[step, row]
        regulated = steering.following[row] if len(steering.planned) and len(steering.rest) else 0.0
        for axis in range(axes if braking or regulated else 0):
            if not len(steering.rest):
                off = braking * (memories[controls + axis, row] + memories[controls + axes + axis, row])
            elif braking:
                off = braking * (states[row, axis] - steering.rest[axis])
            else:
                off = regulated * (states[row, axis] - aim[axis])
            for control in range(controls):
                commands[row, control] -= off * steering.gains[axis, control]
        for control in range(controls):
            commands[row, control] = min(max(commands[row, control], -1.0), 1.0)


@inlined
def _follow(step: int, states: Floats, memories: Array, commands: Floats, given: Steering) -> None:
    path, planned, following, _, ways, come, axes, unit, steering, _, _ = given
    (controls, count), (east, north, heading) = (
        (commands.shape[1], states.shape[1]),
        (axes[0], axes[1], axes[2]),
    )
    for row in range(len(states)):
        if not following[row]:
            continue
        speed = memories[controls + east, row] + memories[controls + count + east, row]
        aside = memories[controls + north, row] + memories[controls + count + north, row]
        come[row, 0] += np.sqrt(speed**2 + aside**2) * (step > 0)
        at = int(come[row, 1])
        while (
            at < len(planned) - 1
            and ways[at + 1] <= come[row, 0] + 1e-9
            and (ways[at + 1] > ways[at] + 1e-3 or at < step)
        ):
            at += 1
        come[row, 1] = at
        share = min(max((come[row, 0] - ways[at]) / max(ways[at + 1] - ways[at], 1e-9), 0.0), 1.0)
        turn = 0.0
        if come[row, 0] <= ways[-1] + 0.5:
            angle = path[at, heading] + share * _short(path[at + 1, heading] - path[at, heading])
            x = states[row, east] - path[at, east] - share * (path[at + 1, east] - path[at, east])
            y = states[row, north] - path[at, north] - share * (path[at + 1, north] - path[at, north])
            off = (np.cos(angle) * y - np.sin(angle) * x) / unit
            turn = (
                -2
                * (_short(states[row, heading] - angle) + off * speed / (speed**2 + 0.05) / _LOOKAHEAD)
                / _LOOKAHEAD
            )
        gain, later, now = (
            steering[1, 0] + steering[2, 0] * speed,
            min(at + 1, len(planned) - 1),
            min(step, len(planned) - 1),
        )
        change = turn * gain / (gain**2 + (0.2 * steering[2, 0]) ** 2 + 1e-12)
        for control in range(controls):
            wanted = planned[at, control] + share * (planned[later, control] - planned[at, control])
            change += (wanted - planned[now, control]) * steering[0, control]
        for control in range(controls):
            commands[row, control] += change * steering[0, control]


@inlined
def _short(angle: float) -> float:
    return float(angle - 2 * np.pi * np.rint(angle / (2 * np.pi)))
