"""Which pixels of the map a run's sensed points and stopped moves close to the robot."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.common.text import file_error
from raycmax.driver.ros.blocked_moves import CONTACT_RADIUS, read_stops
from raycmax.driver.storage.findings import read_findings
from raycmax.driver.storage.floor_file import Floor
from raycmax.driver.storage.run_folder import holds_fleet, read_header
from raycmax.driver.storage.scenery_file import read_scenery
from raycmax.driver.storage.sensings import blocked_points
from raycmax.planner.model.raster import Raster
from raycmax.worlds.maps.lattice.footprint import Footprint
from raycmax.worlds.maps.reading import clear_of_walls

WALL_MARGIN = 0.1
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Mask:
    floor: Floor
    sensed: Floats
    """(N, 2) all that are still believed."""
    kept_out: Bools
    """(H, W)"""


def mask_of(folder: Path, floor: Floor, grow: float | None = None, wall_margin: float = WALL_MARGIN) -> Mask:
    """Without `grow`, sensed points are grown by the robot. A stopped move is one of its centre already."""
    sensed = read_findings(folder).points if holds_fleet(folder) else blocked_points(folder)
    if sensed.shape[1] != 2:
        raise file_error(folder, None, "its sensed points do not lie in a plane")
    pixels, cells = floor.pixels, cells_of(folder) or floor
    stops = read_stops(folder, cells.pixels, ~(cells.walls | cells.unknown), sensed)
    kept_out = _marked(pixels, sensed) & ~_grown(floor.walls, wall_margin / pixels.cell_size)
    if grow is None and floor.robot_radius:
        # Both the point and the robot's centre may lie in a corner of their pixels.
        kept_out = _grown(kept_out, floor.robot_radius / pixels.cell_size + math.sqrt(2))
    kept_out |= _marked(pixels, _filling(stops.cells, cells.pixels, pixels))
    kept_out |= _grown(_marked(pixels, stops.contacts), CONTACT_RADIUS / pixels.cell_size)
    return Mask(floor, sensed, _grown(kept_out, (grow or 0) / pixels.cell_size))


def cells_of(folder: Path) -> Floor | None:
    """The model's, which `robot_radius` and `cell_size` have changed. A closed one counts as unknown."""
    for in_workspace in (True, False):
        scenery = read_scenery(folder, in_workspace)
        if scenery.free is not None and not scenery.y_down:
            free = np.asarray(scenery.free)
            return Floor(scenery.cells, np.zeros_like(free), ~free, _radius_in(options_of(folder)))
    return None


def options_of(folder: Path) -> dict[str, Any]:
    """Those of the run's world."""
    return dict(read_header(folder, fleet=True).get("experiment", {}).get("options", {}))


def _radius_in(options: dict[str, Any]) -> float:
    footprint = Footprint.parse(options.get("footprint"))
    return float(options.get("robot_radius") or 0) + (footprint.outer_radius if footprint else 0)


def overlap(first: Raster, second: Raster) -> bool:
    shares = (np.indices((16, 16)).reshape(2, -1).T + 0.5) / 16
    return any(
        other.on_map(other.in_cells(one.from_cells(shares * one.shape[::-1])))[1].any()
        for one, other in ((first, second), (second, first))
    )


def _marked(pixels: Raster, points: Floats) -> Bools:
    mask = np.zeros(pixels.shape, bool)
    mask.ravel()[pixels.on_map(pixels.in_cells(points))[0]] = True
    return mask


def _filling(centres: Floats, cells: Raster, pixels: Raster) -> Floats:
    """Points that cover the cells, no further apart than the pixels."""
    count = math.ceil(cells.cell_size / pixels.cell_size - _ROUNDING)
    offsets = (np.indices((count, count)).reshape(2, -1).T + 0.5) / count - 0.5
    return cells.from_cells((cells.in_cells(centres)[:, None] + offsets).reshape(-1, 2))


def _grown(mask: Bools, pixels: float) -> Bools:
    return ~clear_of_walls(~mask, pixels) if pixels + _ROUNDING >= 1 else mask
