"""The robot's outline, and the cells that it touches."""

import math
import re
from dataclasses import dataclass
from reprlib import repr as brief
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Bools, Floats, compiled, inlined, unsigned
from raycmax.common.errors import InputError

MAX_CORNERS, MAX_RADIUS = 64, 128
"""The radius is in cells."""
_CORNER = re.compile(r"[\[(]([^\[\]()]*)[\])]")
_EXAMPLE = "[[0.3, 0.2], [0.3, -0.2], [-0.3, -0.2], [-0.3, 0.2]]"


@dataclass(frozen=True, eq=False)
class Footprint:
    """A polygon, or else a circle about the robot's centre. The robot faces +x."""

    corners: Floats
    """(N, 2), with none for a circle."""
    radius: float = 0.0

    @classmethod
    def parse(cls, given: Any) -> Self | None:
        """From Nav2's string, a list of corners or a radius. None for a point: None, 0 or "[]"."""
        if given is None or isinstance(given, cls):
            return given
        try:
            numbers = np.array(_numbers_in(given) if isinstance(given, str) else given, np.float64)
        except (TypeError, ValueError, OverflowError):
            numbers = np.array(np.nan)
        if not numbers.size or (numbers.ndim == 0 and numbers == 0):
            return None
        cause = f"it should be a radius, or 3 to {MAX_CORNERS} corners such as {_EXAMPLE}"
        if (np.abs(numbers) < 1e9).all():
            if numbers.ndim == 0 and numbers > 0:
                return cls(np.zeros((0, 2)), float(numbers))
            if numbers.ndim == 2 and numbers.shape[1] == 2 and 3 <= len(numbers) <= MAX_CORNERS:
                if not (fault := _outline_fault(numbers)):
                    return cls(np.ascontiguousarray(numbers))
                cause = fault
        raise InputError(f"setting footprint = {given!r:.120}: {cause}")

    def in_cells(self, cell_size: float) -> Self:
        scaled = type(self)(self.corners / cell_size, self.radius / cell_size)
        if scaled.outer_radius > MAX_RADIUS:
            cause = f"it reaches {scaled.outer_radius:.0f} cells from the centre; the limit is {MAX_RADIUS}"
            raise InputError(f"setting footprint = {brief(self.radius or self.corners.tolist())}: {cause}")
        return scaled

    @property
    def outer_radius(self) -> float:
        return float(np.hypot(*self.corners.T).max(initial=self.radius))

    @property
    def inner_radius(self) -> float:
        """Of the largest circle about the centre that lies within."""
        if not len(self.corners) or not _holds(self.corners, 0.0, 0.0):
            return self.radius
        sides = np.roll(self.corners, -1, axis=0) - self.corners
        along = -(self.corners * sides).sum(axis=1) / np.maximum((sides**2).sum(axis=1), 1e-300)
        return float(np.hypot(*(self.corners + along.clip(0, 1)[:, None] * sides).T).min())

    def covers(self, points: Floats, margin: float) -> Bools:
        """(N, 2) in the robot's frame -> (N,) whether each is within `margin` of it along both axes."""
        return _covers(self.corners, self.radius, points, margin)


def _numbers_in(text: str) -> Any:
    text = text.strip().strip("\"'")
    if not _CORNER.search(text):
        return float(text) if text.strip() else []
    if _CORNER.sub("", text).strip("[](), \t\r\n"):
        raise ValueError(text)
    return [[float(word) for word in pair.split(",")] for pair in _CORNER.findall(text) if pair.strip()]


def _outline_fault(corners: Floats) -> str | None:
    sides = np.roll(corners, -1, axis=0) - corners
    offsets = corners[None] - corners[:, None]
    left = sides[:, None, 0] * offsets[..., 1] - sides[:, None, 1] * offsets[..., 0]  # corner j, of side i
    left[np.abs(left) <= 1e-12 * (sides**2).sum()] = 0
    straddles = left * np.roll(left, -1, axis=1) < 0
    if (straddles & straddles.T).any():
        return "its sides cross; list the corners in their order round the robot"
    return None if left.any() else "its corners lie on one line"


@inlined
def _holds(polygon: Floats, x: float, y: float) -> bool:
    inside = False
    for index in range(len(polygon)):
        ax, ay, bx, by = polygon[index - 1, 0], polygon[index - 1, 1], polygon[index, 0], polygon[index, 1]
        if (ay > y) != (by > y) and x < ax + (y - ay) * (bx - ax) / (by - ay):
            inside = not inside
    return inside


@inlined
def _line_meets(ax: float, ay: float, bx: float, by: float, half: float) -> bool:
    """Whether a segment meets the square of this half side about the origin."""
    if min(ax, bx) > half or max(ax, bx) < -half or min(ay, by) > half or max(ay, by) < -half:
        return False
    return abs(ax * by - ay * bx) <= half * (abs(bx - ax) + abs(by - ay))


@inlined
def place(corners: Floats, yaw: float, turned: Floats) -> None:
    cosine, sine = math.cos(yaw), math.sin(yaw)
    for index in range(len(corners)):
        x, y = corners[index, 0], corners[index, 1]
        turned[index, 0], turned[index, 1] = cosine * x - sine * y, sine * x + cosine * y


@inlined
def touches(turned: Floats, radius: float, x: float, y: float, half: float) -> bool:
    """Whether a footprint at the origin overlaps the square of this half side about (x, y)."""
    if not len(turned):
        return math.hypot(max(abs(x) - half, 0.0), max(abs(y) - half, 0.0)) < radius
    for index in range(len(turned)):
        ax, ay, bx, by = turned[index - 1, 0], turned[index - 1, 1], turned[index, 0], turned[index, 1]
        if _line_meets(ax - x, ay - y, bx - x, by - y, half):
            return True
    return _holds(turned, x, y)


@compiled
def _covers(corners: Floats, radius: float, points: Floats, margin: float) -> Bools:
    return np.array([touches(corners, radius, point[0], point[1], margin) for point in points])


@inlined
def _mark(covered: Bools, y: int, left: float, right: float) -> None:
    for x in range(math.ceil(left), math.floor(right) + 1):
        covered[y, unsigned(x)] = True


@inlined
def _draw(covered: Bools, ax: float, ay: float, bx: float, by: float, half: float) -> None:
    """Mark the cells whose square of this half side a segment meets."""
    low, high = min(ay, by), max(ay, by)
    for y in range(math.ceil(low - half), math.floor(high + half) + 1):
        first, last = ax, bx
        if low < high:
            first = ax + (bx - ax) * ((min(max(y - half, low), high) - ay) / (by - ay))
            last = ax + (bx - ax) * ((min(max(y + half, low), high) - ay) / (by - ay))
        _mark(covered, y, min(first, last) - half, max(first, last) + half)


@compiled
def sweep(covered: Bools, corners: Floats, radius: float, poses: Floats) -> None:
    """Mark the cells `[y, x]` that the footprint overlaps at any of the poses (T, 3), given in those cells.

    The poses are less than half a cell apart. So after the first, a cell gets under a polygon only by
    meeting its outline, and the work follows the perimeter and not the area.
    """
    turned, half = np.empty_like(corners), 0.5 - 1e-6  # a side along a cell's edge does not count
    for row in range(len(poses)):
        at_x, at_y = poses[row, 0], poses[row, 1]
        place(corners, poses[row, 2], turned)
        for index in range(len(turned)):
            first, last = turned[index - 1], turned[index]
            _draw(covered, at_x + first[0], at_y + first[1], at_x + last[0], at_y + last[1], half)
        if not len(turned):
            for y in range(math.ceil(at_y - radius - half), math.floor(at_y + radius + half) + 1):
                side = math.sqrt(max(radius**2 - max(abs(y - at_y) - half, 0.0) ** 2, 0.0)) + half
                _mark(covered, y, at_x - side, at_x + side)
        elif row == 0:
            _fill(covered, turned, at_x, at_y)


@compiled
def _fill(covered: Bools, turned: Floats, at_x: float, at_y: float) -> None:
    """Mark the cells whose centre is inside, by the even-odd rule along each row."""
    flips = np.zeros(covered.shape[1], np.bool_)
    for y in range(math.ceil(at_y + turned[:, 1].min()), math.floor(at_y + turned[:, 1].max()) + 1):
        for index in range(len(turned)):
            ax, ay, bx, by = turned[index - 1, 0], turned[index - 1, 1], turned[index, 0], turned[index, 1]
            if (ay > y - at_y) != (by > y - at_y):
                flips[math.ceil(at_x + ax + (y - at_y - ay) * (bx - ax) / (by - ay))] ^= True
        inside = False
        for x in range(len(flips)):
            inside, flips[x] = inside != flips[x], False
            covered[y, x] |= inside


@compiled
def trace(covered: Bools, poses: Floats) -> None:
    """Like `sweep`, for the centre's line. Through a corner it takes all four cells, so none is cut."""
    for row in range(1, len(poses)):
        _draw(covered, poses[row - 1, 0], poses[row - 1, 1], poses[row, 0], poses[row, 1], 0.5 + 1e-4)
