"""A consistent lower bound on a lattice's costs: the way round the walls, plus what turning adds.

Every move is charged `per_cell` for each cell of the shortest way through the cells under its centre. That
is a cost on the plain grid, where Dijkstra's search finds the least. What is left of the move's cost is
charged to its change of heading. So no move lowers the sum of the two by more than it costs.
"""

import threading
from collections import OrderedDict
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, compiled
from raycmax.planner.model.graphs import backward_graph, cost_to_go
from raycmax.planner.search.buckets import BucketSearch
from raycmax.worlds.maps.lattice.cost_map import FORBIDDEN, CostMap
from raycmax.worlds.maps.lattice.footprint import Footprint
from raycmax.worlds.maps.lattice.moves import SWEEP_STEP, Moves

_CACHE_BYTES, _FEWEST_CACHED, _MOST_CACHED = 128 << 20, 2, 1024
_NEIGHBOURS = {(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y}


class Heuristic:
    """Distances are found only as far from a goal as they are asked for, since hindsight has many goals."""

    def __init__(
        self, ground: CostMap, moves: Moves, footprint: Footprint | None, goal_radius: float
    ) -> None:
        """`footprint` and `goal_radius` are in cells."""
        from scipy.sparse.csgraph import dijkstra  # a worker that unpickles a model does not need it

        # SBPL's rule lets a move with few poses skip cells, and so must the bound.
        skips = (np.diff(chain, axis=0).tolist() for chain in moves.chains if ground.speeds)
        steps = sorted(_NEIGHBOURS | {(x, y) for chain in skips for x, y in chain})
        ways = _ways_through(moves, ground.speeds is not None)
        rates = moves.costs[ways > 0] / ways[ways > 0]
        self.per_cell = float(rates.min()) if len(rates) else 1.0
        turns = backward_graph(moves.ends[..., 2], (moves.costs - self.per_cell * ways).clip(0))
        self.turning = np.vstack([dijkstra(turns), np.zeros(len(ways))])
        """(N + 1, N) to each heading from each. The last row, for any heading, is 0."""
        self.goal_radius = goal_radius
        self._margin = int(np.abs(steps).max())
        self._costs = np.pad(_open_to_the_centre(ground, footprint), self._margin, constant_values=FORBIDDEN)
        offsets = -np.array(steps) @ (1, self._costs.shape[1])  # the search runs backwards
        # A cell's cost is its kind, and a step pays for the dearer of its two cells.
        prices = np.outer(ground.factors, np.hypot(*np.transpose(steps)))
        offsets = np.tile(offsets.astype(np.int32), (len(prices), 1))
        self._search = BucketSearch(self._costs.ravel(), offsets, prices, both_ends=True)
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
                field, horizon = self._search.spread(self._sources(goal), wanted)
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


def _ways_through(moves: Moves, skips: bool) -> Floats:
    """(N, A) the length of each move's shortest way that keeps to its centre's cells.

    It steps to neighbours, and with `skips` also from each cell of the move's chain to the next.
    """
    # One graph holds all the moves, each on a square of its own that no step leaves.
    cells, counts = np.concatenate(moves.chains), list(map(len, moves.chains))
    side = 2 * np.abs(cells).max() + 3
    origins, strides = side**2 * np.arange(len(counts)), np.array([1, side])
    owners = origins.repeat(counts)
    nodes, chained = np.unique(owners + cells @ strides, return_inverse=True)
    links = np.flatnonzero((owners[1:] == owners[:-1]) & skips)
    edges = [(chained[links], chained[links + 1], np.hypot(*(cells[links + 1] - cells[links]).T))]
    for step in _NEIGHBOURS:
        onward = nodes + strides @ step
        places = nodes.searchsorted(onward).clip(max=len(nodes) - 1)
        found = np.flatnonzero(nodes[places] == onward)
        edges.append((found, places[found], np.full(len(found), np.hypot(*step))))
    tails, heads, lengths = map(np.concatenate, zip(*edges, strict=True))
    ways = cost_to_go(len(nodes), heads, tails, lengths, nodes.searchsorted(origins))[0]
    ends = origins.reshape(moves.costs.shape) + moves.ends[..., :2] @ strides
    return np.asarray(ways[nodes.searchsorted(ends)])


@compiled
def _numbers(costs: Array, margin: int, cells: Ints) -> Ints:
    """(B, 3) -> (B,) places in the padded map; one in its margin for a cell that is off the map."""
    (height, width), numbers = costs.shape, np.empty(len(cells), np.int64)
    for row in range(len(cells)):
        x, y = cells[row, 0] + margin, cells[row, 1] + margin
        numbers[row] = y * width + x if 0 <= y < height and 0 <= x < width else 0
    return numbers
