"""Obstacles as places in the workspace, learned from moves that were stopped or cut short.

A contact marks the place ahead of it, for every heading and action. How far the obstacle reaches is unknown,
so the chance of meeting it falls off with distance, more slowly where contacts line up, and is taken back
wherever the robot has been. Lengths are in typical steps of the workspace, which has W axes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, inlined, lean
from raycmax.planner.outcomes.model import Failures
from raycmax.planner.outcomes.point_tree import PointTree


class _Constants(NamedTuple):
    deviations: float = 3.0
    """An error of more than this many is no noise."""
    radius: float = 1.2
    """How far an obstacle is expected to reach to either side of a lone contact, and behind it."""
    in_line: float = 0.4
    """The share of the chance that reaches further where contacts line up. A door's posts line up too."""
    core: float = 0.3
    """How far ahead of a contact it surely is, unless the sensor is too noisy for that."""
    front: float = 0.7
    """How far it may reach in front, in cores."""
    slant: float = 0.3
    """The uncertainty of a normal, as a sine."""
    free_radius: float = 0.45
    """Around where the robot has been, a way counts as known."""
    free_share: float = 0.67
    """And a contact's chance is taken back within this share of its radius. Less leaves too narrow a lane."""
    negligible: float = 0.01
    """A chance is never nearer than this to 0 or to 1."""
    most_repeats: int = 5
    """A move that has failed this often is taken to be impossible."""
    nearest: int = 24
    """How many contacts a move is compared with."""
    visits: int = 4
    """And how many visited places."""


OBSTACLES = _Constants()
_NEGLIGIBLE, _FAR = OBSTACLES.negligible, -2 * float(np.log(OBSTACLES.negligible))
CONTACT = [
    ("step", "i8"),
    ("radius", "f8"),
    ("weight", "f8"),
    ("stopped", "?"),
    ("fell", "?"),
    ("worked", "?"),
]


@dataclass(frozen=True)
class Obstacles:
    """M contacts."""

    contacts: Array
    """(M,) of `CONTACT`."""
    normals: Floats
    """(M, W) unit vectors into the obstacle."""
    tree: PointTree
    """Of where the contacts were."""
    visited: PointTree
    """Of places that are known to be free."""
    core: float

    @property
    def failures(self) -> Failures:
        return Failures(self.contacts["step"], self.contacts["worked"], self.contacts["fell"])

    def meet(self, starts: Floats, ends: Floats, heeded: Bools) -> tuple[Floats, Floats]:
        """For moves (B, W) -> (B, A, W): the chance (B, A) of a collision, and the `repeats`.

        Those (2, B, A) are the stops, and the other contacts, that each move would meet again.
        Only the `heeded` (M,) contacts count.
        """
        starts, ends = np.ascontiguousarray(starts), np.ascontiguousarray(ends)
        near = self.tree.nearest(starts, OBSTACLES.nearest, self._reach)[1]
        known, shape = (self.contacts, self.tree.points, self.normals, heeded, self.core), ends.shape[:2]
        chances, repeats = np.zeros(shape), np.zeros((2, *shape))
        points, owners = (
            np.empty((2 * chances.size, ends.shape[2])),
            np.empty((2 * chances.size, 2), np.int64),
        )
        # Only where there is a chance to take back is it worth asking where the robot has been.
        if count := _suspect(starts, ends, near, *known, repeats, points, owners):
            reach = 2 * OBSTACLES.free_share * OBSTACLES.radius
            been = self.visited.nearest(points[:count], OBSTACLES.visits, reach)[1]
            _judge(starts, ends, near, *known, points, owners, been, self.visited.points, chances)
        return chances, repeats

    @cached_property
    def _reach(self) -> float:
        return float(3 * self.contacts["radius"].max() + 1)


@lean
def _suspect(
    starts: Floats,
    ends: Floats,
    near: Ints,
    contacts: Array,
    places: Floats,
    normals: Floats,
    heeded: Bools,
    core: float,
    repeats: Floats,
    points: Floats,
    owners: Ints,
) -> int:
    """Count the `repeats`, and list the moves' middles and ends that may lie in an obstacle, with their
    moves."""
    count = 0
    for row in range(len(starts)):
        for action in range(ends.shape[1] if near[row, 0] < len(places) else 0):
            start, end = starts[row], ends[row, action]
            for index in near[row]:
                # `Falls` knows which moves would fall again.
                if index < len(places) and heeded[index] and not contacts[index].fell:
                    again = _heads_in(start, end, places[index], normals[index], core)
                    repeats[int(not contacts[index].stopped), row, action] += again
            for share in (0.5, 0.0):
                point, owners[count, 0], owners[count, 1] = points[count], row, action
                for axis in range(len(point)):
                    point[axis] = end[axis] + share * (start[axis] - end[axis])
                for index in near[row]:
                    if index < len(places) and heeded[index]:
                        squared, depth = _offset(point, places[index], normals[index])
                        if _chance(squared, depth, contacts[index], core, _NEGLIGIBLE):
                            count += 1
                            break
    return count


@lean
def _judge(
    starts: Floats,
    ends: Floats,
    near: Ints,
    contacts: Array,
    places: Floats,
    normals: Floats,
    heeded: Bools,
    core: float,
    points: Floats,
    owners: Ints,
    been: Ints,
    visited: Floats,
    chances: Floats,
) -> None:
    """Of the listed points, given the `visited` places that are near each."""
    for listed in range(len(been)):
        point, row, action, most = points[listed], owners[listed, 0], owners[listed, 1], 0.0
        for index in near[row]:
            if index == len(places) or not heeded[index]:
                continue
            squared, depth = _offset(point, places[index], normals[index])
            chance = _chance(squared, depth, contacts[index], core, max(most, _NEGLIGIBLE))
            for visit in been[listed]:
                if not chance or visit == len(visited):
                    break
                # To have been in front of a contact says nothing of what is behind it.
                if _offset(visited[visit], places[index], normals[index])[1] > min(
                    depth - core / 3, core / 2
                ):
                    free = OBSTACLES.free_share * min(OBSTACLES.radius, contacts[index].radius)
                    chance *= -np.expm1(-((_offset(point, visited[visit], point)[0] / free**2) ** 2))
                    break
            most = max(most, chance)
        length = np.sqrt(_offset(ends[row, action], starts[row], point)[0])
        chances[row, action] = max(chances[row, action], most * min(length / core, 1.0))


@inlined
def _chance(squared: float, depth: float, contact: Any, core: float, least: float) -> float:
    """That a contact's obstacle holds a point, given their `_offset`; or 0 if that is no more than
    `least`."""
    beside, behind = max(squared - depth**2, 0.0), min(OBSTACLES.radius, contact.radius)
    # The normal is uncertain, so the obstacle may come forward to either side.
    reach = behind if depth > 0 else OBSTACLES.front * core + OBSTACLES.slant * np.sqrt(beside)
    if (depth / reach) ** 2 + beside / contact.radius**2 > _FAR:
        return 0.0
    along = max(OBSTACLES.in_line * np.exp(-beside / contact.radius**2 / 2), np.exp(-beside / behind**2 / 2))
    chance = contact.weight * along * np.exp(-((depth / reach) ** 2) / 2)
    return chance if chance > least else 0.0


@inlined
def _offset(point: Floats, origin: Floats, direction: Floats) -> tuple[float, float]:
    """The squared length of `point - origin`, and its inner product with `direction`."""
    squared = along = 0.0
    for axis in range(len(point)):
        squared += (point[axis] - origin[axis]) ** 2
        along += (point[axis] - origin[axis]) * direction[axis]
    return squared, along


@inlined
def _squared_gap(away: float, length: float, onward: float) -> float:
    """From a point to the nearest one of a move, given the squares of its length and of the ways to its
    ends."""
    along = (away + length - onward) / 2
    return away if along <= 0 else onward if along >= length else away - along**2 / length


@inlined
def _heads_in(start: Floats, end: Floats, place: Floats, normal: Floats, core: float) -> bool:
    """Whether a move would head into an obstacle again, just ahead of a contact."""
    length, inward = _offset(end, start, normal)
    if inward <= max(OBSTACLES.slant * np.sqrt(length), OBSTACLES.core / 3):
        return False
    (away, behind), (onward, ahead) = _offset(start, place, normal), _offset(end, place, normal)
    return (
        _squared_gap(away - core * (2 * behind - core), length, onward - core * (2 * ahead - core)) < core**2
    )


def passages(points: Floats, starts: Floats, ends: Floats, steps: Ints, radius: float) -> Ints:
    """(M, 2) the first and the last of the steps (N,) whose moves came this near each point; 0 for none."""
    found = np.zeros((len(points), 2), np.int64)
    _passages(points.copy(), starts.copy(), ends.copy(), steps.copy(), radius, found)
    return found


@lean
def _passages(points: Floats, starts: Floats, ends: Floats, steps: Ints, radius: float, found: Ints) -> None:
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        length = _offset(end, start, end)[0]
        for index in range(len(points)):
            point = points[index]
            if _squared_gap(_offset(point, start, end)[0], length, _offset(point, end, end)[0]) < radius**2:
                found[index, 0], found[index, 1] = found[index, 0] or steps[row], steps[row]
