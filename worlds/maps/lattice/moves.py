"""Primitives as tables in cells: where each ends, what it costs, and which cells it needs.

N is the number of headings and A the number of actions. Move number heading × A + action.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.errors import InputError
from raycmax.worlds.maps.lattice.cost_map import CostMap
from raycmax.worlds.maps.lattice.footprint import Footprint, sweep, trace
from raycmax.worlds.maps.lattice.primitives import Primitive, PrimitiveSet

SWEEP_STEP = 0.25
"""No part of the robot moves further between two tested poses, in cells."""
_PATH_STEP = 0.5
_NO_CELLS = np.zeros((0, 2), np.int64)


class Runs(NamedTuple):
    """K sets of cells about the origin, as stretches of rows."""

    firsts: Ints
    """(K + 1,) where each set's runs begin."""
    runs: Ints
    """(R, 3) y, the first x, and the x after the last."""
    boxes: Ints
    """(K, 4) the least x and y of each set, and the greatest."""


class Moves:
    """A heading with fewer than A primitives has infinite costs for the rest."""

    def __init__(
        self, primitives: PrimitiveSet, footprint: Footprint | None, ground: CostMap, turn_cost: float
    ) -> None:
        """`footprint` is in cells, and `turn_cost` is that of a radian on the spot."""
        groups, self.angles = primitives.by_heading(), primitives.angles
        shape = len(groups), max(map(len, groups))
        self.ends = np.zeros((*shape, 3), np.int64)
        """(N, A, 3) the cells gained along x and y, and the heading reached."""
        self.costs = np.full(shape, np.inf)
        """(N, A) on cells that cost nothing."""
        self.chains: list[Ints] = []
        """For each move, the cells (C, 2) under the centre."""
        paths, swept, entered = [], [], []
        for heading, action in np.ndindex(shape):
            move = Primitive(heading, (0, 0, heading), np.array([[0, 0, self.angles[heading]]]))
            move = groups[heading][action] if action < len(groups[heading]) else move
            self.ends[heading, action], path = move.end, _in_cells(move, primitives)
            if move.end != (0, 0, heading):
                self.costs[heading, action] = _cost(move, path, primitives, ground, turn_cost)
            if ground.speeds:
                centre = _sbpl_cells(move, ground.grid.cell_size)
            else:
                path = _subdivided(path, _PATH_STEP, footprint.outer_radius if footprint else 0)
                centre = _cells(trace(path, _reach(path, 0)))
            body = _covered(footprint, path)
            standing = [
                _covered(footprint, pose[None]) if footprint else pose[None, :2] for pose in path[[0, -1]]
            ]
            entered.append(_entered(np.concatenate([centre, body]), path, *standing))
            self.chains.append(centre)
            paths.append(path)
            swept.append(body)
        if not np.isfinite(self.costs).any():
            raise InputError(f"{primitives.name}: no primitive leaves its state")
        self.centres, self.sweeps, self.entered = _runs(self.chains), _runs(swept), _runs(entered)
        self.bodies = _runs([_covered(footprint, np.array([[0, 0, angle]])) for angle in self.angles])
        """For each heading, the cells under the robot at rest."""
        steps = np.arange(max(map(len, paths)))
        self.paths = np.stack([path[steps.clip(max=len(path) - 1)] for path in paths]).reshape(*shape, -1, 3)
        """(N, A, T, 3); a short one repeats its last pose."""


def _in_cells(move: Primitive, primitives: PrimitiveSet) -> Floats:
    """(T, 3) from exactly the start to exactly the end, with yaws that do not jump."""
    angles, size = primitives.angles, primitives.resolution
    first, last = (0, 0, angles[move.heading]), (*move.end[:2], angles[move.end[2]])
    path = np.vstack([first, move.poses / (size, size, 1), last])
    path[:, 2] = np.unwrap(path[:, 2])
    repeats = np.abs(path[1:-1, None] - path[[0, -1]]).max(axis=2).min(axis=1) < 1e-3
    return np.asarray(path[[True, *~repeats, True]])


def _cost(
    move: Primitive, path: Floats, primitives: PrimitiveSet, ground: CostMap, turn_cost: float
) -> float:
    if ground.speeds:
        first, last = primitives.angles[[move.heading, move.end[2]]].tolist()
        return max(1, ground.speeds.milliseconds(move.poses, first, last)) * move.multiplier
    length = _steps(path).sum() * ground.grid.cell_size
    turning = 0 if any(move.end[:2]) else turn_cost * np.abs(np.diff(path[:, 2])).sum()
    return float(max(length, turning) * move.multiplier)


def _steps(path: Array) -> Floats:
    return np.asarray(np.hypot(*np.diff(path[:, :2], axis=0).T))


def _subdivided(path: Floats, step: float, radius: float) -> Floats:
    """The same poses, with others between so that nothing within `radius` moves more than `step`."""
    parts = np.ceil((_steps(path) + radius * np.abs(np.diff(path[:, 2]))) / step).clip(1).astype(int)
    times = np.append(0, np.cumsum(parts))
    return np.column_stack([np.interp(np.arange(times[-1] + 1), times, axis) for axis in path.T])


def _sbpl_cells(move: Primitive, cell_size: float) -> Ints:
    """(C, 2) in order. SBPL looks only at the poses given, and takes 1 off a truncated negative place."""
    places = move.poses[:, :2] + cell_size / 2
    cells = np.vstack([(0, 0), (places / cell_size).astype(np.int64) - (places < 0), move.end[:2]])
    return np.asarray(cells[np.append(True, np.diff(cells, axis=0).any(axis=1))])


def _reach(path: Floats, radius: float) -> int:
    return math.ceil(float(np.abs(path[:, :2]).max()) + radius) + 1


def _cells(covered: Bools) -> Ints:
    return np.argwhere(covered)[:, ::-1] - len(covered) // 2


def _covered(footprint: Footprint | None, path: Floats) -> Ints:
    if footprint is None:
        return _NO_CELLS
    outer = footprint.outer_radius
    poses = _subdivided(path, SWEEP_STEP, outer if len(footprint.corners) else 0)
    return _cells(sweep(footprint.corners, footprint.radius, outer, poses, _reach(path, outer)))


def _entered(cells: Ints, path: Floats, at_start: Array, at_end: Array) -> Ints:
    """Without the cells that the robot starts on and only draws away from, so that it can leave a mark."""
    places, start, end = (some @ np.array([1, 1j]) for some in (cells, at_start, at_end))
    left = np.isin(places, start) & ~np.isin(places, end)
    distances = np.abs(places[left, None] - (path[:, 0] + 1j * path[:, 1]))
    left[left] = distances.min(axis=1) >= distances[:, 0] - 1e-9
    return np.asarray(cells[~left])


def _runs(sets: Sequence[Ints]) -> Runs:
    firsts, runs, boxes = [0], [], np.zeros((len(sets), 4), np.int64)
    for index, cells in enumerate(sets):
        if len(cells):
            rows = np.unique(cells[:, 1] + 1j * cells[:, 0])  # sorted by y, then x
            edges = [0, *np.flatnonzero(np.diff(rows) != 1j) + 1, len(rows)]
            runs += [
                (rows[first].real, rows[first].imag, rows[end - 1].imag + 1) for first, end in pairwise(edges)
            ]
            boxes[index] = *cells.min(axis=0), *cells.max(axis=0)
        firsts.append(len(runs))
    return Runs(np.array(firsts), np.array(runs, np.int64).reshape(-1, 3), boxes)
