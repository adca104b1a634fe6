"""The cells on which a map's model takes sensed places."""

import math
from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints, compiled
from raycmax.common.errors import ModelError


@dataclass(frozen=True)
class Raster:
    """What a model's optional `raster()` returns.

    Such a model also has `crosses(states, marked)`: for states (B, D) and a bool array of this shape, indexed
    `[y, x]`, which moves (B, A) would meet a marked cell.
    """

    shape: tuple[int, int]
    """(H, W)"""
    corner: tuple[float, float]
    """The outer corner of cell (0, 0), in the workspace."""
    cell_size: float
    yaw: float = 0.0
    radius: float = 0.0
    """A sensed point marks its own cell, and those within this distance of it."""
    grain: float | None = None
    """The side of the finer cells in which points are kept, where the map's were merged."""

    def __post_init__(self) -> None:
        numbers = [*self.corner, self.yaw, self.radius, self.cell_size, self.grain or 0]
        if not (np.isfinite(numbers).all() and self.cell_size > 0 and min(numbers[-3:]) >= 0):
            raise ModelError(f"model.raster needs finite numbers, and positive lengths, not {self}")

    @property
    def grains_per_cell(self) -> float:
        return self.cell_size / (self.grain or self.cell_size)

    def disc(self) -> Floats:
        """(N, 2) the offsets, in grains, that lie within the radius."""
        reach = self.radius / (self.grain or self.cell_size) + 1e-6
        offsets = np.indices((2 * int(reach) + 1,) * 2).reshape(2, -1).T - float(int(reach))
        return np.asarray(offsets[np.hypot(*offsets.T) <= reach])

    def on_map(self, cells: Floats) -> tuple[Ints, Bools]:
        """(N, 2) from `in_cells` -> the numbers y × W + x of those that are on the map, and which are."""
        inside = ((cells >= 0) & (cells < self.shape[::-1])).all(axis=1)
        x, y = cells[inside].astype(np.int64).T
        return y * self.shape[1] + x, np.asarray(inside)

    def in_cells(self, points: Floats) -> Floats:
        """(N, 2) in the workspace -> (N, 2) the x and y from the corner, in cells."""
        cosine, sine = math.cos(self.yaw), math.sin(self.yaw)
        return np.asarray(
            (points - self.corner) @ np.array([[cosine, -sine], [sine, cosine]]) / self.cell_size
        )

    def from_cells(self, cells: Floats) -> Floats:
        """The inverse of `in_cells`."""
        cosine, sine = math.cos(self.yaw), math.sin(self.yaw)
        return np.asarray(self.cell_size * cells @ np.array([[cosine, sine], [-sine, cosine]]) + self.corner)


@compiled
def meets_marks(marked: Bools, starts: Floats, ends: Floats) -> Bools:
    """(H, W), and (N, 2) twice from `in_cells` -> (N,) whether each straight way enters a marked cell."""
    met = np.zeros(len(starts), np.bool_)
    height, width = marked.shape
    for row in range(len(starts)):
        x, y = starts[row, 0], starts[row, 1]
        run, rise = ends[row, 0] - x, ends[row, 1] - y
        left, right = min(x, ends[row, 0]), max(x, ends[row, 0])
        for column in range(int(min(max(left, 0), width)), math.floor(max(min(right, width - 1), -1)) + 1):
            first, last = y, ends[row, 1]
            if run:
                first = y + rise * (max(left, column) - x) / run
                last = y + rise * (min(right, column + 1) - x) / run
            low, high = min(max(min(first, last), 0), height), max(min(max(first, last), height - 1), -1)
            for line in range(int(low), math.floor(high) + 1):
                met[row] |= marked[line, column]
    return met
