"""Between points in a map's frame and its cells, for the kernels of grids and lattices."""

import math

import numpy as np

from raycmax.common.arrays import Floats, compiled, inlined

Placement = tuple[float, float, float, float, float]
"""The x and y of the outer corner of cell (0, 0), the yaw's cosine and sine, and a cell's side."""
_FAR = 2.0**30


@inlined
def _in_cells(points: Floats, row: int, placement: Placement) -> tuple[float, float]:
    """Cells from the map's corner. A point that is NaN, or beyond `_FAR` cells, counts as lying there."""
    corner_x, corner_y, cosine, sine, side = placement
    east, north = points[row, 0] - corner_x, points[row, 1] - corner_y
    x, y = (cosine * east + sine * north) / side, (cosine * north - sine * east) / side
    return (x, y) if abs(x) < _FAR and abs(y) < _FAR else (_FAR, _FAR)


@inlined
def cell_of(points: Floats, row: int, placement: Placement) -> tuple[int, int]:
    x, y = _in_cells(points, row, placement)
    return math.floor(x), math.floor(y)


@inlined
def cell_centre(x: float, y: float, placement: Placement) -> tuple[float, float]:
    """The only way from a cell to a state, so that a cell has one state however it is reached."""
    corner_x, corner_y, cosine, sine, side = placement
    along, across = (x + 0.5) * side, (y + 0.5) * side
    return corner_x + (cosine * along - sine * across), corner_y + (sine * along + cosine * across)


@compiled
def fractional_cells(points: Floats, placement: Placement) -> Floats:
    """(B, 2) -> (B, 2) cells from the map's corner. A third column, of yaws, is taken from its x axis."""
    places, turn = np.empty(points.shape), math.atan2(placement[3], placement[2])
    for row in range(len(points)):
        places[row, 0], places[row, 1] = _in_cells(points, row, placement)
        if points.shape[1] == 3:
            places[row, 2] = points[row, 2] - turn
            if not math.isfinite(points[row, 2]):
                places[row, :2] = _FAR
    return places
