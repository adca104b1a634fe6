"""A grid of terrain and its place in the world: what every map reader returns."""

import math
from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Array, Bools
from raycmax.common.text import StrPath, file_error

BLOCKED, GROUND, SWAMP, WATER = range(4)

MAX_SIDE = 8192
TOO_LARGE = f"the limit is {MAX_SIDE**2:,} cells ({MAX_SIDE} × {MAX_SIDE})"


@dataclass(frozen=True)
class Frame:
    """Where a metric map lies: the pose of the outer corner of cell (0, 0), and a cell's side in metres."""

    x: float
    y: float
    yaw: float
    cell_size: float

    def matches(self, other: "Frame") -> bool:
        """Equal but for the digits that a tool drops when it saves a map."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return all(math.isclose(mine, theirs, abs_tol=1e-3 * self.cell_size) for mine, theirs in pairs)


@dataclass(frozen=True, eq=False)
class GridMap:
    """Terrain by cell, indexed `[y, x]`."""

    terrain: Array
    """(H, W) uint8 of BLOCKED, GROUND, SWAMP and WATER."""
    frame: Frame | None = None
    """None where states are plain cell numbers."""
    name: str = "the map"
    """For messages."""

    @property
    def free(self) -> Bools:
        """(H, W): the robot can be here."""
        return np.asarray(self.terrain != BLOCKED)

    @property
    def land(self) -> Bools:
        """(H, W): ground or swamp, on which every move can be undone."""
        return np.asarray((self.terrain == GROUND) | (self.terrain == SWAMP))

    @property
    def size(self) -> str:
        """Width × height, for messages."""
        return f"{self.terrain.shape[1]} × {self.terrain.shape[0]}"


def check_size(path: StrPath, line: int | None, width: int, height: int) -> None:
    """Refuse a map by its header, before anything is allocated for it."""
    if width * height > MAX_SIDE**2:
        raise file_error(path, line, f"the map is too large at {width} × {height} cells; {TOO_LARGE}")
