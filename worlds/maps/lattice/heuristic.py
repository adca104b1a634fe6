"""A consistent lower bound on a lattice's costs: the way round the walls, plus what turning adds.

Every move is charged `per_cell` for each cell of the shortest way through the cells under its centre. That
is a cost on the plain grid, where Dijkstra's search finds the least. What is left of the move's cost is
charged to its change of heading. So no move lowers the sum of the two by more than it costs.
"""

import heapq
import math
import threading
from collections import OrderedDict
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, compiled, inlined, unsigned
from raycmax.worlds.maps.lattice.cost_map import FORBIDDEN, CostMap
from raycmax.worlds.maps.lattice.footprint import Footprint
from raycmax.worlds.maps.lattice.moves import SWEEP_STEP, Moves

_CACHE_BYTES, _FEWEST_CACHED, _MOST_CACHED = 128 << 20, 2, 1024
_LEAST_HORIZON = 32.0
_NEIGHBOURS = {(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y}


class Heuristic:
    """Distances are found only as far from a goal as they are asked for, since hindsight has many goals."""

    def __init__(
        self, ground: CostMap, moves: Moves, footprint: Footprint | None, goal_radius: float
    ) -> None:
        """`footprint` and `goal_radius` are in cells."""
        # SBPL's rule lets a move with few poses skip cells, and so must the bound.
        skips = [np.diff(chain, axis=0).tolist() for chain in moves.chains if ground.speeds]
        steps = sorted(_NEIGHBOURS | {(x, y) for chain in skips for x, y in chain})
        usable, ends = np.isfinite(moves.costs), moves.ends.reshape(-1, 3).tolist()
        lengths = [_way_through(chain, end, steps) for chain, end in zip(moves.chains, ends, strict=True)]
        ways = np.reshape(lengths, usable.shape)
        rates = moves.costs[ways > 0] / ways[ways > 0]
        self.per_cell = float(rates.min()) if len(rates) else 1.0
        self.turning = _turning_costs(moves, moves.costs - self.per_cell * ways)
        """(N + 1, N) to each heading from each. The last row, for any heading, is 0."""
        self.goal_radius, self._weight = goal_radius, ground.weight
        self._margin = int(np.abs(steps).max())
        self._costs = np.pad(_open_to_the_centre(ground, footprint), self._margin, constant_values=FORBIDDEN)
        self._offsets = -np.array(steps) @ (1, self._costs.shape[1])  # the search runs backwards
        self._lengths = np.hypot(*np.transpose(steps))
        self._forget()

    def _forget(self) -> None:
        self._fields: OrderedDict[tuple[int, int], tuple[Array, float]] = OrderedDict()
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_fields", "_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def __call__(self, cells: Ints, goals: Ints) -> Floats:
        """(B, 3), (B, 3) x, y and heading, which for a goal may be -1 -> (B,)."""
        distances = np.empty(len(cells))
        for rows in _same_places(goals):
            distances[rows] = self._distances(cells[rows], (int(goals[rows][0, 0]), int(goals[rows][0, 1])))
        return np.asarray(distances * self.per_cell + self.turning[goals[:, 2], cells[:, 2]])

    def everywhere(self, goal: Ints) -> Floats:
        """(H, W) the part that does not depend on the heading."""
        field, inner = self._field((int(goal[0]), int(goal[1])), None), slice(self._margin, -self._margin)
        return np.asarray(field.reshape(self._costs.shape)[inner, inner] * np.float64(self.per_cell))

    def _distances(self, cells: Ints, goal: tuple[int, int]) -> Array:
        numbers = _numbers(self._costs, self._margin, cells)
        return np.asarray(self._field(goal, numbers)[numbers])

    def _field(self, goal: tuple[int, int], wanted: Ints | None) -> Array:
        """Distances by cell number that are final at least in the `wanted` cells."""
        with self._lock:
            field, horizon = self._fields.pop(goal, (None, 0.0))
            if wanted is not None and horizon < np.inf:
                wanted = wanted[self._costs.ravel()[wanted] != FORBIDDEN]
            if field is None or (horizon < np.inf and (wanted is None or (field[wanted] >= horizon).any())):
                graph = self._costs.ravel(), self._weight, self._offsets, self._lengths
                # Cell 0 lies in the margin, so the search never comes to it.
                field, horizon = _search(
                    *graph, self._sources(goal), np.array([0]) if wanted is None else wanted
                )
            self._fields[goal] = field, horizon
            if len(self._fields) > min(_MOST_CACHED, max(_FEWEST_CACHED, _CACHE_BYTES // field.nbytes)):
                self._fields.popitem(last=False)
        return field

    def _sources(self, goal: tuple[int, int]) -> Ints:
        reach = int(self.goal_radius)
        offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
        cells = offsets[(offsets**2).sum(axis=1) <= self.goal_radius**2] + goal
        numbers = _numbers(self._costs, self._margin, np.column_stack([cells, cells[:, 0]]))
        return np.asarray(numbers[self._costs.ravel()[numbers] != FORBIDDEN])


def _same_places(goals: Ints) -> list[Any]:
    """The rows of each goal cell."""
    if not len(goals) or (goals == goals[0]).all():
        return [slice(None)] * bool(len(goals))
    order = np.lexsort(goals.T[:2])
    return np.split(order, np.flatnonzero(np.diff(goals[order, :2], axis=0).any(axis=1)) + 1)


def _open_to_the_centre(ground: CostMap, footprint: Footprint | None) -> Array:
    """(H, W) costs, with the cells closed in which the footprint meets a wall whichever way it faces."""
    closed = ground.costs >= ground.inscribed
    if footprint and not ground.circumscribed and (radius := footprint.inner_radius - SWEEP_STEP) > 1:
        from raycmax.worlds.maps.reading import clear_of_walls

        closed |= ~clear_of_walls(ground.costs < ground.wall, radius)
    return np.where(closed, np.uint8(FORBIDDEN), ground.costs)


def _way_through(cells: Ints, end: list[int], steps: list[tuple[int, int]]) -> float:
    """The length of the shortest way from (0, 0) to the end that keeps to the cells (C, 2)."""
    unvisited, queue = {(x, y) for x, y in cells.tolist()}, [(0.0, 0, 0)]
    while True:
        length, x, y = heapq.heappop(queue)
        if [x, y] == end[:2]:
            return length
        if (x, y) in unvisited:
            unvisited.remove((x, y))
            for along, across in steps:
                if (x + along, y + across) in unvisited:
                    heapq.heappush(queue, (length + math.hypot(along, across), x + along, y + across))


def _turning_costs(moves: Moves, left_over: Floats) -> Floats:
    headings = np.arange(len(left_over))
    least = np.where(headings[:, None] == headings, 0, np.inf)
    np.minimum.at(least, (moves.ends[..., 2], headings[:, None]), left_over.clip(0))
    for between in headings:
        least = np.minimum(least, least[:, between, None] + least[between])
    return np.vstack([least, np.zeros(len(headings))])


@compiled
def _numbers(costs: Array, margin: int, cells: Ints) -> Ints:
    """(B, 3) -> (B,) places in the padded map; one in its margin for a cell that is off the map."""
    (height, width), numbers = costs.shape, np.empty(len(cells), np.int64)
    for row in range(len(cells)):
        x, y = cells[row, 0] + margin, cells[row, 1] + margin
        numbers[row] = y * width + x if 0 <= y < height and 0 <= x < width else 0
    return numbers


@compiled
def _search(
    costs: Array, weight: float, offsets: Ints, lengths: Floats, sources: Ints, wanted: Ints
) -> tuple[Array, float]:
    """Distances (C,) float32, and the horizon below which they are final: twice the furthest wanted one.

    No step is shorter than 1, so cells whose distances have the same whole part cannot improve each other.
    A ring of lists, one for each whole part, then does the work of a heap.
    """
    distances = np.full(len(costs), np.inf)
    ring = 1
    while ring < lengths.max() * (1 + weight * FORBIDDEN) + 2:
        ring *= 2
    # Circular lists, linked both ways. The heads follow the cells.
    after, before = np.empty(len(costs) + ring, np.int32), np.empty(len(costs) + ring, np.int32)
    for head in range(len(costs), len(after)):
        after[head] = before[head] = head
    for cell in sources:
        distances[cell] = 0.0
        _link(after, before, cell, len(costs))
    waiting, level, settled, horizon = len(sources), 0, 0, np.inf
    while waiting and level < horizon:
        head = len(costs) + (level & (ring - 1))
        while after[head] != head:
            cell = after[head]
            _unlink(after, before, cell)
            waiting -= 1
            here, so_far = costs[unsigned(cell)], distances[unsigned(cell)]
            for step in range(len(offsets)):
                other = unsigned(cell + offsets[step])
                distance = so_far + lengths[step] * (1 + weight * max(here, costs[other]))
                if distance < distances[other] and costs[other] != FORBIDDEN:
                    if distances[other] == np.inf:
                        waiting += 1
                    else:
                        _unlink(after, before, cell + offsets[step])
                    distances[other] = distance
                    _link(after, before, cell + offsets[step], len(costs) + (int(distance) & (ring - 1)))
        level += 1
        while settled < len(wanted) and distances[wanted[settled]] < level:
            settled += 1
        if settled == len(wanted) and horizon == np.inf:
            horizon = 2 * level + _LEAST_HORIZON
    return distances.astype(np.float32), horizon if waiting else np.inf


@inlined
def _link(after: Array, before: Array, cell: int, head: int) -> None:
    last = before[unsigned(head)]
    after[unsigned(last)] = before[unsigned(head)] = cell
    before[unsigned(cell)], after[unsigned(cell)] = last, head


@inlined
def _unlink(after: Array, before: Array, cell: int) -> None:
    earlier, later = before[unsigned(cell)], after[unsigned(cell)]
    after[unsigned(earlier)], before[unsigned(later)] = later, earlier
