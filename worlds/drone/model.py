"""The wrong model of the drone: a point that accelerates at once, and just as it is told."""

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.model.scenery import Scenery
from raycmax.worlds.drone.rooms import RADIUS, Rooms

SECONDS, ACCELERATION = 0.05, 6.0
NEAR, SLOW = 0.25, 0.5
USUAL_SPEED = 5.0
"""In metres a second: what the rooms allow."""
_SQUARE = np.array([(1, 1, 0), (-1, 1, 0), (-1, -1, 0), (1, -1, 0), (1, 1, 0)])


class PointMass:
    """A state is a position and a velocity, a control is an acceleration, and a goal is a position."""

    control_bounds = np.full(3, -ACCELERATION), np.full(3, ACCELERATION)

    def __init__(self, rooms: Rooms) -> None:
        self.rooms = rooms

    def step(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        """(B, 6), (B, 3) -> (B, 6), (B,)"""
        velocities = states[:, 3:] + SECONDS * controls
        places = states[:, :3] + SECONDS / 2 * (states[:, 3:] + velocities)
        return np.concatenate([places, velocities], axis=1), np.ones(len(states))

    def is_valid(self, states: Floats) -> Bools:
        return self.rooms.fit(states)

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        """The steps of the straight way, through any wall, or those of braking if they are more."""
        flying = (_lengths(states[:, :3] - goals) - NEAR) / USUAL_SPEED
        braking = (_lengths(states[:, 3:6]) - SLOW) / ACCELERATION
        return np.maximum(np.maximum(flying, braking), 0) / SECONDS

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        return (_lengths(states[:, :3] - goals) <= NEAR) & (_lengths(states[:, 3:6]) <= SLOW)

    def scenery(self) -> Scenery:
        return Scenery(
            axes=("x (m)", "y (m)", "z (m)", "x speed (m/s)", "y speed (m/s)", "z speed (m/s)"),
            actions=tuple(f"{axis} acceleration (m/s²)" for axis in "xyz"),
            body=lambda states: states[:, None, :3] + RADIUS * _SQUARE,
            boxes=self.rooms.wall,
        )


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
