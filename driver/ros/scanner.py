"""When each of a bag's S scans was made, and where the scanner was then."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from raycmax.common.arrays import Array, Floats
from raycmax.driver.ros.bag import Bag, frame_name, stamp_of
from raycmax.driver.ros.beams import duration_of, is_readable
from raycmax.driver.ros.frames import Frames
from raycmax.driver.ros.links import Link, faults_of, planar, product
from raycmax.driver.ros.settings import BagSettings
from raycmax.driver.ros.track import Track

_KNOTS = 4
"""Poses for each scan, between which its beams are placed."""
_MOST_TILT = 15
_UPSIDE_DOWN = np.diag([1.0, -1, -1, 1])


@dataclass(frozen=True)
class Placements:
    frames: Array
    """(S,) the scanner's name."""
    times: Floats
    """(S,) of the first beam."""
    skews: Floats
    """(S,) seconds by which the stamp is ahead of the clock, or the end of the scan behind it."""
    knots: Floats
    """(S, K, 4, 4) the scanner on the map, from the first beam to the last."""
    robots: Floats
    """(S, 4, 4) the robot on the map, half way through."""
    faults: Array
    """(S,) why a scan cannot be used, or an empty text."""

    @classmethod
    def read(cls, bag: Bag, topic: str, frames: Frames, track: Track, settings: BagSettings) -> Self:
        names, numbers = [], []
        for _, received, message in bag.messages(topic):
            names.append(frame_name(message.header.frame_id) or track.base)
            period = message.scan_time if 0 < message.scan_time <= 1 else 0
            numbers.append(
                (received, stamp_of(message.header), duration_of(message), period, is_readable(message))
            )
        scanners, (arrivals, stamps, durations, periods, readable) = (
            np.array(names, object),
            np.array(numbers).T,
        )
        starts, ahead = track.clock.read(arrivals, stamps)
        skews = np.where(ahead > 0, ahead, np.minimum(ahead + np.maximum(durations, periods), 0))
        times = starts[:, None] + durations[:, None] * np.linspace(0, 1, _KNOTS)
        knots, faults = (
            np.empty((*times.shape, 4, 4)),
            np.where(readable, "", "their angles are not valid").astype(object),
        )
        for name in dict.fromkeys(names):
            rows = scanners == name
            moments, mount = times[rows].ravel(), _mount(bag, frames, name, track, settings)
            knots[rows] = _on_map(product(track.links, moments), product(mount, moments), settings).reshape(
                -1, _KNOTS, 4, 4
            )
            for each in faults_of(track.links + mount, moments).reshape(-1, _KNOTS).T:
                faults[rows] = np.where(faults[rows] == "", each, faults[rows])
        tilted = (np.abs(knots[:, :, 2, 2]) < math.cos(math.radians(_MOST_TILT))).any(axis=1)
        faults[tilted & (faults == "")] = f"the scanner was tilted by over {_MOST_TILT}°, so it saw the floor"
        return cls(scanners, starts, skews, knots, product(track.links, times.mean(axis=1)), faults)


def _mount(bag: Bag, frames: Frames, name: str, track: Track, settings: BagSettings) -> list[Link]:
    if frames.linked(track.base, name):
        return [Link(link, track.clock, settings.max_gap) for link in frames.way(track.base, name)]
    if settings.mount is None:
        advice = "record /tf_static, or give --mount, which is 0,0,0 for one at the centre that faces ahead"
        raise bag.error(f"no tf places the scanner {name!r} on {track.base!r}; {frames.listed()}; {advice}")
    return []


def _on_map(robots: Floats, mounts: Floats, settings: BagSettings) -> Floats:
    """(T, 4, 4) each. The setting `mount` is seen from above, and leaves tf the height and the way up."""
    if settings.mount is None:
        return np.asarray(robots @ mounts)
    if np.median(robots[:, 2, 2]) < 0:
        known = not np.allclose(mounts, np.eye(4))
        robots, mounts = robots @ _UPSIDE_DOWN, _UPSIDE_DOWN @ mounts if known else mounts
    x, y, yaw = settings.mount
    turns = Rotation.from_euler("z", (yaw - planar(mounts)[:, 2])[:, None]).as_matrix()
    mounts[:, :3, :3], mounts[:, :2, 3] = turns @ mounts[:, :3, :3], (x, y)
    return np.asarray(robots @ mounts)
