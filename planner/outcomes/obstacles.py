"""Obstacles as places in the workspace, learned from moves that were stopped or cut short.

A contact marks the place ahead of it, for every heading and action. How far the obstacle reaches is unknown,
so the chance of meeting it falls off with distance, more slowly where contacts line up, and is taken back
wherever the robot has been. Lengths are in typical steps of the workspace, which has W axes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled, inlined
from raycmax.planner.outcomes.model import Failures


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
    tree: Any
    """Of where the contacts were."""
    visited: Any
    """A KD-tree of places that are known to be free."""
    core: float

    @property
    def failures(self) -> Failures:
        return Failures(self.contacts["step"], self.contacts["worked"], self.contacts["fell"])

    def meet(self, starts: Floats, ends: Floats, heeded: Bools) -> tuple[Floats, Floats]:
        """For moves (B, W) -> (B, A, W): the chance of a collision, and `_repeats`.

        Only the `heeded` (M,) contacts count.
        """
        reach = 3 * self.contacts["radius"].max() + 1
        near = self.tree.query(starts, OBSTACLES.nearest, distance_upper_bound=reach)[1]
        chances, repeats = np.zeros(ends.shape[:2]), np.zeros((2, *ends.shape[:2]))
        if (close := near[:, 0] < len(self.contacts)).any():
            starts, ends, near = starts[close], ends[close], near[close]
            known = (self.contacts, self.tree.data, self.normals, heeded)
            stood = heeded & ~self.contacts["fell"]  # `Falls` knows which moves would fall again
            repeats[:, close] = _repeats(starts, ends, near, *known[:3], stood, self.core)
            points = np.stack([(starts[:, None] + ends) / 2, ends], axis=2)
            been = np.full((*points.shape[:3], OBSTACLES.visits), self.visited.n)
            # Only where there is a chance to take back is it worth asking where the robot has been.
            suspect = (
                _chances(points, near, *known, self.core, been, self.visited.data) > OBSTACLES.negligible
            )
            been[suspect] = self.visited.query(
                points[suspect],
                OBSTACLES.visits,
                distance_upper_bound=2 * OBSTACLES.free_share * OBSTACLES.radius,
            )[1]
            along = _chances(points, near, *known, self.core, been, self.visited.data) * suspect
            chances[close] = along.max(axis=2) * np.minimum(
                np.linalg.norm(ends - starts[:, None], axis=2) / self.core, 1
            )
        return chances, repeats


@compiled
def _chances(
    points: Floats,
    near: Ints,
    contacts: Array,
    places: Floats,
    normals: Floats,
    heeded: Bools,
    core: float,
    been: Ints,
    visited: Floats,
) -> Floats:
    """(B, A, 2) that each point lies in an obstacle, given the `visited` places that are near it."""
    chances = np.zeros(points.shape[:3])
    for row, action, part in np.ndindex(chances.shape):
        point = points[row, action, part]
        for index in near[row]:
            if index == len(places) or not heeded[index]:
                continue
            squared, depth = _offset(point, places[index], normals[index])
            beside = max(squared - depth**2, 0.0)
            # The normal is uncertain, so the obstacle may come forward to either side.
            behind = min(OBSTACLES.radius, contacts[index].radius)
            reach = behind if depth > 0 else OBSTACLES.front * core + OBSTACLES.slant * np.sqrt(beside)
            along = OBSTACLES.in_line * np.exp(-beside / contacts[index].radius ** 2 / 2)
            along = max(along, np.exp(-beside / behind**2 / 2))
            chance = contacts[index].weight * along * np.exp(-((depth / reach) ** 2) / 2)
            if chance <= max(chances[row, action, part], OBSTACLES.negligible):
                continue
            for visit in been[row, action, part]:
                # To have been in front of a contact says nothing of what is behind it.
                if visit < len(visited) and _offset(visited[visit], places[index], normals[index])[1] > min(
                    depth - core / 3, core / 2
                ):
                    free = OBSTACLES.free_share * behind
                    chance *= -np.expm1(-((_offset(point, visited[visit], point)[0] / free**2) ** 2))
                    break
            chances[row, action, part] = max(chances[row, action, part], chance)
    return chances


@inlined
def _offset(point: Floats, origin: Floats, direction: Floats) -> tuple[float, float]:
    """The squared length of `point - origin`, and its inner product with `direction`."""
    squared = along = 0.0
    for axis in range(len(point)):
        squared += (point[axis] - origin[axis]) ** 2
        along += (point[axis] - origin[axis]) * direction[axis]
    return squared, along


@inlined
def _squared_gap(point: Floats, start: Floats, end: Floats) -> float:
    """From a point to the nearest one of a move."""
    away, length, onward = (
        _offset(point, start, point)[0],
        _offset(end, start, point)[0],
        _offset(point, end, point)[0],
    )
    along = (away + length - onward) / 2
    return away if along <= 0 else onward if along >= length else away - along**2 / length


@compiled
def _repeats(
    starts: Floats,
    ends: Floats,
    near: Ints,
    contacts: Array,
    places: Floats,
    normals: Floats,
    heeded: Bools,
    core: float,
) -> Floats:
    """(2, B, A) the stops, and the other contacts, just ahead of which each move would head in again."""
    repeats = np.zeros((2, ends.shape[0], ends.shape[1]))
    for row in range(len(starts)):
        for index in near[row]:
            if index < len(places) and heeded[index]:
                centre, kind = places[index] + core * normals[index], int(not contacts[index].stopped)
                for action in range(ends.shape[1]):
                    length, inward = _offset(ends[row, action], starts[row], normals[index])
                    if inward > max(OBSTACLES.slant * np.sqrt(length), OBSTACLES.core / 3):
                        gap = _squared_gap(centre, starts[row], ends[row, action])
                        repeats[kind, row, action] += gap < core**2
    return repeats


@compiled
def passages(points: Floats, starts: Floats, ends: Floats, steps: Ints, radius: float) -> Ints:
    """(M, 2) the first and the last of the steps (N,) whose moves came this near each point; 0 for none."""
    found = np.zeros((len(points), 2), np.int64)
    for index in range(len(points)):
        for row in range(len(starts)):
            if _squared_gap(points[index], starts[row], ends[row]) < radius**2:
                found[index, 0], found[index, 1] = found[index, 0] or steps[row], steps[row]
    return found
