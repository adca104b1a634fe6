"""Finds the centres near a batch of points by bounding boxes, since a search asks for neighbours in a row."""

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints, compiled

RUN = 16
"""Points in a row that share a box."""


@compiled
def near_box(points: Floats, centres: Floats, among: Ints, squared_reach: float) -> Ints:
    """Those rows `among` the centres (M, E) that are within reach of the box around the points (B, E)."""
    low, high = np.full(points.shape[1], np.inf), np.full(points.shape[1], -np.inf)
    for row in range(len(points)):
        for axis in range(len(low)):
            low[axis], high[axis] = min(low[axis], points[row, axis]), max(high[axis], points[row, axis])
    kept, count = np.empty(len(among), np.int64), 0
    for centre in among:
        squared = 0.0
        for axis in range(len(low)):
            squared += max(low[axis] - centres[centre, axis], centres[centre, axis] - high[axis], 0.0) ** 2
        kept[count] = centre
        count += squared <= squared_reach
    return kept[:count]


@compiled
def within(points: Floats, centres: Floats, reach: float) -> Bools:
    """(B, E), (M, E) -> (B,) whether any centre is within reach."""
    found = np.zeros(len(points), np.bool_)
    candidates = near_box(points, centres, np.arange(len(centres)), reach**2)
    for start in range(0, len(points), RUN):
        nearby = near_box(points[start : start + RUN], centres, candidates, reach**2)
        for row in range(start, min(start + RUN, len(points))):
            for centre in nearby:
                squared = 0.0
                for axis in range(points.shape[1]):
                    squared += (centres[centre, axis] - points[row, axis]) ** 2
                if squared <= reach**2:
                    found[row] = True
                    break
    return found
