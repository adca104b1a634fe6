"""Finds the free cell that a pose stands for: near it, and on its side of every wall."""

import math

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.worlds.maps.grid_map import GridMap

# How far sensors may put a robot into a wall or off the map: the larger of the two.
_NOISE_CELLS = 3.0
_NOISE_METRES = 0.25


def free_cells_near(grid: GridMap, points: Floats) -> tuple[Ints, Bools]:
    """(B, 2) in cells from the map's corner -> free cells (B, 2), and whether each is within reach (B,).

    Beyond reach, the cell is the nearest, whatever lies between.
    """
    drawn = grid.drawn or grid
    depth = max(_NOISE_CELLS, _NOISE_METRES / drawn.cell_size if drawn.frame else 0)
    # From a room's corner, the way out of the margin is its diagonal.
    reach = math.sqrt(2) * (grid.robot_radius / grid.cell_size + 2)
    return _snap(points, grid.terrain, drawn.terrain, grid.cell_size / drawn.cell_size, depth, reach)


@compiled
def _snap(
    points: Floats, terrain: Array, drawn: Array, ratio: float, depth: float, reach: float
) -> tuple[Ints, Bools]:
    """`ratio` cells of `drawn` make one of `terrain`. `depth` counts the first, and `reach` the second."""
    cells, found = np.empty(points.shape, np.int64), np.ones(len(points), np.bool_)
    for row in range(len(points)):
        x, y = points[row, 0], points[row, 1]
        cell = math.floor(x), math.floor(y)
        if not _is_free(terrain, *cell):
            # Out of the wall by the shortest way first, which settles the side that the robot is on.
            cell = _nearest(x * ratio, y * ratio, drawn, depth, drawn, 0.0)
            if cell[0] >= 0:
                if cell != (math.floor(x * ratio), math.floor(y * ratio)):
                    x, y = (cell[0] + 0.5) / ratio, (cell[1] + 0.5) / ratio
                cell = _nearest(x, y, terrain, reach, drawn, ratio)
        if cell[0] < 0:
            found[row], cell = False, _nearest(points[row, 0], points[row, 1], terrain, np.inf, drawn, 0.0)
        cells[row, 0], cells[row, 1] = cell
    return cells, found


@compiled
def _is_free(terrain: Array, x: int, y: int) -> bool:
    return bool(0 <= y < terrain.shape[0] and 0 <= x < terrain.shape[1] and terrain[y, x] != 0)


@compiled
def _nearest(
    point_x: float, point_y: float, terrain: Array, reach: float, drawn: Array, ratio: float
) -> tuple[int, int]:
    """The nearest free cell within `reach`, or (-1, -1). With a `ratio`, no wall of `drawn` hides it."""
    home_x, home_y = math.floor(point_x), math.floor(point_y)
    if _is_free(terrain, home_x, home_y):
        return home_x, home_y
    height, width = terrain.shape
    home_x, home_y = min(max(home_x, 0), width - 1), min(max(home_y, 0), height - 1)
    best, cell = reach + 1e-6, (-1, -1)
    # Square rings around the point's cell, until one lies wholly beyond the best so far.
    for ring in range(max(height, width)):
        if ring - 0.5 >= best:
            break
        for y in range(max(home_y - ring, 0), min(home_y + ring + 1, height)):
            for x in range(home_x - ring, home_x + ring + 1, 1 if abs(y - home_y) == ring else 2 * ring):
                if not _is_free(terrain, x, y):
                    continue
                distance = math.hypot(x + 0.5 - point_x, y + 0.5 - point_y)
                line = point_x * ratio, point_y * ratio, (x + 0.5) * ratio, (y + 0.5) * ratio
                if distance < best and (not ratio or _in_sight(drawn, *line)):
                    best, cell = distance, (x, y)
    return cell


@compiled
def _in_sight(terrain: Array, from_x: float, from_y: float, to_x: float, to_y: float) -> bool:
    """Follows the line through cells that share a side, so that it cannot slip through a diagonal wall."""
    x, y, last_x, last_y = math.floor(from_x), math.floor(from_y), math.floor(to_x), math.floor(to_y)
    while x != last_x or y != last_y:
        side_x = abs(x + (last_x > x) - from_x) * abs(to_y - from_y)
        side_y = abs(y + (last_y > y) - from_y) * abs(to_x - from_x)
        if y == last_y or (x != last_x and side_x < side_y):
            x += 1 if last_x > x else -1
        else:
            y += 1 if last_y > y else -1
        if not _is_free(terrain, x, y):
            return False
    return True
