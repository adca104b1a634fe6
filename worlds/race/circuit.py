"""A closed track: where the car fits, and how far along it a place lies."""

import math

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial import cKDTree

from raycmax.common.arrays import Bools, Floats, compiled, inlined
from raycmax.worlds.maps.grid_map import GridMap

HALF_LENGTH, HALF_WIDTH = 0.29, 0.155
"""Of the car's body."""
_SPACING, _CELL, _MARGIN = 0.05, 0.1, 3.0
"""In metres: between the line's points; and of the raster of progress, with its reach beyond the line."""
_MOST_CELLS = 1e6


class Circuit:
    """`line` (N, 2) has evenly spaced points of the centre line, and `headings` (N,) its directions."""

    def __init__(self, grid: GridMap, centre: Floats) -> None:
        """`centre` (M, 2) runs once round from the start, and no point repeats the one before it."""
        assert grid.frame
        self.map, self._free, frame = grid, grid.free, grid.frame
        axis = np.array([math.cos(frame.yaw), math.sin(frame.yaw)]) / frame.cell_size
        self._frame = np.array([frame.x, frame.y, *axis])

        loop = np.vstack([centre, centre[:1]])
        knots = np.append(0, np.linalg.norm(np.diff(loop, axis=0), axis=1).cumsum())
        self.length, spline = float(knots[-1]), CubicSpline(knots, loop, bc_type="periodic")
        metres = np.linspace(0, self.length, math.ceil(self.length / _SPACING), endpoint=False)
        self.line, tangents = spline(metres), spline(metres, 1)
        self.headings = np.arctan2(tangents[:, 1], tangents[:, 0])

        low, high = centre.min(axis=0) - _MARGIN, centre.max(axis=0) + _MARGIN
        cell = max(_CELL, math.sqrt((high - low).prod() / _MOST_CELLS))
        places = np.moveaxis(np.mgrid[low[0] : high[0] : cell, low[1] : high[1] : cell], 0, -1)
        nearest = cKDTree(self.line, leafsize=64, compact_nodes=False).query(places)[1]
        self._metres = metres[nearest] + ((places - self.line[nearest]) * tangents[nearest]).sum(axis=-1)
        self._raster = np.array([*low, cell, self.length])

    def progress(self, x: Floats, y: Floats, before: Floats) -> Floats:
        """(B,) each -> (B,) metres along the line, counted in the lap that is nearest to `before`."""
        return _progress(self._metres, self._raster, x, y, before)

    def fits(self, poses: Floats) -> Bools:
        """(..., D) that begin with x, y and yaw -> (...,): no corner of the body is in a wall."""
        rows = np.ascontiguousarray(poses, float).reshape(-1, poses.shape[-1])
        return _fits(self._free, self._frame, rows).reshape(poses.shape[:-1])


@inlined
def _is_free(free: Bools, frame: Floats, x: float, y: float) -> bool:
    east, north = x - frame[0], y - frame[1]
    column, row = frame[2] * east + frame[3] * north, frame[2] * north - frame[3] * east
    return 0 <= row < free.shape[0] and 0 <= column < free.shape[1] and bool(free[int(row), int(column)])


@compiled
def _fits(free: Bools, frame: Floats, poses: Floats) -> Bools:
    fits = np.ones(len(poses), np.bool_)
    for row in range(len(poses)):
        cosine, sine = np.cos(poses[row, 2]), np.sin(poses[row, 2])
        for ahead in (-HALF_LENGTH, HALF_LENGTH):
            for left in (-HALF_WIDTH, HALF_WIDTH):
                x, y = ahead * cosine - left * sine, ahead * sine + left * cosine
                fits[row] &= _is_free(free, frame, poses[row, 0] + x, poses[row, 1] + y)
    return fits


@inlined
def _between(cells: float, count: int) -> tuple[int, float]:
    """The raster's node before a place, and the share of the way to the next. NaN counts as 0."""
    inside = min(cells, count - 1.001) if cells > 0 else 0.0
    return int(inside), inside - int(inside)


@compiled
def _progress(metres: Floats, raster: Floats, x: Floats, y: Floats, before: Floats) -> Floats:
    """Interpolated, since steps in it would look like noise to whoever learns the car's motion."""
    west, south, cell, length = raster
    progress = np.zeros(len(x))
    for row in range(len(x)):
        i, east = _between((x[row] - west) / cell, metres.shape[0])
        j, north = _between((y[row] - south) / cell, metres.shape[1])
        for right in range(2):
            for up in range(2):
                node = metres[i + right, j + up]
                node += length * np.rint((before[row] - node) / length)
                progress[row] += node * (east if right else 1 - east) * (north if up else 1 - north)
    return progress
