"""The cells on which a map's model takes sensed places."""

import math
from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Floats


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
    """A sensed point marks its own cell, and each one whose centre is within this distance of it."""

    def in_cells(self, points: Floats) -> Floats:
        """(N, 2) in the workspace -> (N, 2) the x and y from the corner, in cells."""
        cosine, sine = math.cos(self.yaw), math.sin(self.yaw)
        return np.asarray(
            (points - self.corner) @ np.array([[cosine, -sine], [sine, cosine]]) / self.cell_size
        )
