"""The cells on which a map's model takes sensed places."""

import math
from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints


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
