"""Between points in a map's frame and its cells, for the kernels of grids and lattices."""

from raycmax.common.arrays import inlined

Placement = tuple[float, float, float, float, float]
"""The x and y of the outer corner of cell (0, 0), the yaw's cosine and sine, and a cell's side."""


@inlined
def in_cells(east: float, north: float, placement: Placement, far: float) -> tuple[float, float]:
    """Cells from the map's corner. A point that is NaN, or beyond `far` cells, counts as lying there."""
    corner_x, corner_y, cosine, sine, side = placement
    east, north = east - corner_x, north - corner_y
    x, y = (cosine * east + sine * north) / side, (cosine * north - sine * east) / side
    return (x, y) if abs(x) < far and abs(y) < far else (far, far)


@inlined
def cell_centre(x: float, y: float, placement: Placement) -> tuple[float, float]:
    """The only way from a cell to a state, so that a cell has one state however it is reached."""
    corner_x, corner_y, cosine, sine, side = placement
    along, across = (x + 0.5) * side, (y + 0.5) * side
    return corner_x + (cosine * along - sine * across), corner_y + (sine * along + cosine * across)
