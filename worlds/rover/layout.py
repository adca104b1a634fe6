"""Generates a warehouse floor, and what a map of any floor may lack. Lengths are in metres."""

import numpy as np
from scipy import ndimage

from raycmax.common.arrays import Bools, Floats
from raycmax.worlds.maps.grid_map import BLOCKED, GROUND, Frame, GridMap
from raycmax.worlds.maps.grid_model import GridModel

_CELL, _HALL = 0.05, (20, 12)
_SHELVES, _AISLE = 7, 1.5
_PALLET_DEPTH, _PALLET_LENGTHS = 0.8, (2.0, 4.0)
"""With the robot's radius."""
_SPARED = 2.0
"""No obstacle lies this near the start or the goal."""
_MUD_RADII, _MUD_TRACTION = (1.5, 2.5), 0.5
CLEARANCE = 0.25
"""Beside the robot's radius, along some way from the start to the goal."""
_ATTEMPTS = 50


def generate_hall(rng: np.random.Generator) -> GridMap:
    """A walled hall with shelves, between which there is always an aisle."""
    terrain = np.full(np.round(np.divide(_HALL[::-1], _CELL)).astype(int), BLOCKED, np.uint8)
    terrain[1:-1, 1:-1] = GROUND
    aisle = round(_AISLE / _CELL)
    for _ in range(_SHELVES * _ATTEMPTS):
        size = np.round(rng.permutation([rng.uniform(0.5, 1), rng.uniform(1.5, 3.5)]) / _CELL).astype(int)
        low = rng.integers(aisle + 1, terrain.shape - size - aisle)
        (bottom, left), (top, right) = low, low + size
        room = terrain[bottom - aisle : top + aisle, left - aisle : right + aisle].all()
        if room and ndimage.label(terrain == BLOCKED)[1] <= _SHELVES:
            terrain[bottom:top, left:right] = BLOCKED
    return GridMap(terrain, Frame(0.0, 0.0, 0.0, _CELL), "the generated hall")


def roomy(floor: GridModel, free: Bools) -> Bools:
    """(H, W) the cells of `free` that have the clearance."""
    return np.asarray(
        ndimage.distance_transform_edt(np.pad(free, 1))[1:-1, 1:-1] * floor.cell_size > CLEARANCE
    )


def _offsets(floor: GridModel, centre: Floats) -> Floats:
    """(H, W, 2) from a point to each cell."""
    cells = np.moveaxis(np.indices(floor.free.shape)[::-1], 0, -1)
    return np.asarray((cells - floor.cells_of(centre[None])[0]) * floor.cell_size)


def _on_the_way(route: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A point in the middle part of `route` (N, 2), and the way there from a little earlier."""
    place = int(rng.uniform(0.25, 0.75) * len(route))
    return route[place], route[place] - route[place * 3 // 4]


def place_pallets(
    floor: GridModel, free: Bools, route: Floats, count: int, rng: np.random.Generator
) -> Bools:
    """`free` (H, W) less rows of pallets across the route, which never cut its end off from its start."""
    ends = tuple(floor.cells_of(route[[0, -1]]).T[::-1])
    spared = np.any(
        [np.linalg.norm(_offsets(floor, end), axis=2) < _SPARED for end in route[[0, -1]]], axis=0
    )

    def connected(cells: Bools) -> bool:
        first, last = ndimage.label(roomy(floor, cells) | (spared & cells))[0][ends]
        return bool(first == last != 0)

    for _ in range(_ATTEMPTS * count):
        centre, way = _on_the_way(route, rng)
        angle = np.arctan2(way[1], way[0]) - floor.scenery().yaw + rng.uniform(-0.5, 0.5)
        along, across = np.moveaxis(
            _offsets(floor, centre) @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], 2, 0
        )
        length = rng.uniform(*_PALLET_LENGTHS)
        row = (abs(along) < _PALLET_DEPTH / 2) & (
            abs(across - length * rng.uniform(-0.25, 0.25)) < length / 2
        )
        if not (row & spared).any() and connected(free & ~row):
            free, count = free & ~row, count - 1
            if not count:
                break
    return free


def spread_mud(floor: GridModel, route: Floats, count: int, rng: np.random.Generator) -> Floats:
    """(H, W) the traction, with round patches on the route."""
    traction = np.ones(floor.free.shape)
    for _ in range(count):
        distances = np.linalg.norm(_offsets(floor, _on_the_way(route, rng)[0]), axis=2)
        traction[distances < rng.uniform(*_MUD_RADII)] = _MUD_TRACTION
    return traction
