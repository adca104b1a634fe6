"""Two rooms, with a doorway in the wall between them at x = 0."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Bools, Floats

DEPTH, HALF_WIDTH, HEIGHT = 4.0, 2.5, 2.5
"""Of each room, along x, y and z."""
HALF_WALL, HALF_DOOR, DOOR_HEIGHT = 0.1, 0.5, 2.0
RADIUS, HALF_HEIGHT = 0.27, 0.1
"""Of the box that stands for the drone. It reaches as far as the rotors' tips."""


@dataclass(frozen=True)
class Rooms:
    door: float
    """The y of the doorway's middle."""

    @property
    def wall(self) -> Floats:
        """(2, 2, 3) the lowest and highest corners of its parts on either side of the doorway."""
        sides = (-HALF_WIDTH, self.door - HALF_DOOR), (self.door + HALF_DOOR, HALF_WIDTH)
        return np.array([[(-HALF_WALL, low, 0), (HALF_WALL, high, HEIGHT)] for low, high in sides])

    def fit(self, places: Floats) -> Bools:
        """(..., D) that begin with x, y and z -> (...,): the drone touches nothing."""
        x, y, z = np.abs(places[..., 0]), places[..., 1].copy(), places[..., 2].copy()
        inside = (x < DEPTH - RADIUS) & (np.abs(y) < HALF_WIDTH - RADIUS)
        aloft = (z > HALF_HEIGHT) & (z < HEIGHT - HALF_HEIGHT)
        at_door = (np.abs(y - self.door) < HALF_DOOR - RADIUS) & (z < DOOR_HEIGHT - HALF_HEIGHT)
        return np.asarray(inside & aloft & (at_door | (x > HALF_WALL + RADIUS)))
