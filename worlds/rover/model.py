"""A differential drive on a map. A state is (x, y, yaw) in the map's frame, and a goal is (x, y)."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.planner.model.graphs import cost_to_go
from raycmax.planner.model.raster import Raster
from raycmax.planner.model.scenery import Scenery, circle, outlines
from raycmax.worlds.maps.grid_model import GridModel
from raycmax.worlds.maps.grid_moves import ACTIONS, STEP_LENGTH, STEP_X, STEP_Y

STRIDE, TURN = 0.5, np.pi / 8
PRIMITIVES = np.array([(1, 0), (1, 1), (1, -1), (0, 1), (0, -1), (-0.5, 0)]) * (STRIDE, TURN)
"""(A, 2) the metres and the radians that each action commands. Each costs 1."""
GOAL_RADIUS = 0.4
_TICKS = 10
"""How often along a move the map is looked at."""
_OCTILE_EXCESS = 1.083
"""The most by which a way along the eight directions is longer than the straight one."""
_KEPT_BYTES = 32 << 20
"""Of distances to earlier goals, since a fleet's robots share the model and take turns."""


class RoverModel:
    """`floor` says where the robot's centre may be. The other arguments make it the true model of a world.

    Args:
        slip: The share of each move's length that is lost.
        bias: Radians that it turns for each metre commanded.
        traction: (H, W) the share of the rest that it makes in each cell.
    """

    periods = (0, 0, 2 * np.pi)
    resolution: tuple[float, ...] | None = (STRIDE / 2, STRIDE / 2, TURN)

    def __init__(
        self, floor: GridModel, slip: float = 0.0, bias: float = 0.0, traction: Floats | None = None
    ) -> None:
        self.floor, self.slip, self.bias = floor, slip, bias
        self._free = np.pad(floor.free, 1)
        self._traction = None if traction is None else np.pad(traction, 1, constant_values=1)
        self._distances: dict[bytes, Floats] = {}

    @property
    def fingerprint(self) -> str:
        return self.floor.fingerprint

    def _cells(self, points: Array) -> tuple[Array, Array]:
        """(..., 2 or more) -> the rows and columns (...) in the padded map."""
        cells = self.floor.cells_of(points.reshape(-1, points.shape[-1])[:, :2]) + 1
        x, y = np.minimum(np.maximum(cells, 0), np.array(self._free.shape[::-1]) - 1).T
        return y.reshape(points.shape[:-1]), x.reshape(points.shape[:-1])

    def paths(self, states: Array, commands: Floats = PRIMITIVES) -> Floats:
        """(B, 3), (A, 2) or (B, A, 2) -> (B, A, T, 3) the poses on each way, were nothing in it."""
        lengths, turns = commands[..., :1] / _TICKS, commands[..., 1:] / _TICKS
        turns = turns + self.bias * lengths
        yaws = states[:, 2, None, None] + turns * np.arange(1, _TICKS + 1)
        lengths = lengths * (1 - self.slip)
        if self._traction is not None:
            lengths = lengths * self._traction[self._cells(states)][:, None, None]
        x, y = (
            states[:, axis, None, None] + np.cumsum(lengths * along(yaws - turns / 2), axis=2)
            for axis, along in enumerate((np.cos, np.sin))
        )
        return np.stack([x, y, yaws % (2 * np.pi)], axis=-1)

    def successors(self, states: Array) -> tuple[Floats, Floats]:
        """(B, 3) -> next states (B, A, 3) and costs (B, A)."""
        paths = self.paths(states)
        return paths[:, :, -1], np.where(self.is_valid(paths).all(axis=2), 1.0, np.inf)

    def move(self, states: Floats, controls: Floats) -> tuple[Floats, Bools]:
        """(N, 3), (N, 2) -> where any length and turn lead (N, 3), and whether the way is free (N,)."""
        paths = self.paths(states, controls[:, None])[:, 0]
        return paths[:, -1], np.asarray(self.is_valid(paths).all(axis=1))

    def is_valid(self, states: Array) -> Bools:
        """(..., 3) -> (...)."""
        return np.asarray(self._free[self._cells(states)])

    def heuristic(self, states: Array, goals: Array) -> Floats:
        """(B, 3), (B, 2) -> (B,) the moves that the way round the map's walls takes, turning aside.

        For a batch of several goals it is the straight way.
        """
        metres = np.hypot(*(states[:, :2] - goals).T)
        if len(goals) and (goals == goals[0]).all():
            metres = np.maximum(metres, self._bounds_to(goals[0])[self._cells(states)])
        return np.asarray(np.maximum(metres - GOAL_RADIUS, 0) / (STRIDE * (1 - self.slip)))

    def is_goal(self, states: Array, goals: Array) -> Bools:
        return np.asarray(np.hypot(*(states[:, :2] - goals).T) <= GOAL_RADIUS)

    def scenery(self) -> Scenery:
        ground, radius = self.floor.scenery(), self.floor.map.robot_radius or STRIDE / 2
        names = "ahead", "ahead left", "ahead right", "turn left", "turn right", "back"
        return replace(
            ground, axes=(*ground.axes, "yaw (rad)"), actions=names, body=partial(outlines, circle(radius))
        )

    def raster(self) -> Raster:
        return self.floor.raster()

    def crosses(self, states: Array, marked: Bools) -> Bools:
        """(B, 3), (H, W) -> (B, A) the moves that pass through a marked cell."""
        rows, columns = self._cells(self.paths(states))
        cells = (rows - 1).clip(0, len(marked) - 1), (columns - 1).clip(0, marked.shape[1] - 1)
        return np.asarray(marked[cells].any(axis=2))

    def route(self, start: Array, goal: Array) -> Floats:
        """(N, 2) the cells' centres along a shortest way between two points; empty if there is none."""
        cells, onward = (
            [self._number(start)],
            cost_to_go(self._free.size, *self._edges, np.array([self._number(goal)]))[1],
        )
        while onward[cells[-1]] >= 0:
            cells.append(onward[cells[-1]])
        y, x = np.unravel_index(cells, self._free.shape)
        return (
            self.floor.states_of(np.column_stack([x, y]) - 1)
            if cells[-1] == self._number(goal)
            else np.empty((0, 2))
        )

    def _number(self, point: Array) -> int:
        return int(np.ravel_multi_index(self._cells(point[None]), self._free.shape)[0])

    def _bounds_to(self, goal: Array) -> Floats:
        """(H + 2, W + 2) lower bounds in metres; 0 where the map shows no way."""
        if (bounds := self._distances.pop(goal.tobytes(), None)) is None:
            cells = cost_to_go(self._free.size, *self._edges, np.array([self._number(goal)]))[0].reshape(
                self._free.shape
            )
            bounds = np.where(cells < np.inf, cells / _OCTILE_EXCESS - np.sqrt(2), 0) * self.floor.cell_size
        while len(self._distances) * bounds.nbytes > _KEPT_BYTES:
            del self._distances[next(iter(self._distances))]
        self._distances[goal.tobytes()] = bounds
        return bounds

    @cached_property
    def _edges(self) -> tuple[Array, Array, Floats]:
        tails, actions = np.nonzero(
            np.pad(self.floor.moves, 1).reshape(-1, 1) >> np.arange(ACTIONS, dtype=np.uint8) & 1
        )
        return tails, tails + (STEP_X + self._free.shape[1] * STEP_Y)[actions], STEP_LENGTH[actions]

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "_edges"}
        return kept | {"_distances": {}}
