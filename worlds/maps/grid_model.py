"""A map as a model: eight neighbours, no corner cutting, costs by distance."""

import hashlib
import math
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled, inlined
from raycmax.common.errors import InputError, OutOfReach
from raycmax.common.text import StrPath
from raycmax.planner.model.compiled_form import AT_GOAL, CompiledModel
from raycmax.planner.model.raster import Raster
from raycmax.planner.model.scenery import Scenery
from raycmax.worlds.maps.grid_map import GROUND, GridMap, read_only
from raycmax.worlds.maps.grid_moves import ACTIONS, STEP_LENGTH, STEP_X, STEP_Y, allowed_moves, edges_by_mask
from raycmax.worlds.maps.placement import Placement, cell_centre, cell_of, fractional_cells
from raycmax.worlds.maps.snapping import free_cells_near
from raycmax.worlds.options import MapOptions, Unknown

FEATURES = 9 + ACTIONS


class GridModel:
    """States are integer (x, y) cells, or on a ROS map float (x, y) metres in the map's frame.

    A state stands for the cell that it lies in. Action a moves a × 45 degrees from the map's x axis
    towards its y axis. The map cannot be edited: for another one, build another model.
    """

    snap_reach = math.inf
    """`snap` keeps to a reach of its own."""

    def __init__(self, free: Array | GridMap) -> None:
        """`free` is (H, W) bool, indexed `[y, x]`, or a map that was read."""
        self.map = free if isinstance(free, GridMap) else _map_of(free)
        self.moves = read_only(allowed_moves(self.map.terrain))
        """(H, W) uint8 whose bit a is set where action a is allowed."""
        frame = self.map.frame
        self.metric = frame is not None
        """Whether states are in metres."""
        self.cell_size = self.map.cell_size
        self.scales = self.cell_size
        self.tolerance = self.cell_size / 2 if frame else 0.0
        self.placement: Placement = (
            (frame.x, frame.y, math.cos(frame.yaw), math.sin(frame.yaw), frame.cell_size)
            if frame
            else (-0.5, -0.5, 1.0, 0.0, 1.0)  # puts the centres on whole numbers
        )
        self._dtype = np.float64 if frame else np.int64

    @classmethod
    def from_file(
        cls,
        path: StrPath,
        robot_radius: float = 0,
        cell_size: float | None = None,
        unknown: Unknown = "blocked",
    ) -> Self:
        """Read a MovingAI .map or a ROS .yaml file; `MapOptions` describes the options."""
        from raycmax.worlds.maps.reading import (
            read_map,  # workers that unpickle a model need no image library
        )

        options = {"robot_radius": robot_radius, "cell_size": cell_size, "unknown": unknown}
        return cls(read_map(path, MapOptions.parse(options)))

    @property
    def free(self) -> Bools:
        """(H, W) read-only, by `[y, x]`. Row 0 is the top of a MovingAI map and the bottom of a ROS map."""
        return self.map.free

    @property
    def fingerprint(self) -> str:
        """Tells a checkpoint that the map was edited, also where the robot has never been."""
        return hashlib.sha256(
            self.moves.tobytes() + repr((self.moves.shape, self.placement)).encode()
        ).hexdigest()

    def successors(self, states: Array) -> tuple[Array, Floats]:
        """(B, 2) -> the centres reached (B, 8, 2) and costs (B, 8); `inf` for a move that is not made."""
        points = _as_points(states)
        reached = np.empty((len(points), ACTIONS, 2), self._dtype)
        return reached, _successors(points, self.moves, self.placement, reached)

    def heuristic(self, states: Array, goals: Array) -> Floats:
        """(B, 2), (B, 2) -> (B,) octile distances between their cells."""
        return _octile_distances(*_as_pairs(states, goals), self.placement)

    def is_goal(self, states: Array, goals: Array) -> Bools:
        """(B, 2), (B, 2) -> (B,): both lie in one cell."""
        return np.asarray(self.heuristic(states, goals) == 0)

    def achieved_goal(self, states: Array) -> Array:
        """(B, 2) -> (B, 2): a goal is a state."""
        return states

    def features(self, states: Array, goals: Array) -> Array:
        """(B, 2), (B, 2) -> (B, 17) float32.

        The cell, the goal's cell, the offset between them and its absolute value (2 each) and the octile
        distance, all as shares of the map's longer side; then 1 for each move that is allowed.
        """
        return _features(*_as_pairs(states, goals), self.moves, self.placement)

    def snap(self, states: Array) -> Array:
        """(B, 2) -> (B, 2) centres of the nearest free cells on the poses' side of the walls.

        Raises an `InputError` for a pose that has none within reach.
        """
        points = _as_points(states)
        if not np.isfinite(points).all():
            raise InputError("a position on a grid must be finite, not NaN or infinite")
        cells, found = free_cells_near(self.map, fractional_cells(points, self.placement))
        if not found.all():
            pose = points[found.argmin()]
            cause = f"{self.fault_at(pose)}, with no free cell within reach on its side of the walls"
            raise OutOfReach(f"the pose {spell(pose)} {cause}", self.states_of(cells))
        return self.states_of(cells)

    def goal_fault(self, goal: Array) -> str | None:
        """Why the robot can never be at a goal (2,), if so."""
        fault = self.fault_at(goal, suggest=True)
        return fault and f"the goal {spell(goal)} {fault}"

    def fault_at(self, point: Array, suggest: bool = False) -> str | None:
        """Why the robot cannot be at a point (2,), as the end of a sentence; None if it can."""
        grid, place = self.map, fractional_cells(_as_points(point[None]), self.placement)
        x, y = map(math.floor, place[0])
        if not grid.holds(x, y):
            height, width = grid.terrain.shape
            corners = self.states_of(np.array([(x, y) for x in (0, width - 1) for y in (0, height - 1)]))
            span = f"{spell(corners.min(axis=0))} to {spell(corners.max(axis=0))}"
            name = grid.name if grid.name.startswith("the ") else f"the map {grid.name}"
            return f"is off {name}, whose {grid.size} cells lie within {span}"
        if grid.terrain[y, x]:
            return None
        fault = f"is on a blocked cell of {grid.name} ({grid.why_blocked(*place[0])})"
        if suggest:
            fault += f"; {spell(self.states_of(free_cells_near(grid, place)[0])[0])} is free"
        return fault

    def scenery(self) -> Scenery:
        moves = tuple(f"({x:+}, {y:+})".replace("+0", "0") for x, y in zip(STEP_X, STEP_Y, strict=True))
        return replace(self.map.scenery(), actions=moves)

    def raster(self) -> Raster:
        grid, yaw = self.map, self.map.frame.yaw if self.map.frame else 0.0
        height, width = self.moves.shape
        grain = (grid.drawn or grid).cell_size
        return Raster((height, width), self.placement[:2], self.cell_size, yaw, grid.robot_radius, grain)

    def crosses(self, states: Array, marked: Bools) -> Bools:
        """(B, 2), (H, W) -> (B, 8) the moves that enter a marked cell, or cut its corner."""
        cells = self.cells_of(states)
        x, y = cells[:, :1] + STEP_X, cells[:, 1:] + STEP_Y
        met = marked[y.clip(0, len(marked) - 1), x.clip(0, marked.shape[1] - 1)]
        met[:, 1::2] |= met[:, ::2] | np.roll(met[:, ::2], -1, axis=1)
        return np.asarray(met)

    def compiled(self) -> CompiledModel:
        """The form that the fully compiled search runs on. A cell's number is y × W + x."""
        return self._compiled

    @cached_property
    def _compiled(self) -> CompiledModel:
        width = self.moves.shape[1]
        return CompiledModel(
            self.moves.ravel().astype(np.int32),
            *edges_by_mask(width, STEP_LENGTH * self.cell_size),
            numbers_of=self._numbers_of,
            aim=lambda goal: np.array([*self.placement, width, *self.cells_of(goal[None])[0]]),
            describe=_describe,
        )

    def _numbers_of(self, states: Floats) -> Ints:
        return _numbers(states, self.moves, self.placement)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        read_only(self.moves)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "free" or (name in ("map", "moves") and name in vars(self)):
            raise AttributeError(
                f"a GridModel's {name} cannot be changed; build another with GridModel(free)"
            )
        super().__setattr__(name, value)

    def cells_of(self, states: Array) -> Ints:
        """(B, 2) states -> (B, 2) the (x, y) cells that they lie in, on the map or off it."""
        return _cells(_as_points(states), self.placement)

    def states_of(self, cells: Array) -> Array:
        """(B, 2) (x, y) cells -> (B, 2) their centres, bit for bit those of `successors`."""
        return _centres(_as_points(cells), self.placement).astype(self._dtype, copy=False)


def spell(point: Any) -> str:
    """A point as the user would type it."""
    return ",".join(f"{round(float(value), 6):.12g}" for value in point)


def _map_of(free: Any) -> GridMap:
    mask = np.asarray(free)
    # An array of numbers could as well be an occupancy grid, in which 0 means free.
    if mask.ndim != 2 or mask.dtype != bool:
        raise InputError(
            f"GridModel takes a 2-D bool array that is True where free, not {mask.dtype} of shape "
            f"{mask.shape}; for a file, use GridModel.from_file"
        )
    if not mask.any():
        raise InputError("the map has no free cell")
    return GridMap(np.ascontiguousarray(mask * np.uint8(GROUND)))


def _as_points(states: Array) -> Floats:
    """The kernels check no bounds, and are compiled for one layout."""
    points = np.array(states, dtype=np.float64, order="C")
    if points.ndim != 2 or points.shape[1] != 2:
        raise InputError(f"a grid takes states and goals of shape (B, 2), not {points.shape}")
    return points


def _as_pairs(states: Array, goals: Array) -> tuple[Floats, Floats]:
    if len(states) != len(goals):
        raise InputError(f"a grid takes one goal per state, not {len(goals)} for {len(states)}")
    return _as_points(states), _as_points(goals)


@inlined
def octile(offset_x: int, offset_y: int) -> float:
    """The cost, in cells, of the best route on an empty map."""
    long, short = max(abs(offset_x), abs(offset_y)), min(abs(offset_x), abs(offset_y))
    return long + (math.sqrt(2) - 1) * short


@inlined
def _moves_at(moves: Array, x: int, y: int) -> Any:
    return moves[y, x] if 0 <= y < moves.shape[0] and 0 <= x < moves.shape[1] else np.uint8(0)


@compiled
def _cells(points: Floats, placement: Placement) -> Ints:
    cells = np.empty(points.shape, np.int64)
    for row in range(len(points)):
        cells[row, 0], cells[row, 1] = cell_of(points, row, placement)
    return cells


@compiled
def _centres(cells: Floats, placement: Placement) -> Floats:
    points = np.empty(cells.shape)
    for row in range(len(cells)):
        points[row, 0], points[row, 1] = cell_centre(cells[row, 0], cells[row, 1], placement)
    return points


@compiled
def _successors(points: Floats, moves: Array, placement: Placement, reached: Array) -> Floats:
    costs = np.empty((len(points), ACTIONS))
    for row in range(len(points)):
        x, y = cell_of(points, row, placement)
        allowed = _moves_at(moves, x, y)
        for action in range(ACTIONS):
            made = allowed >> action & 1
            reached[row, action, 0], reached[row, action, 1] = cell_centre(
                x + made * STEP_X[action], y + made * STEP_Y[action], placement
            )
            costs[row, action] = STEP_LENGTH[action] * placement[4] if made else np.inf
    return costs


@compiled
def _numbers(points: Floats, moves: Array, placement: Placement) -> Ints:
    numbers = np.full(len(points), -1)
    for row in range(len(points)):
        x, y = cell_of(points, row, placement)
        on_map = 0 <= y < moves.shape[0] and 0 <= x < moves.shape[1]
        if on_map and cell_centre(x, y, placement) == (points[row, 0], points[row, 1]):
            numbers[row] = y * moves.shape[1] + x
    return numbers


@inlined
def _describe(number: int, aim: Floats, states: Floats, row: int) -> float:
    """`aim` holds the placement, the map's width and the goal's cell."""
    y = int((number + 0.5) / aim[5])  # quicker than an integer division
    x = number - y * int(aim[5])
    states[row, 0], states[row, 1] = cell_centre(x, y, (aim[0], aim[1], aim[2], aim[3], aim[4]))
    return octile(int(aim[6]) - x, int(aim[7]) - y) * aim[4] or AT_GOAL


@compiled
def _octile_distances(points: Floats, goals: Floats, placement: Placement) -> Floats:
    distances = np.empty(len(points))
    for row in range(len(points)):
        (x, y), (goal_x, goal_y) = cell_of(points, row, placement), cell_of(goals, row, placement)
        distances[row] = octile(goal_x - x, goal_y - y) * placement[4]
    return distances


@compiled
def _features(points: Floats, goals: Floats, moves: Array, placement: Placement) -> Array:
    features = np.empty((len(points), FEATURES), np.float32)
    for row in range(len(points)):
        (x, y), (goal_x, goal_y) = cell_of(points, row, placement), cell_of(goals, row, placement)
        offset_x, offset_y = goal_x - x, goal_y - y
        lengths = (x, y, goal_x, goal_y, offset_x, offset_y, abs(offset_x), abs(offset_y))
        for column, length in enumerate(lengths):
            features[row, column] = length / max(moves.shape)
        features[row, 8] = octile(offset_x, offset_y) / max(moves.shape)
        for action in range(ACTIONS):
            features[row, 9 + action] = _moves_at(moves, x, y) >> action & 1
    return features
