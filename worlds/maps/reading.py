"""Reads a map file of either kind, and fits it to the robot's radius and the planning cell."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from raycmax.common.arrays import Array, Bools, compiled
from raycmax.common.text import StrPath, file_error
from raycmax.worlds.maps.grid_map import GridMap
from raycmax.worlds.maps.movingai import read_movingai_map
from raycmax.worlds.options import MapOptions, Unknown

_ROUNDING = 1e-6  # 0.15 / 0.05 is not quite 3


def read_map(path: StrPath, options: MapOptions) -> GridMap:
    """Read a ROS map (.yaml or .yml) or else a MovingAI one."""
    return fit_map(read_drawn_map(path, options.unknown), options)


def is_sbpl_map(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".cfg"


def read_drawn_map(path: StrPath, unknown: Unknown) -> GridMap:
    """The map as its file has it."""
    if is_sbpl_map(path):
        raise file_error(path, None, "an SBPL map has headings, so it needs primitives or a LatticeModel")
    suffix = Path(path).suffix.lower()
    if suffix in (".pgm", ".png", ".bmp", ".jpg", ".jpeg"):
        raise file_error(path, None, "an image has no scale or origin; give the .yaml file that names it")
    if suffix not in (".yaml", ".yml"):
        return read_movingai_map(path)
    from raycmax.worlds.maps.ros_map import read_ros_map  # its libraries take a while to import

    return read_ros_map(path, unknown)


def read_real_map(path: StrPath, known: GridMap, options: MapOptions) -> GridMap:
    """The map that the robot really moves on, which must lie where the `known` one does."""
    real = read_map(path, options)
    if real.terrain.shape != known.terrain.shape:
        raise file_error(
            path, None, f"its size is {real.size} cells, but that of {known.name} is {known.size}"
        )
    if not (real.frame.matches(known.frame) if real.frame and known.frame else real.frame == known.frame):
        raise file_error(path, None, f"its kind, resolution or origin differs from that of {known.name}")
    return replace(real, frame=known.frame)


def fit_map(grid: GridMap, options: MapOptions) -> GridMap:
    """Grow the walls by the robot's radius, then merge cells. Neither ever opens a way."""
    if not grid.terrain.any():
        opening = "" if grid.unknown is None else "; unknown = 'free' opens its unknown space"
        raise file_error(grid.name, None, f"the map has no free cell{grid.hint}{opening}")
    drawn = grid
    if options.robot_radius:
        radius = options.robot_radius / grid.cell_size
        grid = replace(grid, terrain=grid.terrain * clear_of_walls(grid.free, radius))
    if options.cell_size is not None:
        grid = _coarsen(grid, options.cell_size)
    if not grid.terrain.any():
        fitted = [
            f"{name} {size:g}" for name in ("robot_radius", "cell_size") if (size := getattr(options, name))
        ]
        raise file_error(grid.name, None, f"no free cell is left with {' and '.join(fitted)}{drawn.hint}")
    if grid is drawn:
        return grid
    return replace(grid, unknown=None, drawn=drawn, robot_radius=options.robot_radius)


def clear_of_walls(free: Bools, radius: float) -> Bools:
    """(H, W): the cell's centre is more than `radius` cells from that of every blocked cell."""
    clear, radius = free.copy(), min(radius, sum(free.shape)) + _ROUNDING
    rises = np.arange(min(int(radius) + 1, len(free)))
    _grow_walls(clear.copy(), np.sqrt(radius**2 - rises**2).astype(np.int32), clear)
    return clear


@compiled
def _grow_walls(free: Bools, spans: Array, clear: Bools) -> None:
    """A wall closes `spans[n]` cells to either side, n rows away. Four passes a cell, whatever the radius."""
    height, width = free.shape
    for down in (True, False):
        rises = np.full(width, len(spans), np.int32)  # from the last wall in each column
        for row in range(height):
            y = row if down else height - 1 - row
            for x in range(width):
                rises[x] = rises[x] + 1 if free[y, x] else 0
            for right in (True, False):
                left = -1
                for column in range(width):
                    x = column if right else width - 1 - column
                    left = max(left - 1, spans[rises[x]] if rises[x] < len(spans) else -1)
                    clear[y, x] &= left < 0


def _coarsen(grid: GridMap, cell_size: float) -> GridMap:
    if grid.frame is None:
        raise file_error(grid.name, None, "cell_size is for ROS maps; this map has no scale in metres")
    ratio = cell_size / grid.frame.cell_size
    if ratio < 1 - _ROUNDING:
        cause = f"cell_size {cell_size:g} is finer than the map's resolution of {grid.frame.cell_size:g}"
        raise file_error(grid.name, None, cause)
    if ratio > min(grid.terrain.shape) + _ROUNDING:
        raise file_error(grid.name, None, f"cell_size {cell_size:g} is larger than the map")
    return GridMap(merge_cells(grid.terrain, ratio), replace(grid.frame, cell_size=cell_size), grid.name)


def merge_cells(cells: Array, ratio: float) -> Array:
    """(H, W) -> the least value under each cell that is `ratio` times as wide."""
    return np.ascontiguousarray(_merge_rows(_merge_rows(cells, ratio).T, ratio).T)


def _merge_rows(terrain: Array, ratio: float) -> Array:
    """A merged row is blocked wherever a row that it overlaps is. What overhangs the map is dropped."""
    edges = ratio * np.arange(int((len(terrain) + _ROUNDING) / ratio) + 1)
    firsts = np.floor(edges[:-1] + _ROUNDING).astype(int)
    ends = np.ceil(edges[1:] - _ROUNDING).astype(int)
    merged = terrain[firsts]
    for offset in range(1, (ends - firsts).max()):
        np.minimum(merged, terrain[np.minimum(firsts + offset, ends - 1)], out=merged)
    return np.asarray(merged)
