"""A planar range sensor: what a scan says about points, and scans of a map."""

import math
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.worlds.maps.grid_map import Frame, GridMap

_BEAMS_PER_CELL, _MOST_BEAMS = 2, 8192
"""Along the circle of the range. With two, no cell slips between the beams."""
_SAMPLED = 256
"""How many cells a scan checks for being free, beside those that an earlier scan found blocked."""
_PLAIN_CELLS = Frame(-0.5, -0.5, 0.0, 1.0)


def _seen_through(offsets: Floats, first: float, clear: Floats) -> Bools:
    """(M, 2) from the sensor -> (M,): the beams on both sides went beyond the point.

    `clear` (N,) is how far each met nothing, evenly all round from the direction `first`.
    """
    turned = (np.arctan2(offsets[:, 1], offsets[:, 0]) - first) % math.tau
    before = (turned // (math.tau / len(clear))).astype(int)
    return np.asarray(np.minimum(clear, np.roll(clear, -1))[before % len(clear)] > np.hypot(*offsets.T))


class Lidar:
    """Scans all round on the cells of a map, as far as `reach` or the first solid cell.

    A free point only matters where something was believed, so most free cells are not reported: only those
    that an earlier scan reported blocked, and a sample of the rest that changes with each scan.

    Args:
        margin: How far a beam must go beyond a cell to call it free, where poses are noisy.
    """

    def __init__(self, grid: GridMap, reach: float, margin: float = 0.0) -> None:
        self.frame, self.margin = grid.frame or _PLAIN_CELLS, margin
        self._reach = min(reach / self.frame.cell_size, math.hypot(*grid.terrain.shape))
        beams = min(max(math.ceil(_BEAMS_PER_CELL * math.tau * self._reach), 16), _MOST_BEAMS)
        self._angles = (np.arange(beams) + 0.5) * math.tau / beams
        self._reported = np.zeros(grid.terrain.shape, bool)
        self._scans = 0

    def restart(self) -> None:
        self._reported[:], self._scans = False, 0

    def scan(self, solid: Bools, place: Array, measured: Array, yaw_error: float = 0.0) -> dict[str, Any]:
        """The entries `blocked` and `free` of a step's `info`, each (N, 2).

        Args:
            solid: (H, W) what stops a beam.
            place: (2,) where the sensor is.
            measured: (2,) where it is thought to be, which is what the points are placed by.
            yaw_error: Its measured heading less its real one.
        """
        frame = self.frame
        column, row = self._in_cells(place)
        lengths, struck = cast(solid, column, row, self._angles, self._reach)
        y, x = np.divmod(np.unique(struck[struck >= 0]), solid.shape[1])
        blocked = self._centres(x, y)
        if yaw_error or (measured != place).any():
            blocked = measured + _turned(blocked - place, yaw_error)
        x, y = self._cells_to_check(measured)
        centres, first = self._centres(x, y), self._angles[0] + frame.yaw + yaw_error
        free = _seen_through(centres - measured, first, lengths * frame.cell_size - self.margin)
        self._reported[y[free], x[free]] = False
        cells = np.floor(self._in_cells(blocked)).astype(int)
        x, y = cells[((cells >= 0) & (cells < solid.shape[::-1])).all(axis=1)].T
        self._reported[y, x] = True
        self._scans += 1
        return {"blocked": blocked, "free": centres[free]}

    def _cells_to_check(self, around: Array) -> tuple[Ints, Ints]:
        middle = self._in_cells(around)
        left, bottom = np.maximum(middle - self._reach, 0).astype(int)
        right, top = np.maximum(middle + self._reach + 1, 0).astype(int)
        chosen = self._reported[bottom:top, left:right].copy()
        stride = 1 + chosen.size // _SAMPLED
        chosen.ravel()[self._scans % stride :: stride] = True
        y, x = np.nonzero(chosen)
        return x + left, y + bottom

    def _in_cells(self, points: Array) -> Floats:
        return (
            _turned(points - np.array([self.frame.x, self.frame.y]), -self.frame.yaw) / self.frame.cell_size
        )

    def _centres(self, x: Ints, y: Ints) -> Floats:
        offsets = (np.column_stack([x, y]) + 0.5) * self.frame.cell_size
        return np.asarray(_turned(offsets, self.frame.yaw) + np.array([self.frame.x, self.frame.y]))


def on_drawn_cells(grid: GridMap, mask: Bools) -> Bools:
    """A mask over the map's cells, which `cell_size` may have merged, over those of its file."""
    drawn = grid.drawn or grid
    rows, columns = (
        np.minimum((np.arange(fine) + 0.5) * drawn.cell_size / grid.cell_size, coarse).astype(int)
        for fine, coarse in zip(drawn.terrain.shape, mask.shape, strict=True)
    )
    return np.asarray(np.pad(mask, (0, 1))[np.ix_(rows, columns)])


def _turned(vectors: Array, angle: float) -> Floats:
    cosine, sine = math.cos(angle), math.sin(angle)
    return np.asarray(vectors @ np.array([[cosine, sine], [-sine, cosine]]))


@compiled
def cast(solid: Bools, x: float, y: float, angles: Floats, reach: float) -> tuple[Floats, Ints]:
    """(N,) each beam's length in cells, and (N,) y × W + x of the cell that stopped it, or −1.

    A beam crosses one side of a cell at a time, so it never slips through a diagonal wall.
    """
    height, width = solid.shape
    lengths, struck = np.full(len(angles), reach), np.full(len(angles), -1)
    for beam, angle in enumerate(angles):
        cosine, sine = math.cos(angle), math.sin(angle)
        column, row = math.floor(x), math.floor(y)
        per_column, per_row = 1 / max(abs(cosine), 1e-12), 1 / max(abs(sine), 1e-12)
        next_column = (column + 1 - x if cosine > 0 else x - column) * per_column
        next_row = (row + 1 - y if sine > 0 else y - row) * per_row
        while min(next_column, next_row) <= reach:
            length = min(next_column, next_row)
            if next_column < next_row:
                column, next_column = column + (1 if cosine > 0 else -1), next_column + per_column
            else:
                row, next_row = row + (1 if sine > 0 else -1), next_row + per_row
            if not (0 <= row < height and 0 <= column < width):
                break
            if solid[row, column]:
                lengths[beam], struck[beam] = length, row * width + column
                break
    return lengths, struck
