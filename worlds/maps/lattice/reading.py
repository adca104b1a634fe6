"""Reads a map and primitives of any kind, and fits them to each other."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from raycmax.common.text import StrPath, file_error, read_text
from raycmax.worlds.maps.lattice.cost_map import FORBIDDEN, CostMap
from raycmax.worlds.maps.lattice.mprim import parse_mprim
from raycmax.worlds.maps.lattice.primitives import MAX_MEBIBYTES, PrimitiveSet
from raycmax.worlds.maps.lattice.sbpl_map import read_sbpl_map
from raycmax.worlds.maps.reading import fit_map, is_sbpl_map, read_drawn_map
from raycmax.worlds.options import MapOptions

_SAME_SIZE = 1e-4
"""Relative. Map savers write 0.05 as 0.0500000007."""


def read_primitives(path: StrPath) -> PrimitiveSet:
    """Read Nav2's JSON, or else SBPL's .mprim."""
    text = read_text(path, MAX_MEBIBYTES << 10)
    if Path(path).suffix.lower() != ".json" and not text.lstrip().startswith("{"):
        return parse_mprim(path, text)
    from raycmax.worlds.maps.lattice.nav2_primitives import parse_nav2_primitives

    return parse_nav2_primitives(path, text)


def read_cost_map(path: StrPath, options: MapOptions, primitives: PrimitiveSet | None = None) -> CostMap:
    """A ROS map is coarsened to the primitives' resolution where that is a multiple of its own."""
    if is_sbpl_map(path):
        return _fit_sbpl_map(read_sbpl_map(path), options)
    drawn = read_drawn_map(path, options.unknown)
    if primitives and drawn.frame and options.cell_size is None:
        ratio = primitives.resolution / drawn.cell_size
        if round(ratio) > 1 and math.isclose(ratio, round(ratio), rel_tol=_SAME_SIZE):
            options = options.model_copy(update={"cell_size": round(ratio) * drawn.cell_size})
    grid = fit_map(drawn, options)
    if grid.frame is None:
        return CostMap.of(grid)
    from raycmax.worlds.maps.lattice.occupancy import read_occupancy  # its libraries take a while to import

    return CostMap.of(grid, read_occupancy(path, grid.cell_size))


def _fit_sbpl_map(ground: CostMap, options: MapOptions) -> CostMap:
    if options.cell_size is not None and not math.isclose(options.cell_size, ground.grid.cell_size):
        raise file_error(ground.grid.name, None, "cell_size is for ROS maps; SBPL's costs need its own cells")
    grid = fit_map(ground.grid, MapOptions(robot_radius=options.robot_radius))
    grown = grid.terrain != ground.grid.terrain
    return replace(ground, grid=grid, costs=np.where(grown, np.uint8(FORBIDDEN), ground.costs))


def check_resolution(ground: CostMap, primitives: PrimitiveSet) -> None:
    """On a map without a scale, any resolution is one cell."""
    grid, wanted = ground.grid, primitives.resolution
    if grid.frame and not math.isclose(wanted, grid.cell_size, rel_tol=_SAME_SIZE):
        fix = f"use primitives made for {grid.cell_size:g} m"
        if ground.speeds is None and wanted >= (grid.drawn or grid).cell_size:
            fix += f", or cell_size = {wanted:g}"
        cause = (
            f"the resolution is {wanted:g} m, but the cells of {grid.name} are {grid.cell_size:g} m; {fix}"
        )
        raise file_error(primitives.name, None, cause)
