"""What moves really do on a grid with walls, ice and slip, and the least cost that this allows."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.worlds.maps.grid_map import GridMap
from raycmax.worlds.maps.grid_moves import ACTIONS, STEP_LENGTH, STEP_X, STEP_Y, allowed_moves
from raycmax.worlds.maps.queries import Cell

MAX_GRAPH_CELLS = 2048**2
"""The most free cells of which a graph is built. It takes some 300 bytes for each."""

_QUARTER_TURN = 2  # in actions
_SLIDE_CELLS = 2
_VALUE_TOLERANCE = 1e-7
_MAX_SWEEPS = 20_000
_SWEEPS_PER_FULL_ONE = 16


class GridDynamics:
    """One real map. Cells are (x, y), and costs are in cells.

    A move that ends on ice goes on as a slide: a quarter turn from the move's direction, for two cells or
    until the ice ends or a wall is in the way. The robot pays for the move and for the slide. A real step
    is thus a chain of ordinary moves at their ordinary costs, so ice never beats a model that lacks it.
    """

    def __init__(self, grid: GridMap, ice: Bools | None = None, slip: float = 0.0) -> None:
        self.map = grid
        self.moves = allowed_moves(grid.terrain)
        self.ice = np.zeros(grid.terrain.shape, bool) if ice is None else ice & grid.free
        self.slip = slip

    def step(self, cell: Cell, action: int, rng: np.random.Generator) -> tuple[Cell, float]:
        """The cell reached and the cost. A move into a wall stays put at the move's cost."""
        if self.slip and (draw := rng.random()) < self.slip:
            action = (action + (_QUARTER_TURN if draw < self.slip / 2 else -_QUARTER_TURN)) % ACTIONS
        x, y, cost = _outcome(self.moves, self.ice, *cell, action)
        return (x, y), cost

    def optimal_cost(self, start: Cell, goal: Cell) -> float | None:
        """The least expected cost; `inf` without a route, and None where it cannot be computed."""
        if np.count_nonzero(self.map.terrain) > MAX_GRAPH_CELLS:
            return None
        values = dijkstra(self.graph.T, indices=[self.node(goal)])[0]
        if self.slip:
            # Sweeping outwards from the goal carries most of a change through in one pass.
            order = np.argsort(values, kind="stable")[1 : np.isfinite(values).sum()]
            values /= 1 - min(self.slip, 0.5)  # any start converges; this one is close
            if not _iterate_values(values, order, *self._transitions, self.slip):
                return None
        return float(values[self.node(start)])

    def best_route(self, start: Cell, goal: Cell) -> Ints:
        """(N, 2) cells of a cheapest route without slip, which must exist."""
        previous = dijkstra(self.graph, indices=[self.node(start)], return_predecessors=True)[1][0]
        nodes = [self.node(goal)]
        while previous[nodes[-1]] >= 0:
            nodes.append(previous[nodes[-1]])
        y, x = np.divmod(self.flat_cells[nodes[::-1]], self.moves.shape[1])
        return np.column_stack([x, y])

    @cached_property
    def flat_cells(self) -> Ints:
        """(N,) y × W + x of each node, that is, of each free cell."""
        return np.flatnonzero(self.map.terrain)

    def node(self, cell: Cell) -> int:
        """A free cell's number in `graph`."""
        return int(np.searchsorted(self.flat_cells, cell[1] * self.moves.shape[1] + cell[0]))

    @cached_property
    def graph(self) -> "csr_array[np.float64, tuple[int, int]]":
        """(N, N) the cheapest step from each node to each other."""
        return csr_array(_cheapest_edges(*self._transitions), shape=(len(self.flat_cells),) * 2)

    @cached_property
    def _transitions(self) -> tuple[Array, Floats]:
        return _tabulate(self.moves, self.ice, self.flat_cells)


@compiled
def _outcome(moves: Array, ice: Bools, x: int, y: int, action: int) -> tuple[int, int, float]:
    cost = STEP_LENGTH[action]
    if moves[y, x] >> action & 1:
        x, y = x + STEP_X[action], y + STEP_Y[action]
        sideways = (action + _QUARTER_TURN) % ACTIONS
        for _ in range(_SLIDE_CELLS):
            if ice[y, x] and moves[y, x] >> sideways & 1:
                x, y, cost = x + STEP_X[sideways], y + STEP_Y[sideways], cost + STEP_LENGTH[sideways]
    return x, y, cost


@compiled
def _tabulate(moves: Array, ice: Bools, flat_cells: Ints) -> tuple[Array, Floats]:
    """(N, 8) the node that each action reaches when it does not veer, and (N, 8) its cost."""
    width = moves.shape[1]
    nodes = np.empty(moves.size, np.int32)
    for node, cell in enumerate(flat_cells):
        nodes[cell] = node
    reached, costs = np.empty((len(flat_cells), ACTIONS), np.int32), np.empty((len(flat_cells), ACTIONS))
    for node, cell in enumerate(flat_cells):
        for action in range(ACTIONS):
            x, y, costs[node, action] = _outcome(moves, ice, cell % width, cell // width, action)
            reached[node, action] = nodes[y * width + x]
    return reached, costs


@compiled
def _cheapest_edges(reached: Array, costs: Floats) -> tuple[Floats, Any, Any]:
    """CSR arrays. Two slides can end in one cell, and SciPy would add up their costs."""
    weights, targets = np.empty(reached.size), np.empty(reached.size, np.int32)
    firsts = np.zeros(len(reached) + 1, np.int32)
    count = 0
    for node in range(len(reached)):
        for action in range(ACTIONS):
            edge = firsts[node]
            while edge < count and targets[edge] != reached[node, action]:
                edge += 1
            if edge < count:
                weights[edge] = min(weights[edge], costs[node, action])
            elif reached[node, action] != node:
                weights[count], targets[count] = costs[node, action], reached[node, action]
                count += 1
        firsts[node + 1] = count
    return weights[:count], targets[:count], firsts


@compiled
def _iterate_values(values: Floats, order: Ints, reached: Array, costs: Floats, slip: float) -> bool:
    """Gauss-Seidel value iteration over the nodes in `order`, in place. Returns whether it converged."""
    totals = np.empty(ACTIONS)
    settled = 0
    for sweep in range(_MAX_SWEEPS):
        # Values settle from the goal outwards, so most sweeps can skip the nodes near it.
        first = settled if sweep % _SWEEPS_PER_FULL_ONE else 0
        settled = len(order)
        for position in range(first, len(order)):
            node = order[position]
            for action in range(ACTIONS):
                totals[action] = costs[node, action] + values[reached[node, action]]
            best = math.inf
            for action in range(ACTIONS):
                veers = (
                    totals[(action + _QUARTER_TURN) % ACTIONS] + totals[(action - _QUARTER_TURN) % ACTIONS]
                )
                best = min(best, (1 - slip) * totals[action] + slip / 2 * veers)
            if abs(best - values[node]) > _VALUE_TOLERANCE:
                settled = min(settled, position)
            values[node] = best
        if first == 0 and settled == len(order):
            return True
    return False
