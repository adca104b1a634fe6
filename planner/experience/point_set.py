"""A set of points in a spatial hash, whose editions share one store and never change.

Rows are only appended, and a removed one is stamped with the edition that lost it. So a change costs what it
adds or removes, whatever is held. W is the number of axes.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints, compiled, inlined
from raycmax.planner.model.keys import mix

_NEVER = 2**62
_CELL, _BUCKET = 0, 1
ALL = _NEVER
ROUNDING = 1e-9
"""Relative. What is exactly at a distance is not within it."""


class Store(NamedTuple):
    """An edition's view of the shared arrays, which have room for C rows."""

    points: Floats
    keys: Ints
    """(C,) of the points' cells."""
    removed: Ints
    heads: Ints
    """(2, C) the latest row of each chain, by cell and by bucket, or -1."""
    links: Ints
    """(2, C) the row before each in its chains."""
    bucket: float
    """The side of a bucket, on the first three axes."""
    size: int
    edition: int


class PointSet:
    def __init__(self, store: Store, count: int, latest: list[int]) -> None:
        self.store, self._count, self._latest = store, count, latest

    @classmethod
    def of(cls, points: Floats, keys: Ints, bucket: float) -> Self:
        """(N, W), (N,)."""
        room = max(64, 2 << len(points).bit_length())
        columns = np.empty((room, points.shape[1])), np.empty(room, np.int64), np.empty(room, np.int64)
        chains = np.full((2, room), -1, np.int64), np.empty((2, room), np.int64)
        store = Store(*columns, *chains, float(bucket), len(points), 0)
        _append(store, as_floats(points), keys)
        return cls(store, len(points), [0])

    def __len__(self) -> int:
        return self._count

    def held(self) -> Bools:
        """For each row."""
        return self.store.removed[: self.store.size] > self.store.edition

    @property
    def points(self) -> Floats:
        """(N, W) in the order of their coming."""
        return self.store.points[: self.store.size][self.held()]

    def changed(self, points: Floats, keys: Ints, gone: Ints) -> Self:
        """With these points too, and without the distinct rows `gone`."""
        old, count = self.store, self._count + len(points) - len(gone)
        store = old._replace(size=old.size + len(points), edition=old.edition + 1)
        littered = store.size - count > count // 8 + 1024
        if littered or store.size > len(store.keys) or self._latest[0] != old.edition:
            kept = self.held()
            kept[gone] = False
            points = np.concatenate([old.points[: old.size][kept], points])
            return self.of(points, np.concatenate([old.keys[: old.size][kept], keys]), old.bucket)
        self._latest[0] = store.edition
        store.removed[gone] = store.edition
        _append(store, as_floats(points), keys)
        return type(self)(store, count, self._latest)

    def new(self, points: Floats, keys: Ints, most: int = _NEVER) -> Bools:
        """(N, W), (N,) -> (N,) which are not held, as far as their cells have room for `most` each."""
        return _new(self.store, as_floats(points), keys, most)

    def in_cells(self, keys: Ints) -> Ints:
        """The rows in these cells."""
        return np.sort(_in_cells(self.store, np.unique(keys)))

    def near(self, starts: Floats, ends: Floats, reach: float) -> Ints:
        """The rows within reach of any of the segments, each (N, W)."""
        return np.unique(_near_any(self.store, as_floats(starts), as_floats(ends), float(reach)))

    def around(self, points: Floats, reach: float) -> Ints:
        """The rows in the buckets within reach of any of these (N, W), each bucket being read once."""
        return np.sort(_around(self.store, as_floats(points), float(reach)))

    def meets(self, starts: Floats, ends: Floats, reach: float, grain: float) -> Bools:
        """(N, W) twice -> (N,) whether each segment comes within reach of a point.

        Two points in a cell of side `grain` stand for all of it.
        """
        return _meets(self.store, as_floats(starts), as_floats(ends), float(reach), float(grain))


def as_floats(points: Floats) -> Floats:
    """One type of array, so that each loop is compiled once."""
    return np.require(points, np.float64, ["C", "W"])


def cell_bounds(points: Floats, grain: float) -> tuple[Floats, Floats]:
    """In grains. On a boundary a cell is flat, so that a wall at a round number gets no thicker."""
    return np.floor(points / grain + ROUNDING), np.ceil(points / grain - ROUNDING)


_cell_bounds = compiled(cell_bounds)


@inlined
def _bucket(store: Store, place: float) -> int:
    return math.floor(min(max(place / store.bucket, -1e15), 1e15))


@inlined
def _slot(store: Store, x: int, y: int, z: int) -> int:
    return mix(mix(mix(0, x), y), z) & (len(store.keys) - 1)


@inlined
def _holds(store: Store, row: int) -> bool:
    return bool(row < store.size and store.removed[row] > store.edition)


@compiled
def _append(store: Store, points: Floats, keys: Ints) -> None:
    """As the last rows."""
    cell = np.zeros(3, np.int64)
    for index in range(len(points)):
        row = store.size - len(points) + index
        store.keys[row], store.removed[row] = keys[index], _NEVER
        for axis in range(points.shape[1]):
            store.points[row, axis] = points[index, axis]
            if axis < 3:
                cell[axis] = _bucket(store, points[index, axis])
        slots = keys[index] & (len(store.keys) - 1), _slot(store, cell[0], cell[1], cell[2])
        for chain in (_CELL, _BUCKET):
            store.links[chain, row] = store.heads[chain, slots[chain]]
            store.heads[chain, slots[chain]] = row


@inlined
def _next_in_cell(store: Store, key: int, after: int) -> int:
    """The first row for an `after` of -1, and -1 after the last."""
    row = store.heads[_CELL, key & (len(store.keys) - 1)] if after < 0 else store.links[_CELL, after]
    while row >= 0 and not (_holds(store, row) and store.keys[row] == key):
        row = store.links[_CELL, row]
    return int(row)


@compiled
def _in_cells(store: Store, keys: Ints) -> Ints:
    rows = []
    for key in keys:
        row = _next_in_cell(store, key, -1)
        while row >= 0:
            rows.append(row)
            row = _next_in_cell(store, key, row)
    return np.array(rows, np.int64)


@inlined
def _equal(first: Floats, second: Floats) -> bool:
    differences = 0
    for axis in range(len(first)):
        differences += first[axis] != second[axis]
    return not differences


@compiled
def _new(store: Store, points: Floats, keys: Ints, most: int) -> Bools:
    new = np.zeros(len(points), np.bool_)
    heads, links = np.full(2 * len(points) + 1, -1), np.full(len(points), -1)  # chains of the new ones
    for index, key in enumerate(keys):
        count, row = 0, _next_in_cell(store, key, -1)
        while row >= 0 and count < most:
            count = most if _equal(store.points[row], points[index]) else count + 1
            row = _next_in_cell(store, key, row)
        row = links[index] = heads[key % len(heads)]
        while row >= 0 and count < most:
            count = most if _equal(points[row], points[index]) else count + (keys[row] == key)
            row = links[row]
        if count < most:
            new[index], heads[key % len(heads)] = True, index
    return new


@inlined
def _distance(point: Floats, start: Floats, end: Floats) -> float:
    along = length = squared = 0.0
    for axis in range(len(point)):
        along += (point[axis] - start[axis]) * (end[axis] - start[axis])
        length += (end[axis] - start[axis]) ** 2
    share = min(along / length, 1.0) if along > 0 and length > 0 else 0.0
    for axis in range(len(point)):
        squared += (start[axis] + share * (end[axis] - start[axis]) - point[axis]) ** 2
    return math.sqrt(squared)


@compiled
def _cell_distance(point: Floats, grain: float, start: Floats, end: Floats) -> float:
    """From a point's cell. It is convex along the segment, so its slope is bisected."""
    low, high = _cell_bounds(point, grain)
    share, stride, squared = 0.5, 0.25, 0.0
    for _ in range(44):
        slope = squared = 0.0
        for axis in range(len(point)):
            place = start[axis] + share * (end[axis] - start[axis])
            gap = place - min(max(place, grain * low[axis]), grain * high[axis])
            slope, squared = slope + gap * (end[axis] - start[axis]), squared + gap**2
        share, stride = share - math.copysign(stride, slope), stride / 2
    return math.sqrt(squared)


@compiled
def rows_near(store: Store, start: Floats, end: Floats, reach: float, grain: float, most: int) -> list[int]:
    """Up to `most` rows within reach of a segment, some perhaps twice. For `grain`, see `meets`."""
    found = [0 for _ in range(0)]
    axes, outer, longest = min(3, len(start)), reach + grain * math.sqrt(len(start)), 0.0
    for axis in range(axes):
        longest = max(longest, abs(end[axis] - start[axis]))
    pieces = 1 + int(min(longest / (2 * store.bucket), 1e15))
    scanning = pieces * (1 + 2 * outer / store.bucket) ** axes > store.size  # quicker than the buckets
    box = np.zeros((2, 3), np.int64)
    for piece in range(1 if scanning else pieces):
        for axis in range(0 if scanning else axes):
            stride = (end[axis] - start[axis]) / pieces
            middle, half = start[axis] + (piece + 0.5) * stride, abs(stride) / 2 + outer
            box[0, axis], box[1, axis] = _bucket(store, middle - half), _bucket(store, middle + half)
        for x in range(box[0, 0], box[1, 0] + 1):
            for y in range(box[0, 1], box[1, 1] + 1):
                for z in range(box[0, 2], box[1, 2] + 1):
                    row = store.size - 1 if scanning else store.heads[_BUCKET, _slot(store, x, y, z)]
                    while row >= 0:
                        gap = _distance(store.points[row], start, end) if _holds(store, row) else np.inf
                        if reach <= gap < outer and _next_in_cell(store, store.keys[row], row) >= 0:
                            gap = _cell_distance(store.points[row], grain, start, end)
                        if gap < reach * (1 - ROUNDING):
                            found.append(row)
                            if len(found) == most:
                                return found
                        row = row - 1 if scanning else store.links[_BUCKET, row]
    return found


@compiled
def _near_any(store: Store, starts: Floats, ends: Floats, reach: float) -> Ints:
    rows = []
    for index in range(len(starts)):
        for row in rows_near(store, starts[index], ends[index], reach, 0.0, ALL):
            rows.append(row)
    return np.array(rows, np.int64)


@compiled
def _around(store: Store, points: Floats, reach: float) -> Ints:
    rows, read, box = [], np.zeros(len(store.keys), np.bool_), np.zeros((2, 3), np.int64)
    for point in points:
        for axis in range(min(3, len(point))):
            box[0, axis], box[1, axis] = (
                _bucket(store, point[axis] - reach),
                _bucket(store, point[axis] + reach),
            )
        for x in range(box[0, 0], box[1, 0] + 1):
            for y in range(box[0, 1], box[1, 1] + 1):
                for z in range(box[0, 2], box[1, 2] + 1):
                    slot = _slot(store, x, y, z)
                    row, read[slot] = -1 if read[slot] else store.heads[_BUCKET, slot], True
                    while row >= 0:
                        if _holds(store, row):
                            rows.append(row)
                        row = store.links[_BUCKET, row]
    return np.array(rows, np.int64)


@compiled
def _meets(store: Store, starts: Floats, ends: Floats, reach: float, grain: float) -> Bools:
    met = np.zeros(len(starts), np.bool_)
    for index in range(len(starts)):
        met[index] = len(rows_near(store, starts[index], ends[index], reach, grain, 1)) > 0
    return met
