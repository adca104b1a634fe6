"""Feedback within rollouts, by which they brake, and keep to their path when their speed is changed."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, compiled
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


class Steerer:
    """Turns the commands that were asked for into those that are applied, step by step."""

    def __init__(self, body: Body, feedback: Feedback) -> None:
        self._feedback, self._body = feedback, body
        self._axes = np.array([*body.turned[0], body.heading] if body.turned else [0, 0, 0])
        ways = np.linalg.norm(np.diff(feedback.states[:, self._axes[:2]], axis=0), axis=1) / body.unit
        self._ways = np.append(0, ways.cumsum())
        self._come = np.zeros((len(feedback.following), 2))

    def __call__(self, step: int, states: Floats, memories: Array, commands: Floats) -> None:
        """(B, D), (B, L R or more), and (B, U), which are changed."""
        body, (path, planned, following, braking) = self._body, self._feedback
        if len(planned) and body.turned:
            _follow(
                step,
                states,
                memories,
                commands,
                path,
                planned,
                self._ways,
                self._come,
                following,
                body.steering,
                self._axes,
                body.unit,
            )
        if body.regulator is None:
            _brake(body.brake, memories, braking[step], commands)
        else:
            aim = path[min(step, len(path) - 1)]
            _regulate(
                body.regulator,
                states,
                aim,
                following * bool(len(planned)),
                body.rest,
                braking[step],
                commands,
            )


@compiled
def _follow(
    step: int,
    states: Floats,
    memories: Array,
    commands: Floats,
    path: Floats,
    planned: Floats,
    ways: Floats,
    come: Floats,
    following: Floats,
    steering: Floats,
    axes: Ints,
    unit: float,
) -> None:
    """`come` (B, 2) holds each one's way so far, and its place in the path."""
    (controls, count), (east, north, heading) = (commands.shape[1], states.shape[1]), axes
    for row in range(len(states)):
        if not following[row]:
            continue
        speed = memories[row, controls + east] + memories[row, controls + count + east]
        aside = memories[row, controls + north] + memories[row, controls + count + north]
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


@compiled
def _short(angle: float) -> float:
    return float(angle - 2 * np.pi * np.rint(angle / (2 * np.pi)))


@compiled
def _brake(brake: Floats, memories: Array, braking: Floats, commands: Floats) -> None:
    axes, controls = brake.shape
    for row in range(len(commands)):
        for control in range(controls):
            command = commands[row, control]
            for axis in range(axes if braking[row] else 0):
                move = memories[row, controls + axis] + memories[row, controls + axes + axis]
                command -= braking[row] * move * brake[axis, control]
            commands[row, control] = min(max(command, -1.0), 1.0)


@compiled
def _regulate(
    gains: Floats,
    states: Floats,
    aim: Floats,
    following: Floats,
    rest: Floats,
    braking: Floats,
    commands: Floats,
) -> None:
    for row in range(len(commands)):
        for control in range(commands.shape[1]):
            command = commands[row, control]
            for axis in range(len(gains)):
                if braking[row]:
                    command -= braking[row] * (states[row, axis] - rest[axis]) * gains[axis, control]
                else:
                    command -= following[row] * (states[row, axis] - aim[axis]) * gains[axis, control]
            commands[row, control] = min(max(command, -1.0), 1.0)
