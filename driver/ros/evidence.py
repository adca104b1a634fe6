"""Weighs a bag's hits against its misses, as occupancy mapping does, but for points.

A beam that crosses a cell proves little about a table leg in it. So a point is missed only if a beam would
have met what was seen there.
"""

import math
from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Array, Floats, Ints, compiled
from raycmax.driver.ros.beams import Beams
from raycmax.planner.model.raster import Raster


class _Constants(NamedTuple):
    depth: float = 0.1
    """Metres along a beam within which it strikes a point. It must go further to miss it."""
    side: tuple[float, float] = (0.05, 0.01)
    """Likewise across it, and more for each metre of range, since poses are noisy."""
    thinnest: float = 0.03
    """Metres. A thinner obstacle may be lost."""
    period: float = 0.1
    """Seconds. Scans that come more often share the weight of one."""
    most: float = 5.0
    """In hits, where each miss counts as one, so that what has stood for long can still go."""
    unreturned: float = 1 / 3
    """The weight of a miss by beams that did not come back, since dark and shiny things do that too."""
    sightings: float = 2.9
    """The weight of the scans that must have seen an obstacle, or else a tenth of that of all."""
    lasting: float = 10.0
    """The weight that shows a point to be no passer-by's. Beams that do not come back then miss it only
    from as near as they have hit it, since a dark thing fades with distance."""
    wake: tuple[float, float] = (0.5, 30.0)
    """Within these metres of where the robot has been, a new point needs this weight. Someone who follows the
    robot hides their own trail, so it is never missed."""
    apart: float = 0.1
    """Metres between two places. From one place, sparse beams miss a thin point only once more than they
    hit it. Noise in a parked robot's pose would else sweep them over a leg that stands between two."""


EVIDENCE = _Constants()
_POINT = np.dtype(
    [
        ("key", "i8"),
        ("place", "f8", 2),
        ("weight", "f8"),  # its hits less its misses
        ("seen", "f8"),  # its hits
        ("width", "f8"),  # the least that the latest surface through it can have had
        ("furthest", "f8"),  # of its hits
        ("since", "f8"),  # the weight of all scans before its first
        ("viewed_from", "f8", 2),
        ("misses_left", "f8"),  # from there
    ]
)


class Evidence:
    """The first hit in each bin stands for it."""

    def __init__(self, believed: Floats, bins: Raster, max_range: float, reach: float) -> None:
        """Hits count up to `max_range`, and misses up to `reach`."""
        self._bins, self._max_range, self._reach = bins, max_range, reach
        self._time, self._weight, self.scans = -math.inf, 0.0, 0
        self._near = self._new(believed, EVIDENCE.most, 0.0, max_range, EVIDENCE.wake[1])
        """In the order of their keys, the points of the tiles around the scanner."""
        self._far = defaultdict[tuple[int, ...], list[Array]](list)
        self._tile: tuple[int, ...] | None = None
        self._visits: dict[tuple[float, ...], float] = {}
        """As a point's `since`, for the scanner's places."""

    def blocked(self) -> Floats:
        """(N, 2)"""
        points = np.concatenate([self._near, *(part for parts in self._far.values() for part in parts)])
        least = np.full(len(points), min(EVIDENCE.sightings, self._weight / 10))
        if self._visits and len(points):
            gaps, nearest = cKDTree(EVIDENCE.apart * np.array([*self._visits])).query(points["place"])
            passed = np.array([*self._visits.values()])[nearest] + EVIDENCE.most < points["since"]
            least[passed & (gaps < EVIDENCE.wake[0])] = EVIDENCE.wake[1]
        return np.array(points["place"][points["seen"] >= least])

    def add(self, beams: Beams, time: float) -> None:
        weight, self._time = min(abs(time - self._time) / EVIDENCE.period + 1e-3, 1.0), time
        self._move_to(beams.origins[0])
        self._visits.setdefault(tuple(np.round(beams.origins[0] / EVIDENCE.apart).tolist()), self._weight)
        widths, hits = _widths(beams), beams.hits(self._max_range)
        _weigh(self._near, beams, widths, self._reach, weight)
        near = self._near if (kept := self._near["weight"] > 1e-9).all() else self._near[kept]
        heeded = beams.struck & (beams.lengths < self._max_range)
        new = self._new(hits, weight, widths[heeded], beams.lengths[heeded], weight)
        rows = np.searchsorted(near["key"], new["key"])
        absent = np.append(near["key"], -(2**63))[rows] != new["key"]
        self._near = np.insert(near, rows[absent], new[absent]) if absent.any() else near
        self.scans, self._weight = self.scans + 1, self._weight + weight

    def _new(
        self, places: Floats, weight: float, widths: Floats | float, ranges: Floats | float, seen: float
    ) -> Array:
        x, y = np.floor(self._bins.in_cells(places)).astype(np.int64).T
        points = np.zeros(len(places), _POINT)
        points["key"], points["place"], points["weight"] = (y << 32) + x, places, weight
        points["width"], points["seen"], points["viewed_from"] = widths, seen, np.inf
        points["furthest"], points["since"] = ranges, self._weight
        return np.asarray(points[np.unique(points["key"], return_index=True)[1]])

    def _tiles(self, places: Floats) -> Ints:
        return np.asarray(places // (self._reach + 1), np.int64)

    def _move_to(self, place: Floats) -> None:
        """So that a scan takes no longer for all that was seen elsewhere."""
        if (tile := tuple(self._tiles(place).tolist())) == self._tile:
            return
        tiles, rows = np.unique(self._tiles(self._near["place"]), axis=0, return_inverse=True)
        for index, each in enumerate(tiles.tolist()):
            self._far[tuple(each)].append(self._near[rows.ravel() == index])
        around = product(*(range(index - 1, index + 2) for index in tile))
        near = np.concatenate(
            [self._near[:0], *(part for each in around for part in self._far.pop(each, []))]
        )
        self._near, self._tile = near[np.argsort(near["key"])], tile


def _widths(beams: Beams) -> Floats:
    """(N,) for each hit, the length of the unbroken run of hits that it is in."""
    steps = np.linalg.norm(np.diff(beams.lengths[:, None] * beams.directions, axis=0), axis=1)
    joined = beams.struck[1:] & beams.struck[:-1] & (np.abs(np.diff(beams.lengths)) < 2 * EVIDENCE.depth)
    runs = np.append(0, np.cumsum(~joined))
    across = np.sqrt(np.maximum(steps**2 - np.diff(beams.lengths) ** 2, 0))
    return np.asarray(np.bincount(runs, np.append(0, across * joined))[runs])


@compiled
def _weigh(points: Array, beams: Beams, widths: Floats, reach: float, weight: float) -> None:
    """Each point is held against the beams that pass it, and the nearest on both sides."""
    origins, directions, lengths = beams.origins, beams.directions, beams.lengths
    angles = np.arctan2(directions[:, 1], directions[:, 0])
    order = np.argsort(angles)
    angles = angles[order]
    count, (east, north) = len(angles), (origins[:, 0].mean(), origins[:, 1].mean())
    moved = np.hypot(origins[:, 0] - east, origins[:, 1] - north).max()
    spacing = np.median(np.diff(angles)) if count > 1 else 0.0
    for point in points:
        x, y = point.place[0], point.place[1]
        distance = math.hypot(x - east, y - north)
        if not beams.nearest < distance < reach:
            continue
        gap, bearing = distance * spacing, math.atan2(y - north, x - east)
        side = EVIDENCE.side[0] + EVIDENCE.side[1] * distance
        span = math.asin(min((max(side, gap) + moved) / distance, 1.0))
        first = np.searchsorted(angles, (bearing - span + math.pi) % math.tau - math.pi)
        left = right = np.inf
        hit, hidden, sure = -1, False, True
        for index in range(first, first + count):
            beam = order[index % count]
            if (angles[index % count] - bearing + span + 1e-9) % math.tau > 2 * span + 2e-9:
                break
            ahead, aside = x - origins[beam, 0], y - origins[beam, 1]
            along = ahead * directions[beam, 0] + aside * directions[beam, 1]
            across = aside * directions[beam, 0] - ahead * directions[beam, 1]
            if abs(across) > max(side, gap):
                continue
            if beams.struck[beam] and abs(lengths[beam] - along) <= EVIDENCE.depth and abs(across) <= side:
                hit = beam
            hidden |= lengths[beam] <= along + EVIDENCE.depth
            sure &= beams.returned[beam]
            left = min(left, across) if across >= 0 else left
            right = min(right, -across) if across <= 0 else right
        if math.hypot(east - point.viewed_from[0], north - point.viewed_from[1]) >= EVIDENCE.apart:
            point.viewed_from[0], point.viewed_from[1], point.misses_left = east, north, 1.0
        miss = weight * (1.0 if sure else EVIDENCE.unreturned)
        hidden |= not sure and point.seen >= EVIDENCE.lasting and distance > point.furthest + EVIDENCE.depth
        if hit >= 0:
            point.furthest = max(point.furthest, distance)
            point.weight, point.seen = min(point.weight + weight, EVIDENCE.most), point.seen + weight
            point.width, point.misses_left = widths[hit], min(point.misses_left + weight, EVIDENCE.most)
        elif not hidden and left + right <= max(point.width, EVIDENCE.thinnest):
            point.weight -= miss
        elif not hidden and 2 * min(left, right) <= EVIDENCE.thinnest and point.misses_left > 1e-9:
            point.weight, point.misses_left = point.weight - miss, point.misses_left - miss
