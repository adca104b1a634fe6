"""Gives a body to obstacles that were laid out on the map grown by the robot's radius."""

import numpy as np
from scipy import ndimage

from raycmax.common.arrays import Bools
from raycmax.worlds.maps.grid_map import GridMap
from raycmax.worlds.maps.lidar import on_drawn_cells

_ROUNDING = 1e-6


def solid_cells(real: GridMap, free: Bools, radius: float) -> Bools:
    """(H, W) on the cells of the map's file: its walls, and bodies for what `free` lacks of `real.free`.

    Grown by `radius` metres, the bodies cover all that they stand for, so nothing unseen stops the robot.
    Growing rounds corners off, so a body has a spur towards each sharp corner.
    """
    drawn = real.drawn or real
    closed, radius = on_drawn_cells(real, real.free & ~free), radius / drawn.cell_size + _ROUNDING
    if not closed.any():
        return ~drawn.free
    depth = ndimage.distance_transform_edt(~on_drawn_cells(real, free))
    bodies = (depth > radius) & (ndimage.distance_transform_edt(~closed) <= radius)
    gaps = ndimage.distance_transform_edt(~bodies) if bodies.any() else np.full(closed.shape, np.inf)
    bare, places = np.argwhere(closed & (gaps > radius)), np.argwhere(closed)
    while len(bare):
        furthest = bare[gaps[tuple(bare.T)].argmax()]
        near = places[np.linalg.norm(places - furthest, axis=1) <= radius]
        spur = near[depth[tuple(near.T)].argmax()]
        bodies[tuple(spur)] = True
        bare = bare[np.linalg.norm(bare - spur, axis=1) > radius]
    return np.asarray(bodies | ~drawn.free)
