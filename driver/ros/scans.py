"""Turns a bag's scans into the places that are blocked at its end. S is the number of scans."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.driver.ros.bag import Bag
from raycmax.driver.ros.beams import Beams, place_beams
from raycmax.driver.ros.body import Body, Views
from raycmax.driver.ros.doubts import AGAINST, FOR, UNSURE, Fixes, verdicts, vote
from raycmax.driver.ros.evidence import Evidence
from raycmax.driver.ros.links import faults_of, planar, product
from raycmax.driver.ros.scanner import Placements
from raycmax.driver.ros.track import Track
from raycmax.driver.ros.walls import Walls
from raycmax.planner.model.raster import Raster
from raycmax.worlds.maps.lattice.footprint import Footprint


class _Constants(NamedTuple):
    skews: tuple[float, float] = (0.1, 0.5)
    """Seconds between two clocks: from the first the walls are asked, and from the second they must agree."""
    reach: float = 1.5
    """Times `max_range`, up to which beams clear points. The robot may be driving away from them."""
    walled: float = 0.1
    """A scan with no return at all has failed if this share of its beams should have met a wall."""
    astray: float = 0.7
    """Metres. A scan that the walls move further may have been matched to the wrong ones."""
    refuted: float = 0.2
    """If the walls refute this share of the scans, the others only happen to have none in the way."""


SCANS = _Constants()


class Sighted(NamedTuple):
    blocked: Floats
    """(N, 2)"""
    used: int
    skipped: dict[str, int]
    """By the reason."""
    misplaced: Bools
    """For each pose of the track, whether the walls speak against it."""


class ScanReader:
    """It goes through the scans several times rather than hold them."""

    def __init__(
        self, bag: Bag, topic: str, track: Track, placed: Placements, walls: Walls, max_range: float
    ) -> None:
        self._bag, self._topic, self._track, self._placed, self._walls = bag, topic, track, placed, walls
        self._max_range, self._reach = max_range, SCANS.reach * max_range
        self._faults, self._poses = placed.faults.copy(), planar(placed.robots)
        self._bodies: dict[str, Body] = {}
        """By the scanner's frame."""

    def read(self, believed: Floats, bins: Raster, footprint: Footprint | None) -> Sighted:
        self._find_bodies(footprint)
        self._doubt_clock()
        misplaced = self._doubt_fixes()
        self._weigh(evidence := Evidence(believed, bins, self._max_range, self._reach))
        skipped = dict(Counter(self._faults[self._faults != ""]).most_common())
        return Sighted(evidence.blocked(), evidence.scans, skipped, misplaced)

    def _messages(self, wanted: Bools | bool = True) -> Iterator[tuple[int, Any]]:
        """Of the scans that have no fault so far."""
        if (usable := (self._faults == "") & wanted).any():
            for index, (_, _, message) in enumerate(self._bag.messages(self._topic)):
                if index < len(usable) and usable[index]:  # it may still be being recorded
                    yield index, message

    def _beams(self, wanted: Bools | bool = True) -> Iterator[tuple[int, Beams]]:
        placed = self._placed
        for index, message in self._messages(wanted):
            height = placed.knots[index, 0, 2, 3] - placed.robots[index, 2, 3]
            beams = place_beams(message, placed.knots[index], height, self._reach)
            yield (
                index,
                self._bodies[placed.frames[index]].left_out_of(beams, self._poses[index]),
            )

    def _find_bodies(self, footprint: Footprint | None) -> None:
        views = defaultdict[str, Views](Views)
        for index, message in self._messages():
            views[self._placed.frames[index]].add(message, self._poses[index])
        self._bodies = {frame: Body(footprint, each) for frame, each in views.items()}

    def _doubt_clock(self) -> None:
        """A late message looks like one from a late clock, but its stamp is right."""
        links, times, skews = self._track.links, self._placed.times, self._placed.skews
        skewed, far = (np.abs(skews) > seconds for seconds in SCANS.skews)
        if not skewed.any():
            return
        by_receipt = product(links, times - skews) @ np.linalg.inv(product(links, times))
        votes = np.zeros(len(times), np.int64)
        for index, beams in self._beams(skewed & (faults_of(links, times - skews) == "")):
            votes[index] = vote(self._walls, beams.hits(self._max_range), [by_receipt[index]])
        # Noise in the poses sways single scans, so all with a like skew vote together.
        alike = np.unique(
            np.copysign(np.ceil(np.log2(1 + np.abs(skews) / SCANS.skews[1])), skews), return_inverse=True
        )[1]
        shown = np.where(skewed, np.sign(np.bincount(alike, votes))[alike], FOR)
        # Of a scan that has no pose, the clock is the likelier cause.
        doubted = np.where(self._faults == "", (shown == AGAINST) | ((shown == UNSURE) & far), far)
        if doubted.any():
            skew = np.median(skews[doubted])
            side = "ahead of" if skew > 0 else "behind"
            self._faults[doubted] = f"their stamps are {abs(skew):,.1f} s {side} the clock of the poses"

    def _doubt_fixes(self) -> Bools:
        """Returns `Sighted.misplaced`."""
        track, times, fixes = self._track, self._placed.times, Fixes(self._track.jumps)
        fix, of_pose, votes = fixes.of(times), fixes.of(track.times), np.zeros(len(times), np.int64)
        misplaced, voters = np.zeros(len(track.times), bool), defaultdict[int, list[int]](list)
        for index, beams in self._beams(bool(track.jumps)):
            votes[index] = vote(self._walls, beams.hits(self._max_range), fixes.rivals[fix[index]])
            voters[fix[index]].append(index)
        for each, indexes in voters.items():
            rows = np.array(indexes)
            shown = verdicts(votes[rows], FOR, FOR if fixes.stands[each] else UNSURE)
            self._faults[rows[shown != FOR]] = (
                "the pose jumped, as in a relocalisation, and no wall bears them out"
            )
            poses = slice(*np.searchsorted(of_pose, [each, each + 1]))
            misplaced[poses] = np.interp(track.times[poses], times[rows], shown == AGAINST) > 0
        return misplaced

    def _weigh(self, evidence: Evidence) -> None:
        walls, refuted = self._walls, 0
        for index, placed in self._beams():
            beams = walls.matched(placed, self._reach)
            silent = not beams.returned.any()
            if silent and walls.passed(beams, self._max_range).mean() > SCANS.walled:
                self._faults[index] = "no beam came back, although walls were in range"
            elif math.dist(beams.origins[0], placed.origins[0]) > SCANS.astray or walls.refute(
                beams, self._reach
            ):
                self._faults[index], refuted = "their beams pass through the map's walls", refuted + 1
            else:
                evidence.add(beams, self._placed.times[index])
        if refuted > SCANS.refuted * (refuted + evidence.scans):
            cause = f"the beams of {refuted} scans on {self._topic} pass through the map's walls"
            advice = "check that the robot was localised on this map, and the scanner's mount"
            raise self._bag.error(f"{cause}; {advice}")
