"""Turns a bag's scans into the places that are blocked at its end."""

import logging
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.driver.ros.bag import Bag, frame_name, stamp_of
from raycmax.driver.ros.frames import Frames
from raycmax.driver.ros.settings import BagSettings
from raycmax.driver.ros.track import Track
from raycmax.planner.model.raster import Raster
from raycmax.worlds.maps.lidar import Scan

logger = logging.getLogger(__name__)

_MARGIN = 0.1
"""Metres that a beam must go beyond a point to clear it, since ranges and poses are noisy."""
_LEVEL = math.cos(math.radians(15))


class Sightings:
    """Blocked points, the latest of each bin. What a later scan sees through, such as a passer-by, goes."""

    def __init__(self, believed: Floats, bins: Raster) -> None:
        self._bins = bins
        self.points, self._keys = believed, self._keys_of(believed)
        self.used = self.skipped = 0
        """Scans. One is skipped if no pose is known for its time, or if its angles are not numbers."""

    def add(self, scan: Scan, hits: Floats) -> None:
        keys, firsts = np.unique(self._keys_of(hits), return_index=True)
        near = np.flatnonzero((np.abs(self.points - scan.origin) <= scan.clear.max() + 1).all(axis=1))
        gone = near[scan.sees_through(self.points[near], _MARGIN) | np.isin(self._keys[near], keys)]
        self.points = np.concatenate([np.delete(self.points, gone, axis=0), hits[firsts]])
        self._keys = np.concatenate([np.delete(self._keys, gone), keys])
        self.used += 1

    def _keys_of(self, points: Floats) -> Ints:
        x, y = np.floor(self._bins.in_cells(points)).astype(np.int64).T
        return np.asarray((y << 32) + x)


@dataclass(frozen=True)
class _Mount:
    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0
    upright: bool = True


def add_scans(
    sightings: Sightings, bag: Bag, topic: str, frames: Frames, track: Track, settings: BagSettings
) -> None:
    fixed: dict[str, _Mount] = {}
    for recorded, message in bag.messages(topic):
        time, frame = stamp_of(message.header, recorded), frame_name(message.header.frame_id) or track.base
        pose = track.at(time)
        readable = math.isfinite(message.angle_min + message.angle_increment) and len(message.ranges)
        if pose is None or not readable or (len(message.ranges) > 1 and not message.angle_increment):
            sightings.skipped += 1
            continue
        mount = fixed.get(frame) or _mount(bag, frames, frame, track.base, time, settings)
        if not (frames.linked(track.base, frame) and frames.moving(track.base, frame)):
            fixed[frame] = mount
        sightings.add(*_placed(message, pose, mount, settings.max_range))


def _mount(bag: Bag, frames: Frames, frame: str, base: str, time: float, settings: BagSettings) -> _Mount:
    if settings.mount:
        return _Mount(*settings.mount)
    if not frames.linked(base, frame):
        logger.warning(
            "%s: no tf places %r on %r, so the scanner is taken to be at the robot's centre, facing ahead; "
            "if it is not, give --mount",
            *(bag.path, frame, base),
        )
        return _Mount()
    matrix = frames.transforms(base, frame, np.array([time]))[0]
    if abs(matrix[2, 2]) < _LEVEL:
        raise bag.error(f"the scanner {frame!r} is tilted, so it sees the floor; choose another with --scans")
    return _Mount(matrix[0, 3], matrix[1, 3], math.atan2(matrix[1, 0], matrix[0, 0]), matrix[2, 2] > 0)


def _placed(message: Any, pose: Floats, mount: _Mount, max_range: float) -> tuple[Scan, Floats]:
    """The scan on the map, and (N, 2) what it struck.

    As in REP 117, +inf is a beam that met nothing. NaN and other ranges beyond the limits say nothing.
    """
    cosine, sine, sense = math.cos(pose[2]), math.sin(pose[2]), 1 if mount.upright else -1
    origin = pose[:2] + np.array([cosine * mount.x - sine * mount.y, sine * mount.x + cosine * mount.y])
    with np.errstate(invalid="ignore"):  # drivers may send signalling NaNs
        ranges = np.array(message.ranges, float)
    limit = message.range_max if message.range_max > 0 else math.inf
    valid = (ranges > 0) & ~(ranges < message.range_min) & ((ranges <= limit) | (ranges == np.inf))
    reach = min(limit, max_range)
    first = pose[2] + mount.yaw + sense * message.angle_min
    spacing = sense * message.angle_increment or 1.0
    struck = np.flatnonzero(valid & (ranges < reach))  # many drivers say "nothing" with the limit itself
    angles = first + spacing * struck
    hits = origin + ranges[struck, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return Scan(origin, first, spacing, np.where(valid, np.minimum(ranges, reach), 0)), hits
