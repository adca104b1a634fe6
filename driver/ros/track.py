"""Where a bag's robot was on the map."""

import logging
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.driver.ros.bag import Bag, frame_name, stamp_of
from raycmax.driver.ros.frames import TF_KINDS, Frames, Motion, row_of
from raycmax.driver.ros.settings import BagSettings

logger = logging.getLogger(__name__)

_POSE_KINDS = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped")
_BASES = ("base_link", "base_footprint")
_SAME_TIME = 0.05
"""Seconds by which a scan may lie beyond the poses."""


@dataclass(frozen=True)
class Track:
    """N poses of the frame `base`, at rising times."""

    source: str
    base: str
    times: Floats
    poses: Floats
    """(N, 3) x, y and a yaw that does not wrap."""
    joined: Bools
    """(N − 1,) there is no gap between a pose and the next."""

    def pieces(self) -> list[Floats]:
        """The poses, cut at the gaps."""
        return np.split(self.poses, np.flatnonzero(~self.joined) + 1)

    def at(self, time: float) -> Floats | None:
        """(3,); None in a gap or beyond the ends."""
        after = int(np.searchsorted(self.times, time))
        if 0 < after < len(self.times) and self.joined[after - 1]:
            share = (time - self.times[after - 1]) / (self.times[after] - self.times[after - 1])
            return np.asarray((1 - share) * self.poses[after - 1] + share * self.poses[after])
        for index in (max(after - 1, 0), min(after, len(self.times) - 1)):
            if abs(self.times[index] - time) <= _SAME_TIME:
                return np.asarray(self.poses[index])
        return None


def read_track(bag: Bag, frames: Frames, settings: BagSettings) -> Track:
    on_map = frame_name(settings.map_frame)
    base = frame_name(
        settings.base_frame or next((name for name in _BASES if name in frames.names), _BASES[0])
    )
    if settings.base_frame and frames.names and base not in frames.names:
        raise bag.error(f"tf has no frame {base!r}; {_known(frames)}")
    moving = frames.moving(on_map, base) if frames.linked(on_map, base) else []
    named = settings.poses
    if named and frame_name(named) in ("tf", *map(frame_name, bag.topics_of(TF_KINDS))):
        topic = None
    else:
        topic = None if moving and not named else bag.choose(_POSE_KINDS, named, "poses")
    if topic:
        times, matrices, base = _from_topic(bag, frames, topic, base, settings)
    elif moving:
        times = _once_known(max(moving, key=lambda motion: len(motion.times)).times, moving, settings)
        matrices = frames.transforms(on_map, base, times) if len(times) else np.empty((0, 4, 4))
    elif frames.names:
        advice = "name them with --map-frame and --base-frame"
        raise bag.error(f"tf does not follow {base!r} in {on_map!r}; {_known(frames)}; {advice}")
    else:
        raise bag.error(f"it has no poses, which are tf, {', '.join(_POSE_KINDS)}; {bag.contents()}")
    if not len(times):
        raise bag.error(f"{topic or 'tf'} has no valid pose at a time when tf places it on the map")
    poses = np.column_stack([matrices[:, :2, 3], np.unwrap(np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0]))])
    jumps = np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1) > settings.max_jump
    return Track(topic or "tf", base, times, poses, ~jumps & (np.diff(times) <= settings.max_gap))


def _from_topic(
    bag: Bag, frames: Frames, topic: str, base: str, settings: BagSettings
) -> tuple[Floats, Floats, str]:
    """(N,) times, (N, 4, 4) poses on the map, and the frame whose poses they are."""
    on_map, body = frame_name(settings.map_frame), base
    rows: dict[str, list[list[float]]] = defaultdict(list)
    for recorded, message in bag.messages(topic):
        pose = getattr(message.pose, "pose", message.pose)
        body = frame_name(getattr(message, "child_frame_id", "")) or base
        row = row_of(stamp_of(message.header, recorded), pose.position, pose.orientation)
        rows[frame_name(message.header.frame_id) or on_map].append(row)
    if len(rows) != 1:
        raise bag.error(f"the poses on {topic} should be in one frame, not in {sorted(rows)}")
    ((frame, samples),) = rows.items()
    if not frames.linked(on_map, frame):
        if on_map in frames.names or frames.root(frame) != frame:
            cause = f"the poses on {topic} are in {frame!r}, which tf does not link to {on_map!r}"
            raise bag.error(f"{cause}; {_known(frames)}; name the map's with --map-frame")
        logger.warning(
            "%s: no tf places %r on the map, so the poses on %s are taken as the map's",
            bag.path,
            frame,
            topic,
        )
        on_map = frame
    motion = Motion.of(samples)
    times = _once_known(motion.times, frames.moving(on_map, frame), settings)
    if not len(times):
        return times, np.empty((0, 4, 4)), body
    matrices = frames.transforms(on_map, frame, times) @ motion.at(times)
    if frames.linked(body, base):
        return times, matrices @ frames.transforms(body, base, times), base
    return times, matrices, body


def _once_known(times: Floats, links: list[Motion], settings: BagSettings) -> Floats:
    """Before a localiser's first word, the robot could be anywhere."""
    return times[times >= max((link.times[0] for link in links), default=-np.inf) - settings.max_gap]


def _known(frames: Frames) -> str:
    return f"its frames are {', '.join(sorted(frames.names))}"
