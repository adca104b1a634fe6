"""The beams that the robot itself blocks. They would leave a trail of obstacles, or clear real ones."""

from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.driver.ros.beams import Beams, ranges_of
from raycmax.planner.model.raster import Raster
from raycmax.worlds.maps.lattice.footprint import Footprint


class _Constants(NamedTuple):
    noise: float = 0.04
    """Metres, of a range."""
    reach: float = 1.0
    """Metres from the scanner, within which a part may lie that the footprint does not have."""
    apart: float = 0.1
    """Metres or radians between two scans that count as different views."""
    views: tuple[int, int] = (10, 256)
    """The least that tell what travels with the robot, and the most that are kept."""
    constant: float = 0.8
    """The share of the views in which a part of the robot has the same range."""


BODY = _Constants()


class Views:
    """One scanner's scans from all along a drive. N is the first one's number of beams, which may vary."""

    def __init__(self) -> None:
        self._ranges: list[Floats] = []
        self._returned = np.zeros(0, bool)
        self._last: Floats | None = None
        self._count, self._stride = 0, 1

    def add(self, message: Any, pose: Floats) -> None:
        ranges, struck = ranges_of(message)
        if not len(self._returned):
            self._returned = struck
        ranges, struck = (_resampled(each, len(self._returned)) for each in (ranges, struck))
        self._returned |= struck
        if self._last is not None and np.abs(pose - self._last).max() < BODY.apart:
            return
        self._last, self._count = pose, self._count + 1
        if self._count % self._stride == 0:
            self._ranges.append(np.where(struck, ranges, 2 * BODY.reach))
        if len(self._ranges) == BODY.views[1]:
            self._ranges, self._stride = self._ranges[1::2], 2 * self._stride

    def blind(self) -> Bools:
        """(N,) those that never came back although most did: a driver masks them, or a part is too near."""
        return ~self._returned & bool(self._returned.mean() > 0.5)

    def parts(self) -> Floats:
        """(N,) the range at which each beam meets the robot, or 0.

        A wall beside a straight drive keeps its ranges too, but it goes on beyond the robot's reach.
        """
        if len(self._ranges) < BODY.views[0]:
            return np.zeros(len(self._returned))
        usual = np.median(self._ranges, axis=0)
        constant = (np.abs(self._ranges - usual) < BODY.noise).mean(axis=0) >= BODY.constant
        constant &= usual < BODY.reach
        breaks = np.abs(usual - np.roll(usual, 1)) > 3 * BODY.noise
        surfaces = np.cumsum(breaks) % max(breaks.sum(), 1)  # the last goes on into the first
        goes_on = np.bincount(surfaces, usual >= BODY.reach) > 0
        return np.where(constant & ~goes_on[surfaces], usual, 0)


class Body:
    """Of the robot, as one scanner sees it."""

    def __init__(self, footprint: Footprint | None, views: Views) -> None:
        self._footprint, self._blind, self._parts = (
            footprint,
            views.blind(),
            maximum_filter1d(views.parts(), 3, mode="wrap"),
        )

    def left_out_of(self, beams: Beams, pose: Floats) -> Beams:
        """`pose` (3,) is the robot's."""
        blind, parts = (_resampled(each, len(beams.lengths)) for each in (self._blind, self._parts))
        own = blind | (beams.lengths < parts + 2 * BODY.noise * (parts > 0))
        if self._footprint:
            ends = beams.origins + beams.lengths[:, None] * beams.directions
            seen = Raster((0, 0), (pose[0], pose[1]), 1.0, pose[2]).in_cells(ends)
            own |= beams.struck & self._footprint.covers(seen, BODY.noise)
        return beams.without(own)


def _resampled(by_beam: Array, count: int) -> Array:
    return np.asarray(by_beam[np.linspace(0.5, len(by_beam) - 0.5, count).astype(int)])
