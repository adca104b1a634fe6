"""Generates a map of rooms."""

from itertools import pairwise

import numpy as np

from raycmax.worlds.maps.grid_map import BLOCKED, GROUND, GridMap

_ROOM_SIDE = 9
_DOOR_WIDTHS = (2, 3)
_OPEN_PLAN_SHARE = 0.2


def generate_rooms(size: int, rng: np.random.Generator) -> GridMap:
    """A square of uneven rooms. Neighbours share a door or have no wall, so there are many routes."""
    terrain = np.full((size, size), GROUND, np.uint8)
    rooms = max(2, round(size / _ROOM_SIDE))
    jitter = int(size >= 2 * _ROOM_SIDE)
    rows, columns = (
        np.linspace(0, size, rooms + 1)[1:-1].astype(int) + rng.integers(-jitter, jitter + 1, rooms - 1)
        for _ in range(2)
    )
    for view, walls, crossing in ((terrain, rows, columns), (terrain.T, columns, rows)):
        for wall in walls:
            view[wall] = BLOCKED
            for before, after in pairwise([-1, *crossing, size]):
                length = after - before - 1
                door = length if rng.random() < _OPEN_PLAN_SHARE else min(rng.choice(_DOOR_WIDTHS), length)
                first = before + 1 + rng.integers(length - door + 1)
                view[wall, first : first + door] = GROUND
    return GridMap(terrain, name="the generated map")
