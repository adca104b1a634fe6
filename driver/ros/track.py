"""Where a bag's robot was on the map."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.driver.ros.bag import Bag, frame_name
from raycmax.driver.ros.clock import Clock
from raycmax.driver.ros.frames import Frames, Recorded, Samples
from raycmax.driver.ros.links import Jump, Link, faults_of, mark_faults, planar, product
from raycmax.driver.ros.settings import BagSettings
from raycmax.driver.ros.topics import POSE_KINDS, Topics

logger = logging.getLogger(__name__)

_BASES = ("base_link", "base_footprint")


@dataclass(frozen=True)
class Track:
    """N poses of the frame `base` that can be believed, at rising times of the `clock`."""

    source: str
    base: str
    clock: Clock
    links: list[Link]
    """From the map to `base`."""
    jumps: list[Jump]
    times: Floats
    poses: Floats
    """(N, 3) x, y and a yaw that does not wrap."""
    joined: Bools
    """(N − 1,) there is no gap between a pose and the next."""

    def pieces(self, wrong: Bools) -> list[Floats]:
        """The poses that are not `wrong` (N,), cut at the gaps."""
        cuts = np.flatnonzero(~self.joined | wrong[1:] | wrong[:-1]) + 1
        return [piece for piece in np.split(self.poses, cuts) if len(piece) > 1]


def read_track(bag: Bag, topics: Topics, frames: Frames, settings: BagSettings) -> Track:
    source, base, way = _way_to_robot(bag, topics, frames, settings)
    recorded = _odometry_in(way)
    if not len(recorded.rows):
        raise bag.error(f"{source} has no valid pose: its numbers are not finite")
    clock = Clock(recorded.rows[:, 0], recorded.rows[:, 1])
    if clock.restarts > 1 + len(recorded.rows) // 10:
        cause = f"the stamps of {recorded.name} go back in time {clock.restarts} times"
        raise bag.error(f"{cause}, as if two nodes on different clocks published it")
    links = [Link(link, clock, settings.max_gap) for link in way]
    odometry = next(link for link, each in zip(links, way, strict=True) if each is recorded)
    jumps = mark_faults(links, odometry, settings)
    faults = faults_of(links, odometry.times)
    if not len(times := odometry.times[faults == ""]):
        raise bag.error(f"{source} has no valid pose on the map: {Counter(faults).most_common(1)[0][0]}")
    poses = planar(product(links, times))
    poses[:, 2] = np.unwrap(poses[:, 2])
    joined = (faults_of(links, (times[1:] + times[:-1]) / 2) == "") & (np.diff(times) <= settings.max_gap)
    joined &= np.diff(np.searchsorted([jump.time for jump in jumps], times, "right")) == 0
    return Track(source, base, clock, links, jumps, times, poses, joined)


def _odometry_in(way: list[Recorded]) -> Recorded:
    """Of the links that move, the first is a localiser's if another follows that is no mere tilt or lift."""
    moving = [link for link in way if not link.static]
    driven = [
        link
        for link in moving[1:]
        if not len(link.rows) or np.ptp(link.rows[:, [2, 3, 7]], axis=0).max() > 0.05
    ]
    return driven[0] if driven else max(moving[:2][::-1], key=lambda link: len(link.rows))


def _way_to_robot(
    bag: Bag, topics: Topics, frames: Frames, settings: BagSettings
) -> tuple[str, str, list[Recorded]]:
    """What the poses come from, the robot's frame, and the links to it from the map."""
    on_map = frame_name(settings.map_frame)
    # Robots that share one tf put their namespace before their frames' names.
    space = (topics.poses or topics.scans or "").strip("/").partition("/")[0]
    usual = [
        name for prefix in (f"{space}/", "") for base in _BASES if (name := prefix + base) in frames.names
    ]
    base = frame_name(settings.base_frame or next(iter(usual), _BASES[0]))
    if settings.base_frame and frames.names and base not in frames.names:
        raise bag.error(f"tf has no frame {base!r}; {frames.listed()}")
    way = frames.way(on_map, base) if frames.linked(on_map, base) and not topics.poses else []
    if not all(link.static for link in way):
        return "tf", base, way
    if topic := topics.poses or (None if settings.poses else bag.only(topics.tracks, "poses")):
        return topic, *_through_topic(bag, frames, topic, on_map, base)
    if frames.names:
        advice = "name them with --map-frame and --base-frame"
        raise bag.error(f"tf does not follow {base!r} in {on_map!r}; {frames.listed()}; {advice}")
    raise bag.error(
        f"it has no poses, which are tf, or {', '.join(POSE_KINDS)} other than goals; {bag.contents()}"
    )


def _through_topic(
    bag: Bag, frames: Frames, topic: str, on_map: str, base: str
) -> tuple[str, list[Recorded]]:
    samples, body = defaultdict[str, Samples](Samples), base
    for _, received, message in bag.messages(topic):
        pose = getattr(message.pose, "pose", message.pose)
        body = frame_name(getattr(message, "child_frame_id", "")) or base
        frame = frame_name(message.header.frame_id) or on_map
        samples[frame].add(received, message.header, pose.position, pose.orientation)
    if len(samples) != 1:
        raise bag.error(f"the poses on {topic} should be in one frame, not in {sorted(samples)}")
    ((frame, gathered),) = samples.items()
    if not frames.linked(on_map, frame):
        if on_map in frames.names or frames.root(frame) != frame:
            cause = f"the poses on {topic} are in {frame!r}, which tf does not link to {on_map!r}"
            raise bag.error(f"{cause}; {frames.listed()}; name the map's with --map-frame")
        logger.warning(
            "%s: no tf places %r on the map, so the poses on %s are taken as the map's",
            bag.path,
            frame,
            topic,
        )
        on_map = frame
    way = [*frames.way(on_map, frame), Recorded(topic, gathered.rows())]
    return (base, way + frames.way(body, base)) if frames.linked(body, base) else (body, way)
