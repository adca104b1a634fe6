"""Primitives as tables in cells: where each ends, what it costs, and which cells it needs.

N is the number of headings and A the number of actions. Move number heading × A + action.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.common.errors import InputError
from raycmax.common.text import file_error
from raycmax.worlds.maps.lattice.cost_map import CostMap
from raycmax.worlds.maps.lattice.footprint import Footprint, sweep, trace
from raycmax.worlds.maps.lattice.primitives import Primitive, PrimitiveSet

SWEEP_STEP = 0.25
"""No part of the robot moves further between two tested poses, in cells."""
_PATH_STEP = 0.5
_MOST_TRAVEL = 2**19
"""Of the robot's rim along all primitives together, in cells. The tables' time and memory follow it."""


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
        outer = footprint.outer_radius if footprint else 0
        paths = {move: _in_cells(move, primitives) for move in primitives.primitives}
        if (travel := sum(_travel(path, outer).sum() for path in paths.values())) > _MOST_TRAVEL:
            cause = f"along all of its primitives, the robot's rim moves {travel:,.0f} cells"
            raise file_error(primitives.name, None, f"{cause}; the limit is {_MOST_TRAVEL:,}")
        tables: list[tuple[Floats, Ints, Ints, Ints, Ints]] = []
        bodies = []
        for heading, group in enumerate(groups):
            rest = Primitive(heading, (0, 0, heading), np.array([[0, 0, self.angles[heading]]]))
            for action, move in enumerate(group):
                self.ends[heading, action] = move.end
                if move.end != rest.end:
                    self.costs[heading, action] = _cost(move, paths[move], primitives, ground, turn_cost)
                tables.append(_tabulate(move, paths[move], footprint, ground))
            self.ends[heading, len(group) :] = rest.end
            resting = _tabulate(rest, _in_cells(rest, primitives), footprint, ground)
            tables += [resting] * (shape[1] - len(group))
            bodies.append(resting[3])
        if not np.isfinite(self.costs).any():
            raise InputError(f"{primitives.name}: no primitive leaves its state")
        poses, chains, *sets = zip(*tables, strict=True)
        self.chains: Sequence[Ints] = chains
        """For each move, the cells (C, 2) under the centre."""
        self.centres, self.sweeps, self.entered = map(_joined, sets)
        self.bodies = _joined(bodies)
        """For each heading, the cells under the robot at rest."""
        self._poses, self._counts = np.concatenate(poses), np.reshape(list(map(len, poses)), (*shape, 1))
        self._firsts = self._counts.cumsum().reshape(self._counts.shape) - self._counts

    def paths(self, headings: Ints) -> Floats:
        """(B,) -> (B, A, T, 3); a short one repeats its last pose."""
        steps = np.minimum(np.arange(self._counts.max()), self._counts[headings] - 1)
        return np.asarray(self._poses.take(self._firsts[headings] + steps, axis=0))


def _tabulate(
    move: Primitive, path: Floats, footprint: Footprint | None, ground: CostMap
) -> tuple[Floats, Ints, Ints, Ints, Ints]:
    """Its poses, the cells under its centre, and its runs for `centres`, `sweeps` and `entered`."""
    outer = footprint.outer_radius if footprint else 0
    corner = np.floor(path[:, :2].min(axis=0) - outer).astype(np.int64) - 2
    width, height = np.ceil(path[:, :2].max(axis=0) + outer).astype(np.int64) + 3 - corner
    centre, body, start, end = np.zeros((4, height, width), bool)
    shift = np.append(corner, 0)
    if ground.speeds:
        chain = _sbpl_cells(move, ground.grid.cell_size)
        centre[chain[:, 1] - corner[1], chain[:, 0] - corner[0]] = True
    else:
        path = _subdivided(path, _PATH_STEP, outer)
        trace(centre, path - shift)
        chain = np.column_stack(np.divmod(np.flatnonzero(centre), width)[::-1]) + corner
    if footprint:
        poses = _subdivided(path, SWEEP_STEP, outer if len(footprint.corners) else 0) - shift
        for covered, some in ((body, poses), (start, poses[:1]), (end, poses[-1:])):
            sweep(covered, footprint.corners, footprint.radius, some)
    else:
        start[-corner[1], -corner[0]] = end[move.end[1] - corner[1], move.end[0] - corner[0]] = True
    entered = centre | body
    _drop_left_behind(entered, start & ~end, path, corner)
    return path, chain, _runs(centre, corner), _runs(body, corner), _runs(entered, corner)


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


def _travel(path: Floats, radius: float) -> Floats:
    """(T - 1,) the furthest that anything within `radius` moves from each pose to the next."""
    return np.asarray(_steps(path) + radius * np.abs(np.diff(path[:, 2])))


def _subdivided(path: Floats, step: float, radius: float) -> Floats:
    """The same poses, with others between so that nothing within `radius` moves more than `step`."""
    parts = np.ceil(_travel(path, radius) / step).clip(1).astype(int)
    times = np.append(0, np.cumsum(parts))
    return np.column_stack([np.interp(np.arange(times[-1] + 1), times, axis) for axis in path.T])


def _sbpl_cells(move: Primitive, cell_size: float) -> Ints:
    """(C, 2) in order. SBPL looks only at the poses given, and takes 1 off a truncated negative place."""
    places = move.poses[:, :2] + cell_size / 2
    cells = np.vstack([(0, 0), (places / cell_size).astype(np.int64) - (places < 0), move.end[:2]])
    return np.asarray(cells[np.append(True, np.diff(cells, axis=0).any(axis=1))])


@compiled
def _drop_left_behind(entered: Bools, only_at_start: Bools, path: Floats, corner: Ints) -> None:
    """Clear the cells that the robot starts on and only draws away from, so that it can leave a mark."""
    for row in range(len(entered)):
        if not only_at_start[row].any():
            continue
        # A pose p is no nearer to the cell c than the start is if 2 c·p <= p·p, which bounds c's x.
        least, most = -np.inf, np.inf
        for x, y in path[:, :2]:
            room = (x * x + y * y + 1e-8) / 2 - (row + corner[1]) * y
            if x > 1e-12:
                most = min(most, room / x)
            elif x < -1e-12:
                least = max(least, room / x)
            elif room < 0:
                most = -np.inf
        for column in range(entered.shape[1]):
            if only_at_start[row, column] and least <= column + corner[0] <= most:
                entered[row, column] = False


def _runs(covered: Bools, corner: Ints) -> Ints:
    """(H, W) with a clear border, whose first cell is `corner` -> (R, 3) as in `Runs`."""
    cells = covered.ravel()
    y, x = np.divmod(np.flatnonzero(cells[1:] != cells[:-1]) + 1, covered.shape[1])
    return np.column_stack([y[::2] + corner[1], x[::2] + corner[0], x[1::2] + corner[0]])


def _joined(sets: Sequence[Ints]) -> Runs:
    firsts, runs = np.cumsum([0, *map(len, sets)]), np.concatenate(sets)
    boxes, filled = np.zeros((len(sets), 4), np.int64), np.diff(firsts) > 0
    boxes[filled, :2] = np.minimum.reduceat(runs, firsts[:-1][filled])[:, [1, 0]]
    boxes[filled, 2:] = np.maximum.reduceat(runs, firsts[:-1][filled])[:, [2, 0]] - (1, 0)
    return Runs(firsts, runs, boxes)
