"""How well scans agree with the walls that the map has, and where they would agree better."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.spatial import cKDTree

from raycmax.common.arrays import Bools, Floats
from raycmax.driver.ros.beams import Beams
from raycmax.driver.storage.floor_file import Floor
from raycmax.worlds.maps.lidar import cast


class _Constants(NamedTuple):
    near: float = 0.08
    """Metres, the deviation of a well placed hit from its wall's face."""
    beams: int = 120
    """About how many of a scan are compared."""
    pulls: tuple[float, ...] = (0.6, 0.4, 0.25, 0.15, 0.1, 0.07)
    """Metres within which a wall draws a hit, in each round of matching."""
    behind: float = 0.3
    """Metres by which a beam goes on after a wall if it has passed through."""
    outside: float = 0.15
    """The share of a misplaced scan's hits that do so and leave the mapped floor. Past a rack that has gone,
    beams would end on that floor, or on another wall."""
    least_fit: float = 0.5
    gain: float = 0.03
    """A moved scan must fit that well, and gain this in its fit and in its share of beams within walls."""


WALLS = _Constants()


class Walls:
    """Without a `floor` there are none."""

    def __init__(self, floor: Floor | None) -> None:
        self._floor, faces = floor, np.empty((0, 2))
        if floor:
            cells = np.argwhere(floor.walls & binary_dilation(~(floor.walls | floor.unknown)))[:, ::-1]
            faces = floor.pixels.from_cells(cells.astype(float) + 0.5)
        self._faces, self._normals = cKDTree(faces), np.zeros_like(faces)
        if len(faces) > 9:
            around = faces[self._faces.query(faces, 9)[1]] @ [1, 1j]
            along = np.angle(((around - around.mean(axis=1, keepdims=True)) ** 2).sum(axis=1)) / 2
            self._normals = np.column_stack([-np.sin(along), np.cos(along)])

    def fit(self, hits: Floats) -> float:
        """(N, 2) -> about the share of them that lie on a wall's face."""
        distances = np.asarray(self._faces.query(hits, distance_upper_bound=4 * WALLS.near)[0])
        return float(np.exp(-((distances / WALLS.near) ** 2) / 2).sum() / max(len(hits), 1))

    def _beyond(self, beams: Beams, reach: float) -> Floats:
        """(N,) how far each went on after a wall; −inf where there is none within `reach`."""
        if not (self._floor and len(beams.lengths)):
            return np.full(len(beams.lengths), -np.inf)
        pixels = self._floor.pixels
        (x, y), angles = (
            pixels.in_cells(beams.origins[:1])[0],
            np.arctan2(*beams.directions.T[::-1]) - pixels.yaw,
        )
        lengths, struck = cast(self._floor.walls, x, y, angles, reach / pixels.cell_size)
        return np.where(struck >= 0, beams.lengths - lengths * pixels.cell_size, -np.inf)

    def passed(self, beams: Beams, reach: float) -> Bools:
        """(N,) those that went through a wall."""
        return self._beyond(beams, reach) > WALLS.behind

    def refute(self, beams: Beams, reach: float) -> bool:
        """Whether the scan cannot have been made where it is placed."""
        few = _few_hits(beams, reach)
        if not (self._floor and (passed := self.passed(few, reach)).any()):
            return False
        floor, ends = self._floor, few.hits(reach)[passed]
        cells, known = floor.pixels.on_map(floor.pixels.in_cells(ends))
        known[known] = ~(floor.walls.ravel()[cells] | floor.unknown.ravel()[cells])
        known |= np.asarray(self._faces.query(ends)[0]) < 2 * WALLS.near
        return bool((~known).sum() > WALLS.outside * max(len(passed), WALLS.beams // 2))

    def matched(self, beams: Beams, reach: float) -> Beams:
        """The scan without its localiser's error, where the walls show one.

        A better fit alone shows none: a new rack along a wall would be pushed into it. But no obstacle
        explains beams that end within a wall or behind it.
        """
        few = _few_hits(beams, reach)
        if len(few.lengths) < WALLS.beams // 4 or (within := self._share_within(few, reach)) < WALLS.gain:
            return beams
        centre, change = few.origins[0], np.zeros(3)
        for pull in WALLS.pulls:
            change += self._step(few.moved(centre, change).hits(reach), centre + change[:2], pull)
        moved = few.moved(centre, change)
        fits = self.fit(moved.hits(reach)) > max(WALLS.least_fit, self.fit(few.hits(reach)) + WALLS.gain)
        return (
            beams.moved(centre, change)
            if fits and self._share_within(moved, reach) < within - WALLS.gain
            else beams
        )

    def _share_within(self, beams: Beams, reach: float) -> float:
        return float((self._beyond(beams, reach) > WALLS.near).mean())

    def _step(self, hits: Floats, centre: Floats, pull: float) -> Floats:
        """(3,) the shift and the turn about `centre` that bring the hits onto their nearest faces' lines."""
        distances, nearest = map(np.asarray, self._faces.query(hits))
        normals, arms, weights = self._normals[nearest], hits - centre, np.exp(-((distances / pull) ** 2) / 2)
        slopes = np.column_stack([normals, arms[:, 0] * normals[:, 1] - arms[:, 1] * normals[:, 0]])
        gaps = ((self._faces.data[nearest] - hits) * normals).sum(axis=1)
        # As if one more hit held it in place, so that it does not slide along a corridor.
        return np.asarray(
            np.linalg.solve((slopes.T * weights) @ slopes + np.eye(3), slopes.T @ (weights * gaps))
        )


def _few_hits(beams: Beams, reach: float) -> Beams:
    rows = np.flatnonzero(beams.struck & (beams.lengths < reach))
    return beams.only(rows[:: 1 + len(rows) // WALLS.beams])
