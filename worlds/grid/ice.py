"""Generates patches of ice."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import breadth_first_order, connected_components

from raycmax.common.arrays import Bools, Ints
from raycmax.worlds.grid.dynamics import GridDynamics
from raycmax.worlds.maps.grid_map import GridMap

_PATCH_SCALE = 2.0  # the blur in cells; patches come out about three times as wide
_PATCHES_ON_ROUTE = 3
_ROUTE_PULL = 5.0  # in standard deviations of the noise, so that these patches form first


def generate_ice(
    maps: Sequence[GridMap], region: Bools, spared: Bools, share: float, route: Ints, rng: np.random.Generator
) -> Bools:
    """(H, W) ice on about `share` of the connected `region`, none on `spared` cells.

    The first patches lie on `route` (N, 2). On each of `maps`, the robot can still get from anywhere in
    the region to every cell of it that has no ice.
    """
    cold = ndimage.gaussian_filter(rng.standard_normal(region.shape), _PATCH_SCALE)
    cold /= cold.std() or 1.0
    rows, columns = np.ogrid[: region.shape[0], : region.shape[1]]
    for part in np.array_split(route[len(route) // 8 : -len(route) // 8], _PATCHES_ON_ROUTE):
        if len(part):
            x, y = rng.choice(part)
            cold += _ROUTE_PULL * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * _PATCH_SCALE**2))

    candidates = np.flatnonzero(region & ~spared)
    count = min(math.ceil(share * region.sum()), int(region.sum()) - 2)  # a task needs two bare cells
    ice = np.zeros(region.shape, bool)
    ice.flat[candidates[np.argsort(-cold.flat[candidates])[:count]]] = True

    thaw = 1
    while ice.any() and (cut_off := np.any([_cut_off(grid, ice, region) for grid in maps], axis=0)).any():
        # Thaw where the cut-off cells meet the rest, and more widely each time that this is not enough.
        rim = cut_off & ndimage.maximum_filter(region & ~cut_off, 3)
        ice &= ~ndimage.maximum_filter(rim if rim.any() else cut_off, 2 * thaw + 1)
        thaw += 1
    return ice


def _cut_off(grid: GridMap, ice: Bools, region: Bools) -> Bools:
    """(H, W) the region's cells that cannot get to its main part, and bare ones that cannot be got to."""
    dynamics = GridDynamics(grid, ice)
    bare = (region & ~ice).flat[dynamics.flat_cells]
    _, parts = connected_components(dynamics.graph, connection="strong")
    home = int(np.argmax(bare & (parts == np.bincount(parts[bare]).argmax())))
    cut_off = region.flat[dynamics.flat_cells]
    cut_off[breadth_first_order(dynamics.graph.T, home, return_predecessors=False)] = False
    mask = np.zeros(region.shape, bool)
    mask.flat[dynamics.flat_cells] = cut_off | (bare & (parts != parts[home]))
    return mask
