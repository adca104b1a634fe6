"""Motion primitives, whatever file they came from, and the default set."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from raycmax.common.angles import short_way
from raycmax.common.arrays import Array, Floats, Ints
from raycmax.common.errors import InputError

MAX_HEADINGS, MAX_ACTIONS, MAX_POSES, MAX_REACH, MAX_MEBIBYTES = 256, 128, 2000, 256, 16
"""Actions are counted per heading, poses per primitive, and the reach in cells from the start."""
_REVERSE_MULTIPLIER = 2.0
_SAME_ANGLE = 1e-4


@dataclass(frozen=True, eq=False)
class Primitive:
    """One move from the centre of a cell."""

    heading: int
    end: tuple[int, int, int]
    """The cells gained along x and y, and the heading reached."""
    poses: Floats
    """(T, 3) offsets along the map's axes in the unit of the set's resolution, and yaws."""
    multiplier: float = 1.0


@dataclass(frozen=True, eq=False)
class PrimitiveSet:
    """A heading's actions are its primitives, in this order."""

    resolution: float
    angles: Floats
    """(N,) each heading's angle from the map's x axis."""
    primitives: tuple[Primitive, ...]
    name: str = "the default primitives"

    def by_heading(self) -> list[list[Primitive]]:
        groups: list[list[Primitive]] = [[] for _ in self.angles]
        for primitive in self.primitives:
            groups[primitive.heading].append(primitive)
        return groups

    def with_reversing(self) -> Self:
        """Each heading also drives the opposite heading's moves backwards, at twice their cost."""
        opposite = nearest_headings(self.angles, self.angles + math.pi).tolist()
        if turn_between(self.angles[opposite], self.angles + math.pi).max() > _SAME_ANGLE:
            raise InputError(f"{self.name}: reverse needs an opposite for every heading")
        backwards = [
            Primitive(
                opposite[move.heading],
                (move.end[0], move.end[1], opposite[move.end[2]]),
                move.poses + np.array([0, 0, math.pi]),
                move.multiplier * _REVERSE_MULTIPLIER,
            )
            for move in self.primitives
            if any(move.end[:2])
        ]
        return replace(self, primitives=(*self.primitives, *backwards))


def turn_between(first: Array | float, second: Array | float) -> Floats:
    """The unsigned angle, the short way round."""
    return np.abs(short_way(np.subtract(first, second)))


def nearest_headings(angles: Floats, yaws: Floats) -> Ints:
    """(N,), (B,) -> (B,)."""
    return np.asarray(turn_between(yaws[:, None], angles).argmin(axis=1))


def angles_fault(angles: Floats) -> str | None:
    """Why these cannot be the headings, if so."""
    first, second = np.nonzero(np.triu(turn_between(angles[:, None], angles) < _SAME_ANGLE, 1))
    return f"headings {first[0]} and {second[0]} have the same angle" if len(first) else None


def primitive_fault(primitive: Primitive, resolution: float, angles: Floats, earlier: int) -> str | None:
    """What is wrong with a primitive that follows `earlier` others of its heading, if anything."""
    if earlier >= MAX_ACTIONS:
        return f"heading {primitive.heading} has more primitives than the limit of {MAX_ACTIONS}"
    places = primitive.poses[:, :2] / resolution
    if np.abs(places).max() > MAX_REACH:
        return f"it reaches further than the limit of {MAX_REACH} cells; poses are in metres"
    if np.hypot(*np.diff(places, axis=0).T).sum() > 4 * MAX_REACH:
        return f"it is longer than the limit of {4 * MAX_REACH} cells"
    if np.abs(places[-1] - primitive.end[:2]).max() > 0.5:
        x, y = places[-1]
        return f"its last pose is {x:.4g}, {y:.4g} cells from the start, but it ends at {primitive.end[:2]}"
    if (heading := nearest_headings(angles, primitive.poses[-1:, 2])[0]) != primitive.end[2]:
        return f"its last pose has heading {heading}, but it ends with heading {primitive.end[2]}"
    return None


def default_primitives(resolution: float, reverse: bool = True) -> PrimitiveSet:
    """16 headings that point at nearby cells.

    The actions: a step ahead, four cells ahead, a curve to the next heading and to the previous one, a turn
    on the spot to each, and with `reverse` a step back.
    """
    legs = [(2, 0), (2, 1), (2, 2), (1, 2)]
    while len(legs) < 16:
        legs.append((-legs[-4][1], legs[-4][0]))
    angles = np.array([math.atan2(y, x) % math.tau for x, y in legs])
    share = np.linspace(0, 1, 17)[:, None]
    primitives = []

    def add(heading: int, last: int, places: Array, yaws: Array | float, multiplier: float = 1.0) -> None:
        poses = np.column_stack([places * resolution, np.broadcast_to(yaws, len(places))])
        x, y = map(round, places[-1])
        primitives.append(Primitive(heading, (x, y, last), poses, multiplier))

    for heading, (leg, angle) in enumerate(zip(np.array(legs), angles, strict=True)):
        step, beside = leg // math.gcd(*leg), [(heading + 1) % 16, (heading - 1) % 16]
        add(heading, heading, share * step, angle)
        add(heading, heading, share * 2 * leg, angle)
        for last in beside:  # a parabola that leaves along one leg and arrives along the other
            tangents = (1 - share) * leg + share * legs[last]
            places = share * (2 - share) * leg + share**2 * legs[last]
            add(heading, last, places, np.arctan2(tangents[:, 1], tangents[:, 0]))
        for last in beside:
            turn = math.remainder(angles[last] - angle, math.tau)
            add(heading, last, 0 * share * leg, angle + share[:, 0] * turn)
        if reverse:
            add(heading, heading, -share * step, angle, _REVERSE_MULTIPLIER)
    return PrimitiveSet(resolution, angles, tuple(primitives))
