"""A model's metric map as it was drawn, kept in the run folder so that masks and reports need no map file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Bools
from raycmax.common.text import file_error
from raycmax.driver.storage.checkpoint import read_checkpoint, write_checkpoint
from raycmax.planner.model.raster import Raster
from raycmax.worlds.maps.grid_map import GridMap

FLOOR = "floor.npz"


@dataclass(frozen=True, eq=False)
class Floor:
    pixels: Raster
    walls: Bools
    """(H, W)"""
    unknown: Bools
    """(H, W)"""
    robot_radius: float = 0.0
    """Of the smallest circle about the robot's centre that holds it; 0 if the model takes it for a point."""

    @classmethod
    def of_map(cls, grid: GridMap, robot_radius: float = 0.0) -> Self:
        assert grid.frame
        frame, (height, width) = grid.frame, grid.terrain.shape
        unknown = np.zeros((height, width), bool) if grid.unknown is None else _unpacked(grid.unknown, width)
        pixels = Raster((height, width), (frame.x, frame.y), frame.cell_size, frame.yaw)
        return cls(pixels, ~(grid.free | unknown), unknown, robot_radius)

    @classmethod
    def of_model(cls, model: Any) -> Self | None:
        if not ((grid := map_of(model)) and grid.frame):
            return None
        outline = getattr(getattr(model, "footprint", None), "outer_radius", 0.0)
        return cls.of_map(grid.drawn or grid, grid.robot_radius + outline)


def map_of(model: Any) -> GridMap | None:
    grid = getattr(getattr(model, "floor", model), "map", None)
    return grid if isinstance(grid, GridMap) else None


def map_entry(model: Any) -> dict[str, str | None]:
    """For run.json. Empty unless the model plans on a map; null for a map that came from no file."""
    if not (grid := map_of(model)):
        return {}
    return {"map": os.path.abspath(grid.name) if os.path.isfile(grid.name) else None}


def write_floor(folder: Path, floor: Floor | None) -> None:
    if floor is None:
        (folder / FLOOR).unlink(missing_ok=True)
        return
    pixels, masks = (
        floor.pixels,
        {name: np.packbits(getattr(floor, name), axis=1) for name in ("walls", "unknown")},
    )
    frame = {
        "width": pixels.shape[1],
        "corner": list(pixels.corner),
        "cell_size": pixels.cell_size,
        "yaw": pixels.yaw,
    }
    write_checkpoint(folder / FLOOR, masks | frame | {"robot_radius": floor.robot_radius})


def read_floor(folder: Path) -> Floor | None:
    if not (path := folder / FLOOR).exists():
        return None
    content = read_checkpoint(path)
    try:
        walls, unknown = (_unpacked(content[name], content["width"]) for name in ("walls", "unknown"))
        (height, width), (x, y) = walls.shape, content["corner"]
        pixels = Raster((height, width), (x, y), float(content["cell_size"]), float(content["yaw"]))
        return Floor(pixels, walls, unknown, float(content["robot_radius"]))
    except (KeyError, TypeError, ValueError) as error:
        raise file_error(path, None, f"it is damaged ({error})") from None


def _unpacked(bits: Any, width: int) -> Bools:
    return np.unpackbits(bits, axis=1, count=width).view(bool)
