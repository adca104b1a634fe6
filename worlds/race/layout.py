"""Draws a circuit: a long straight, and a way back over a skyline of hairpins and chicanes."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import cKDTree

from raycmax.common.arrays import Floats
from raycmax.worlds.maps.grid_map import Frame, GridMap
from raycmax.worlds.race.circuit import Circuit

WIDTH, SHORTEST, LONGEST = 1.8, 60.0, 100.0
_CELL, _SPACING = 0.05, 0.1
_COLUMNS, _WIDTHS, _HEIGHTS = 5, (3.2, 4.5), (3.5, 14.0)
_HAIRPIN = 4.0
"""Metres by which some column must lie above or below both its neighbours."""
_ROUNDING, _MOST_SHEAR = 1.4, 0.4
"""Metres over which corners are smoothed, which is about their radius; and how far the columns lean."""


def generate_circuit(rng: np.random.Generator) -> Circuit:
    while not SHORTEST <= _along(line := _centre_line(rng))[-1] <= LONGEST:
        pass
    low, high = line.min(axis=0) - WIDTH, line.max(axis=0) + WIDTH
    y, x = np.mgrid[low[1] : high[1] : _CELL, low[0] : high[0] : _CELL] + _CELL / 2
    gaps = cKDTree(line).query(np.stack([x, y], axis=-1), distance_upper_bound=WIDTH / 2)[0]
    frame = Frame(float(low[0]), float(low[1]), 0.0, _CELL)
    return Circuit(GridMap(np.isfinite(gaps).astype(np.uint8), frame, "the generated track"), line)


def _centre_line(rng: np.random.Generator) -> Floats:
    """(N, 2) from the origin, on the straight."""
    heights = np.zeros(_COLUMNS)
    while not _has_hairpin(heights):
        heights = rng.uniform(*_HEIGHTS, _COLUMNS)
    edges = np.append(0, rng.uniform(*_WIDTHS, _COLUMNS).cumsum())[::-1]
    skyline = np.column_stack([edges.repeat(2), np.pad(heights.repeat(2), 1)])
    corners = np.vstack([(edges[-2], 0), skyline])
    corners[:, 0] += rng.uniform(-_MOST_SHEAR, _MOST_SHEAR) * corners[:, 1]
    corners[:, 1] *= rng.choice([-1, 1])
    knots = _along(corners)
    metres = np.arange(0, knots[-1] - _SPACING / 2, _SPACING)
    sharp = np.column_stack([np.interp(metres, knots[:-1], axis, period=knots[-1]) for axis in corners.T])
    line = gaussian_filter1d(sharp, _ROUNDING / _SPACING, axis=0, mode="wrap")
    return np.asarray(line - line[0])


def _has_hairpin(heights: Floats) -> bool:
    rises = np.diff(heights)
    steep = np.abs(rises) > _HAIRPIN
    return bool((steep[:-1] & steep[1:] & (rises[:-1] * rises[1:] < 0)).any())


def _along(loop: Floats) -> Floats:
    """(N, 2) -> (N + 1,) the metres to each point, and back to the first."""
    return np.append(0, np.linalg.norm(np.roll(loop, -1, axis=0) - loop, axis=1).cumsum())
