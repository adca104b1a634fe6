"""The wrong model of the racing car: a bicycle that steers at once and never slips."""

from dataclasses import replace
from functools import partial

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.model.scenery import Scenery, box, outlines
from raycmax.worlds.race.circuit import HALF_LENGTH, HALF_WIDTH, Circuit

SECONDS, WHEELBASE = 0.04, 0.3302
TOP_STEERING, TOP_SPEED, TOP_ACCELERATION = 0.4189, 8.0, 9.51
FULL_POWER_SPEED = 7.319
"""Above this, the motor's acceleration falls."""
SPEEDING_UP, SLOWING = 0.177, 0.570
"""The share of its error that the speed loop removes in a step."""


class KinematicCar:
    """A state is (x, y, yaw, speed, progress), a control (steering angle, speed), and a goal (progress,)."""

    control_bounds = np.array([-TOP_STEERING, 0.0]), np.array([TOP_STEERING, TOP_SPEED])
    periods: tuple[float, ...] = (0, 0, 2 * np.pi, 0, 0)

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit

    def step(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        """(B, 5), (B, 2) -> (B, 5), (B,)"""
        x, y, yaw, speed, progress = states.T
        error, most = controls[:, 1] - speed, SECONDS * TOP_ACCELERATION
        power = most * FULL_POWER_SPEED / np.maximum(speed, FULL_POWER_SPEED)
        gain = np.maximum(np.minimum(np.minimum(SPEEDING_UP * error, SLOWING * error), power), -most)
        metres = SECONDS * (speed + gain / 2)
        turn = metres * np.tan(controls[:, 0]) / WHEELBASE
        course = yaw + turn / 2
        x, y = x + metres * np.cos(course), y + metres * np.sin(course)
        reached = x, y, (yaw + turn) % (2 * np.pi), speed + gain, self.circuit.progress(x, y, progress)
        return np.array(reached).T.copy(), np.ones(len(states))

    def is_valid(self, states: Floats) -> Bools:
        return self.circuit.fits(states)

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        return np.maximum(goals[:, 0] - states[:, 4], 0) / (SECONDS * TOP_SPEED)

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        return states[:, 4] >= goals[:, 0]

    def scenery(self) -> Scenery:
        return replace(
            self.circuit.map.scenery(),
            axes=("x (m)", "y (m)", "yaw (rad)", "speed (m/s)", "progress (m)"),
            actions=("steering (rad)", "commanded speed (m/s)"),
            body=partial(outlines, box(HALF_LENGTH, HALF_WIDTH)),
        )
