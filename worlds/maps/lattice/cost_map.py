"""A map whose cells have costs, and the rule that prices a move on it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.worlds.maps.grid_map import GridMap

FORBIDDEN = 255
_PER_PERCENT = 0.02
"""A cell that is all but occupied triples a move's cost."""


@dataclass(frozen=True)
class Speeds:
    """What makes costs SBPL's."""

    metres_per_second: float
    seconds_per_45_degrees: float

    def milliseconds(self, poses: Floats, first_angle: float, last_angle: float) -> int:
        """In SBPL's order of operations, since the last bit decides whether 25 is rounded up to 26."""
        metres = 0.0
        for x, y in np.diff(poses[:, :2], axis=0).tolist():
            metres += math.sqrt(x * x + y * y)
        turn = abs(last_angle % math.tau - first_angle % math.tau)
        turn = abs(turn - math.tau) if turn > math.pi else turn
        turning = turn / (math.pi / 4 / self.seconds_per_45_degrees) if self.seconds_per_45_degrees else 0
        return math.ceil(1000 * max(metres / self.metres_per_second, turning))


@dataclass(frozen=True, eq=False)
class CostMap:
    """A move costs its own cost × (1 + `weight` × the highest cost under the robot's centre)."""

    grid: GridMap
    """Free where the robot's centre can rest."""
    costs: Array
    """(H, W) uint8."""
    weight: float = _PER_PERCENT
    wall: int = FORBIDDEN
    """From this cost on, the footprint must not touch a cell."""
    inscribed: int = FORBIDDEN
    """From this cost on, the centre must not cross a cell."""
    circumscribed: int = 0
    """The footprint is tested once the centre meets this cost."""
    speeds: Speeds | None = None
    task: tuple[Floats, Floats] | None = None
    """The file's own start (3,) and goal (3,)."""

    @cached_property
    def factors(self) -> Floats:
        """(256,) by what each cost multiplies a move's; inf for `FORBIDDEN`."""
        return np.append(1 + self.weight * np.arange(FORBIDDEN), np.inf)

    @classmethod
    def of(cls, grid: GridMap, occupancy: Array | int = 0) -> Self:
        """`occupancy` (H, W) is in percent. Water is a wall to a robot on wheels."""
        land = grid.land
        if (land != grid.free).any():
            grid = GridMap(grid.terrain * land, grid.frame, grid.name, robot_radius=grid.robot_radius)
        return cls(grid, np.where(land, np.asarray(occupancy, np.uint8), np.uint8(FORBIDDEN)))
