"""How well scans agree with the walls that the map has."""

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.spatial import cKDTree

from raycmax.common.arrays import Floats
from raycmax.driver.storage.floor_file import Floor
from raycmax.worlds.maps.lidar import cast

_NEAR = 0.08
"""Metres, the deviation of a well placed hit from its wall's face."""


class Walls:
    """Without a `floor` there are none."""

    def __init__(self, floor: Floor | None) -> None:
        self._floor, faces = floor, np.empty((0, 2))
        if floor:
            cells = np.argwhere(floor.walls & binary_dilation(~floor.walls))[:, ::-1]
            faces = floor.pixels.from_cells(cells.astype(float) + 0.5)
        self._faces = cKDTree(faces)

    def fit(self, hits: Floats) -> float:
        """(N, 2) -> about the share of them that lie on a wall's face."""
        distances = np.asarray(self._faces.query(hits, distance_upper_bound=4 * _NEAR)[0])
        return float(np.exp(-((distances / _NEAR) ** 2) / 2).sum() / max(len(hits), 1))

    def ranges(self, origin: Floats, directions: Floats, reach: float) -> Floats:
        """(N, 2) -> (N,) how far each beam would go on the map; inf beyond `reach`."""
        if not self._floor:
            return np.full(len(directions), np.inf)
        pixels = self._floor.pixels
        (x, y), angles = pixels.in_cells(origin[None])[0], np.arctan2(*directions.T[::-1]) - pixels.yaw
        lengths, struck = cast(self._floor.walls, x, y, angles, reach / pixels.cell_size)
        return np.where(struck >= 0, lengths * pixels.cell_size, np.inf)
