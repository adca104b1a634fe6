"""A grid of terrain and its place in the world: what every map reader returns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools
from raycmax.common.text import StrPath, file_error
from raycmax.planner.model.scenery import Scenery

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
    unknown: Array | None = None
    """The cells that are blocked only because nobody saw them, packed into bits along each row."""
    drawn: "GridMap | None" = None
    """The map before its walls were grown or its cells merged. Only its walls are solid."""
    robot_radius: float = 0.0
    """How far the walls were grown."""
    hint: str = ""
    """What in the file may have closed cells that were meant as floor, as the end of a message."""

    def __post_init__(self) -> None:
        read_only(self.terrain)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        read_only(self.terrain)

    @property
    def cell_size(self) -> float:
        return self.frame.cell_size if self.frame else 1.0

    @property
    def free(self) -> Bools:
        """(H, W): the robot can be here."""
        return read_only(self.terrain != BLOCKED)

    @property
    def land(self) -> Bools:
        """(H, W): ground or swamp, on which every move can be undone."""
        return read_only((self.terrain == GROUND) | (self.terrain == SWAMP))

    def scenery(self) -> Scenery:
        """The map, the way up that its file shows it."""
        if (frame := self.frame) is None:
            return Scenery(axes=("column", "row"), free=self.free, y_down=True)
        corner, axes = (frame.x, frame.y), ("x (m)", "y (m)")
        return Scenery(axes=axes, free=self.free, corner=corner, cell_size=frame.cell_size, yaw=frame.yaw)

    @property
    def size(self) -> str:
        """Width × height, for messages."""
        return f"{self.terrain.shape[1]} × {self.terrain.shape[0]}"

    def holds(self, x: int, y: int) -> bool:
        """Whether the cell is on the map."""
        return bool(0 <= y < self.terrain.shape[0] and 0 <= x < self.terrain.shape[1])

    def why_blocked(self, x: float, y: float) -> str:
        """What blocks the cell that holds a point, given in cells from the map's corner."""
        drawn = self.drawn or self
        ratio = self.cell_size / drawn.cell_size
        column, row = int(x * ratio), int(y * ratio)
        if drawn.holds(column, row) and not drawn.terrain[row, column]:
            unseen = drawn.unknown is not None and np.unpackbits(drawn.unknown[row])[column]
            return f"unknown space, which unknown = 'free' opens{drawn.hint}" if unseen else "a wall"
        causes = [f"within robot_radius {self.robot_radius:g}"] if self.robot_radius else []
        causes += [f"in one cell_size {self.cell_size:g}"] if ratio > 1 else []
        solid = "a wall" if drawn.unknown is None else "a wall or unknown space"
        return f"open floor, but {' or '.join(causes)} of {solid}"


def read_only(array: Array) -> Array:
    """Much is derived from a map, so an edit would take effect in part or not at all."""
    array.flags.writeable = False
    return array


def check_size(path: StrPath, line: int | None, width: int, height: int) -> None:
    """Refuse a map by its header, before anything is allocated for it."""
    if width * height > MAX_SIDE**2:
        raise file_error(path, line, f"the map is too large at {width} × {height} cells; {TOO_LARGE}")
