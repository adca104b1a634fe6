"""A KD-tree that kernels can query. SciPy sorts the points, and the boxes around them form a complete
tree."""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Floats, Ints, inlined, lean, unsigned

_LEAF = 12


class PointTree(NamedTuple):
    """N points in L leaves. Node 1 is the root, and node n has the children 2n and 2n + 1."""

    points: Floats
    """(N, E)"""
    order: Ints
    """(N,) their rows, leaf by leaf."""
    starts: Ints
    """(L + 1,) where each leaf begins in `order`."""
    boxes: Floats
    """(2 L, 2, E) the lowest and the highest corner of each node."""

    @classmethod
    def of(cls, points: Floats) -> Self:
        points, starts = np.array(points, np.float64, order="C"), np.array([0, len(points)])
        while (leaves := len(starts) - 1) * _LEAF < len(points):  # halved as SciPy halves them
            starts = starts.repeat(2)
            starts = (starts[:-1] + starts[1:]) // 2
        order, boxes = cKDTree(points, _LEAF // 2).indices.copy(), np.zeros((2 * leaves, 2, points.shape[1]))
        for corner, extreme in enumerate((np.minimum, np.maximum)[: 2 * bool(len(points))]):
            boxes[leaves:, corner], first = extreme.reduceat(points[order], starts[:-1]), leaves
            while first > 1:
                below = boxes[first : 2 * first, corner]
                boxes[first // 2 : first, corner], first = extreme(below[::2], below[1::2]), first // 2
        return cls(points, order, starts, boxes)

    def nearest(self, queries: Floats, count: int, reach: float = np.inf) -> tuple[Floats, Ints]:
        """(B, E) -> the squared gaps and the rows, each (B, count), the nearest first.

        Where there are no more points within `reach`, the row is N.
        """
        squares, rows = np.empty((len(queries), count)), np.empty((len(queries), count), np.int64)
        _all_nearest(*self, np.ascontiguousarray(queries), float(reach), squares, rows)
        return squares, rows


@lean
def _all_nearest(
    points: Floats,
    order: Ints,
    starts: Ints,
    boxes: Floats,
    queries: Floats,
    reach: float,
    squares: Floats,
    rows: Ints,
) -> None:
    for index in range(len(queries)):
        query, gaps, found = queries[index], squares[index], rows[index]
        for place in range(len(gaps)):
            gaps[place], found[place] = reach * reach, len(points)
        node, pending, leaves = (
            1,
            0,
            len(starts) - 1,
        )  # a bit for each level whose other child is still to come
        while node:
            if _to_box(query, boxes, node) < gaps[-1]:
                if node < leaves:
                    node = 2 * node + (_to_box(query, boxes, 2 * node + 1) < _to_box(query, boxes, 2 * node))
                    pending = 2 * pending + 1
                    continue
                for at in range(starts[node - leaves], starts[node - leaves + 1]):
                    row, place, square = order[unsigned(at)], len(gaps) - 1, 0.0
                    for axis in range(len(query)):
                        square += (points[unsigned(row), axis] - query[axis]) ** 2
                    if square < gaps[place]:
                        while place and square < gaps[place - 1]:
                            gaps[place], found[place], place = gaps[place - 1], found[place - 1], place - 1
                        gaps[place], found[place] = square, row
            while node and not pending & 1:
                node, pending = node >> 1, pending >> 1
            node, pending = node ^ (pending & 1), pending & -2


@inlined
def _to_box(query: Floats, boxes: Floats, node: int) -> float:
    square = 0.0
    for axis in range(len(query)):
        low, high = boxes[unsigned(node), 0, axis] - query[axis], query[axis] - boxes[unsigned(node), 1, axis]
        square += max(low, high, 0.0) ** 2
    return square
