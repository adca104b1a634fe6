"""Feeds a recorded drive to an agent."""

import logging
import math
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError
from raycmax.common.text import StrPath
from raycmax.driver.agent import Agent
from raycmax.driver.ros.bag import Bag
from raycmax.driver.ros.frames import Frames
from raycmax.driver.ros.scanner import Placements
from raycmax.driver.ros.scans import ScanReader, Sighted
from raycmax.driver.ros.settings import BagSettings
from raycmax.driver.ros.stretches import Stretch, stretches
from raycmax.driver.ros.topics import choose_topics
from raycmax.driver.ros.track import Track, read_track
from raycmax.driver.ros.walls import Walls
from raycmax.driver.storage.floor_file import Floor, map_of
from raycmax.planner.model.calibration import calibrate
from raycmax.planner.model.controls import bounds_of
from raycmax.planner.model.members import Members
from raycmax.planner.model.raster import Raster
from raycmax.worlds.maps.lattice.footprint import Footprint

logger = logging.getLogger(__name__)

_BIN = 0.05
"""Of the points in a square of at most this many metres, one is kept."""
_FURTHEST = 1000.0
"""Metres, in place of an infinite `max_range`."""


@dataclass(frozen=True)
class BagSummary:
    """What was taken from a bag."""

    pose_topic: str
    scan_topic: str | None
    poses: int
    gaps: int
    steps: int
    """Stretches of the path that an action explains."""
    scans: int
    skipped_scans: int
    blocked: int
    """Points that are blocked at the end of the bag, with those believed before that it did not clear."""
    cleared: int
    """Points believed before, which it saw through."""
    reasons: dict[str, int] = field(default_factory=dict)
    """Why scans were skipped, and how many for each reason."""


@dataclass(frozen=True)
class Lesson:
    """All that a bag has to teach. It is read whole first, so a damaged bag leaves the agent as it was."""

    summary: BagSummary
    steps: list[Stretch]
    blocked: Floats
    free: Floats

    def teach(self, agent: Agent) -> None:
        if self.steps and agent.tally.steps:
            agent.end_repetition("aborted")
        for state, action, next_state in self.steps:
            agent.observe(state, action, None, next_state, collided=False)
        if self.steps:
            agent.end_repetition("aborted")
        if self.summary.scans:
            agent.sense(blocked=self.blocked, free=self.free)


def learn_from_bag(agent: Agent, bag: StrPath, **settings: Any) -> BagSummary:
    """Turn a bag's poses into experience and its scans into sensed places.

    The model's states must be (x, y) or (x, y, yaw), in metres and radians in the map's frame. The steps
    count as one repetition, "aborted".

    Args:
        bag: A ROS 1 .bag file, or a ROS 2 bag: its folder, or one .db3 or .mcap file.
        **settings: Those of `BagSettings`, which docs/nav2.md lists.
    """
    lesson = read_lesson(bag, agent.model, BagSettings.parse(settings), agent.sensed())
    lesson.teach(agent)
    return lesson.summary


def read_lesson(path: StrPath, model: Any, settings: BagSettings, believed: Floats | None = None) -> Lesson:
    """`believed` (N, 2) are the points that count as blocked before the bag begins."""
    believed = np.empty((0, 2)) if believed is None or not len(believed) else believed
    if getattr(model, "metric", True) is False or believed.shape[1] != 2:
        raise InputError("a bag needs a model of a plane in metres, such as that of a ROS .yaml map")
    if bounds_of(model):
        raise InputError(
            "a bag's path is cut into a model's actions, but this model has continuous controls; "
            "give observe the controls that were sent"
        )
    floor = _floor_of(model)
    with Bag(path) as bag:
        topics = choose_topics(bag, settings)
        frames = Frames(bag, topics)
        track = read_track(bag, topics, frames, settings)
        start = _first_on_map(bag, track, floor)
        seen = Sighted(believed, 0, {}, np.zeros(len(track.times), bool))
        if topics.scans:
            placed = Placements.read(bag, topics.scans, frames, track, settings)
            reader = ScanReader(
                bag,
                topics.scans,
                track,
                placed,
                Walls(Floor.of_model(model)),
                min(settings.max_range, _FURTHEST),
            )
            seen = reader.read(believed, _bins(floor), _footprint_of(model))
            reasons = "; ".join(f"{count} because {reason}" for reason, count in seen.skipped.items())
            if not seen.used:
                advice = "check the clocks and --max-gap, or give --scans none"
                raise bag.error(f"no scan on {topics.scans} can be placed on the map: {reasons}; {advice}")
            if reasons:
                logger.warning(
                    "%s: of the %d scans on %s, some are left out: %s",
                    path,
                    len(placed.times),
                    topics.scans,
                    reasons,
                )
    space = calibrate(model, start[: _axes_of(model, start)])
    steps = [step for piece in track.pieces(seen.misplaced) for step in stretches(model, space, piece)]
    if not steps:
        logger.warning("%s: no action of the model explains any stretch of the path", path)
    free = believed[~np.isin(believed @ [1, 1j], seen.blocked @ [1, 1j])]
    summary = BagSummary(
        pose_topic=track.source,
        scan_topic=topics.scans,
        poses=len(track.times),
        gaps=int((~track.joined).sum()),
        steps=len(steps),
        scans=seen.used,
        skipped_scans=sum(seen.skipped.values()),
        blocked=len(seen.blocked),
        cleared=len(free),
        reasons=seen.skipped,
    )
    return Lesson(summary, steps, seen.blocked, free)


def _floor_of(model: Any) -> Raster | None:
    members = Members.of(model)
    if members.raster:
        return cast(Raster, members.raster())
    scenery = members.scenery() if members.scenery else None
    return None if scenery is None or scenery.free is None else scenery.cells


def _footprint_of(model: Any) -> Footprint | None:
    outline, grid = getattr(model, "footprint", None), map_of(model)
    return outline if isinstance(outline, Footprint) else Footprint.parse(grid and grid.robot_radius)


def _bins(floor: Raster | None) -> Raster:
    """They divide the map's cells, so that no cell loses its only point to a neighbour."""
    if floor is None:
        return Raster((0, 0), (0.0, 0.0), _BIN)
    cell = floor.grain or floor.cell_size
    return Raster((0, 0), floor.corner, cell / math.ceil(cell / _BIN - 1e-3), floor.yaw)


def _first_on_map(bag: Bag, track: Track, floor: Raster | None) -> Floats:
    if floor is None:
        return np.asarray(track.poses[0])
    inside = floor.on_map(floor.in_cells(track.poses[:, :2]))[1]
    if inside.mean() < 0.5:
        x, y, _ = track.poses[inside.argmin()]
        cause = f"most poses from {track.source} lie off the map, such as {x:.2f},{y:.2f}"
        raise bag.error(f"{cause}; is it the map that the robot was localised on?")
    return np.asarray(track.poses[inside.argmax()])


def _axes_of(model: Any, pose: Floats) -> int:
    """A model does not declare how many axes it has, but it answers only for the right number."""
    failure = None
    for axes in (3, 2) if np.size(getattr(model, "periods", 0)) == 3 else (2, 3):
        try:
            if np.shape(model.successors(pose[None, :axes].copy())[0])[2:] == (axes,):
                return axes
        except (InputError, ValueError, IndexError) as error:
            failure = error
    raise InputError("a bag needs a model whose states are (x, y) or (x, y, yaw)") from failure
