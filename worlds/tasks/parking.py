"""highway-env's parking. The model is the textbook bicycle, which steers about the point that is measured.

The real car is measured at its middle, so it also moves sideways, and it is a metre longer.
"""

from typing import Any

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.worlds.primitives import MotionPrimitives
from raycmax.worlds.problem import Problem
from raycmax.worlds.tasks.controls import ControlModel, Counted, make_from, trips, without_primitives

SECONDS, TICKS, ACCELERATION, STEERING = 0.2, 3, 5.0, np.pi / 4
HALF_LOT, HALF_CAR = np.array([34.5, 20.5]), np.array([2.5, 1.0])
WEIGHTS, NEAR_ENOUGH = np.array([0.01, 0.003, 0.02, 0.02]), 0.12**2
"""The environment's test of success, on x, y and the heading's cosine and sine."""
TIME_LIMIT = 500
SPEED_LIMIT = 8.5
"""In metres a second. The environment has none, but a crash ends the trip."""


class Bicycle(ControlModel):
    """A state is (x, y, heading, speed), and a goal is (x, y, heading)."""

    periods = (0, 0, 2 * np.pi, 0)
    wheelbase, ahead = 4.0, 0.0
    """Metres between the axles, and from the rear one to the point that is measured."""

    def advance(self, states: Floats, controls: Floats) -> Floats:
        (x, y, heading, speed), tick = states.T, SECONDS / TICKS
        curvature = np.tan(STEERING * controls[:, 1]) / self.wheelbase
        slip = np.arctan(self.ahead * curvature)
        for _ in range(TICKS):
            x, y = x + tick * speed * np.cos(heading + slip), y + tick * speed * np.sin(heading + slip)
            heading = heading + tick * speed * np.cos(slip) * curvature
            speed = speed + tick * ACCELERATION * controls[:, 0]
        return np.column_stack([x, y, heading % (2 * np.pi), speed])

    def is_valid(self, states: Floats) -> Bools:
        facing = np.abs(np.stack([np.cos(states[..., 2]), np.sin(states[..., 2])], axis=-1))
        reach = np.abs(states[..., :2]) + HALF_CAR[0] * facing + HALF_CAR[1] * facing[..., ::-1]
        return np.asarray((reach < HALF_LOT).all(axis=-1) & (np.abs(states[..., 3]) < SPEED_LIMIT))

    def workspace(self, states: Floats) -> Floats:
        return states[:, :2]

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        """The steps of the straight way to the bay at full throttle, and of turning to face it."""
        gaps = (np.abs(states[:, :2] - goals[:, :2]) - NEAR_ENOUGH / WEIGHTS[:2]).clip(0)
        speed, metres = np.abs(states[:, 3]), np.linalg.norm(gaps, axis=1)
        last = np.minimum(np.sqrt(speed**2 + 2 * ACCELERATION * metres), SPEED_LIMIT)
        cruising = metres - (last**2 - speed**2) / (2 * ACCELERATION)
        turn = np.arccos(np.cos(states[:, 2] - goals[:, 2])) - NEAR_ENOUGH / WEIGHTS[2]
        seconds = (last - speed) / ACCELERATION + cruising / SPEED_LIMIT
        return np.asarray((seconds + turn.clip(0) * self.wheelbase / SPEED_LIMIT).clip(0) / SECONDS)

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        ours, theirs = (
            np.column_stack([at[:, :2], np.cos(at[:, 2]), np.sin(at[:, 2])]) for at in (states, goals)
        )
        return np.asarray(np.abs(ours - theirs) @ WEIGHTS < NEAR_ENOUGH)


def pose_and_speed(seen: Any, entry: str = "observation") -> Floats:
    x, y, east, north, cosine, sine = seen[entry] * (100, 100, 5, 5, 1, 1)
    return np.array([x, y, np.arctan2(sine, cosine) % (2 * np.pi), east * cosine + north * sine])


def make_parking(seed: int, true_model: bool = False, continuous: bool = False) -> Problem:
    lot = Counted(make_from("highway_env", "parking-v0"), lambda lot: bool(lot.vehicle.crashed))
    env = MotionPrimitives(lot, hold=2)
    model = Bicycle(env)
    if true_model:
        model.wheelbase, model.ahead = 5.0, 2.5
    problem = Problem(
        env,
        model,
        pose_and_speed,
        lambda seen: pose_and_speed(seen, "desired_goal")[:3],
        settings=trips(env, TIME_LIMIT),
    )
    return without_primitives(problem) if continuous else problem
