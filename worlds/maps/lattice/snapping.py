"""Finds the state that a pose stands for when the footprint does not fit in the nearest one."""

import math
from collections.abc import Callable

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.worlds.maps.grid_map import GridMap
from raycmax.worlds.maps.lattice.primitives import turn_between

_NOISE_CELLS, _NOISE_METRES, _MOST_CELLS = 3, 0.25, 32


def fitting_near(
    grid: GridMap, fit: Callable[[Ints], Bools], angles: Floats, radius: float, cell: Ints, pose: Floats
) -> Ints | None:
    """The state (3,) within reach of `cell` (3,), and in sight of it, that moves the robot's rim least.

    `pose` (3,) is in cells from the map's corner, and `radius` is the footprint's in cells.
    """
    reach = min(
        _MOST_CELLS, max(_NOISE_CELLS, math.ceil(_NOISE_METRES / grid.cell_size) if grid.frame else 0)
    )
    turns = turn_between(angles, pose[2])
    xs, ys = (np.arange(middle - reach, middle + reach + 1) for middle in cell[:2])
    cells = np.stack(np.meshgrid(xs, ys, turns.argsort()[:3]), axis=-1).reshape(-1, 3)
    cells = cells[fit(cells)]
    shifts = np.hypot(*(cells[:, :2] + 0.5 - pose[:2]).T) + radius * turns[cells[:, 2]]
    for candidate in cells[shifts.argsort(kind="stable")]:
        x, y = np.rint(np.linspace(cell[:2], candidate[:2], 4 * reach)).astype(int).T
        if grid.terrain[y, x].all():
            return np.asarray(candidate)
    return None
