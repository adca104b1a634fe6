"""A map and motion primitives as a model over (x, y, yaw)."""

import hashlib
import math
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from numbers import Real
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.errors import InputError, OutOfReach
from raycmax.common.text import StrPath, file_error
from raycmax.planner.model.compiled_form import CompiledModel
from raycmax.planner.model.raster import Raster
from raycmax.planner.model.scenery import Scenery, circle, outlines
from raycmax.worlds.maps.grid_map import GridMap
from raycmax.worlds.maps.grid_model import GridModel, spell
from raycmax.worlds.maps.lattice import edges
from raycmax.worlds.maps.lattice.cost_map import CostMap
from raycmax.worlds.maps.lattice.footprint import MAX_RADIUS, Footprint
from raycmax.worlds.maps.lattice.heuristic import Heuristic
from raycmax.worlds.maps.lattice.moves import Moves
from raycmax.worlds.maps.lattice.primitives import PrimitiveSet, default_primitives, turn_between
from raycmax.worlds.maps.lattice.reading import check_resolution, read_cost_map, read_primitives
from raycmax.worlds.maps.lattice.snapping import fitting_near
from raycmax.worlds.maps.lattice.states import aim_at, cells_of, describe, states_of
from raycmax.worlds.maps.placement import fractional_cells
from raycmax.worlds.maps.snapping import free_cells_near
from raycmax.worlds.options import MapOptions, Unknown

MAX_STATES = 2**28
_TURN_METRES, _TURN_CELLS = 0.25, 1.0
_MOST_NOISE = 0.9  # in cells
_BYTES_PER_STATE = 16  # in the compiled form and a search on it
_CELLS_AT_ONCE = 1 << 20
_POINT = Footprint(np.zeros((0, 2)))


class LatticeModel:
    """States are float (x, y, yaw): metres and radians in the map's frame, or cells on a MovingAI map.

    A state stands for its cell and the nearest heading, whose primitives are its actions. A goal is
    (x, y, yaw), or (x, y) for any heading. So there is no `achieved_goal`: the default, a state's first
    axes, serves both. The map cannot be edited: for another one, build another model.
    """

    snap_reach = math.inf
    """`snap` keeps to a reach of its own."""

    def __init__(
        self,
        ground: Array | GridMap | CostMap,
        primitives: PrimitiveSet | StrPath | None = None,
        footprint: Any = None,
        *,
        reverse: bool | None = None,
        turn_cost: float | None = None,
        goal_tolerance: float = 0,
    ) -> None:
        """`ground` is (H, W) bool, True where free, or a map that was read. See `from_files` for the rest."""
        if not isinstance(ground, CostMap):
            ground = CostMap.of(ground if isinstance(ground, GridMap) else GridModel(ground).map)
        self.ground, self.map, self.plane = ground, ground.grid, GridModel(ground.grid)
        """`plane` is the same map without headings."""
        self.metric, self.cell_size, self.placement = (
            self.plane.metric,
            self.map.cell_size,
            self.plane.placement,
        )
        self.task = ground.task
        """The start (3,) and goal (3,) that an SBPL file brings, or None."""
        self.primitives = _primitives_for(ground, primitives, reverse)
        self.footprint = Footprint.parse(footprint)
        self._body = self.footprint and self.footprint.in_cells(self.cell_size)
        turn_cost = (_TURN_METRES if self.metric else _TURN_CELLS) if turn_cost is None else turn_cost
        _check_range("turn_cost", turn_cost, 1e-9, 1e9)
        _check_range("goal_tolerance", goal_tolerance, 0, MAX_RADIUS * self.cell_size)
        self._moves, self._floor = (
            Moves(self.primitives, self._body, ground, turn_cost),
            edges.Floor.of(ground),
        )
        self._heuristic = Heuristic(ground, self._moves, self._body, goal_tolerance / self.cell_size + 1e-6)

        angles, turn = self.primitives.angles, self.map.frame.yaw if self.map.frame else 0.0
        self.yaws = np.array([math.remainder(angle + turn, math.tau) for angle in angles])
        """(N,) each heading's yaw, from -π to π."""
        self._declare_space()
        try:
            np.empty((ground.costs.size, len(angles), _BYTES_PER_STATE), np.uint8)
        except MemoryError:  # the ordinary search keeps only the states that it reaches
            vars(self)["compiled"] = None

    def _declare_space(self) -> None:
        angles, lengths = self.primitives.angles, np.hypot(*self._moves.ends[..., :2].reshape(-1, 2).T)
        gap = (turn_between(angles[:, None], angles) + math.tau * np.eye(len(angles))).min()
        lengths = lengths[lengths > 0] if lengths.any() else np.ones(1)
        step, side = self.cell_size * float(np.median(lengths)), self.cell_size
        self.periods = np.array([0, 0, math.tau])
        self.scales = np.array([step, step, math.tau / len(angles)])
        self.resolution = np.array([side, side, gap]) / 2  # keeps the cells of a turned map apart too
        # As much noise as leaves a blocked move, and the next cell along either axis, distinct.
        noise = side * min(lengths.min() / 2, _MOST_NOISE * np.abs(self.placement[2:4]).max())
        self.tolerance = np.array([noise, noise, gap / 2])

    @classmethod
    def from_files(
        cls,
        map: StrPath,
        primitives: StrPath | None = None,
        footprint: Any = None,
        *,
        robot_radius: float = 0,
        cell_size: float | None = None,
        unknown: Unknown = "blocked",
        reverse: bool | None = None,
        turn_cost: float | None = None,
        goal_tolerance: float = 0,
    ) -> Self:
        """Read a MovingAI .map, ROS .yaml or SBPL .cfg file, and an SBPL .mprim or Nav2 .json file.

        - `primitives`: None for a generated set.
        - `footprint`: Nav2's string, a list of (x, y) corners, or a radius.
        - `robot_radius`, `cell_size`, `unknown`: see `MapOptions`.
        - `reverse`: True adds backward moves to a file's; False takes the default set's away.
        - `turn_cost`: of a radian on the spot; 0.25 m, or 1 cell. An SBPL map has its own.
        - `goal_tolerance`: cells whose centre is this near that of the goal's count as the goal.
        """
        options = MapOptions.parse({"robot_radius": robot_radius, "cell_size": cell_size, "unknown": unknown})
        read = None if primitives is None else read_primitives(primitives)
        ground = read_cost_map(map, options, read)
        return cls(
            ground, read, footprint, reverse=reverse, turn_cost=turn_cost, goal_tolerance=goal_tolerance
        )

    @property
    def free(self) -> Bools:
        """(H, W) read-only, by `[y, x]`: where the robot's centre can be, leaving the footprint aside."""
        return self.map.free

    @cached_property
    def fingerprint(self) -> str:
        """Tells a checkpoint that the map, the primitives or the footprint changed."""
        moves, floor = self._moves, self._floor
        rules = floor.costs.shape, floor[2:], self.placement, self._heuristic.goal_radius
        digest = hashlib.sha256(repr(rules).encode())
        for table in (floor.costs, moves.ends, moves.costs.astype(np.float32), *moves.centres, *moves.sweeps):
            digest.update(table.tobytes())
        return digest.hexdigest()

    def cells_of(self, states: Array) -> Ints:
        """(B, 3) -> (B, 3) the x and y of their cells, on the map or off it, and their nearest headings."""
        return cells_of(_batch(states, "states", 3), self.placement, self.yaws)

    def states_of(self, cells: Array) -> Floats:
        """(B, 3) cells and headings -> (B, 3) their states, bit for bit those of `successors`."""
        whole = _batch(cells, "cells", 3).astype(np.int64)
        whole[:, 2] %= len(self.yaws)
        return states_of(whole, self.placement, self.yaws)

    def successors(self, states: Array) -> tuple[Floats, Floats]:
        """(B, 3) -> the states reached (B, A, 3) and costs (B, A). A move at `inf` stays where it is."""
        cells, moves = self.cells_of(states), self._moves
        dearest = edges.dearest_cells(self._floor, moves.centres, moves.sweeps, moves.ends, cells)
        costs, reached = moves.costs[cells[:, 2]] * self.ground.factors[dearest], moves.ends[cells[:, 2]]
        reached[..., :2] += cells[:, None, :2]
        reached = np.where(costs[..., None] < np.inf, reached, cells[:, None])
        return states_of(reached.reshape(-1, 3), self.placement, self.yaws).reshape(reached.shape), costs

    def heuristic(self, states: Array, goals: Array) -> Floats:
        """(B, 3), (B, 2 or 3) -> (B,) consistent lower bounds; `inf` where walls cut the goal off."""
        cells, aims = self._pairs(states, goals)
        return np.where(self._arrived(cells, aims), 0.0, self._heuristic(cells, aims))

    def is_goal(self, states: Array, goals: Array) -> Bools:
        """(B, 3), (B, 2 or 3) -> (B,): in the goal's cell, with its heading if it has one."""
        return self._arrived(*self._pairs(states, goals))

    def _pairs(self, states: Array, goals: Array) -> tuple[Ints, Ints]:
        if len(states) != len(goals):
            raise InputError(f"a lattice takes one goal per state, not {len(goals)} for {len(states)}")
        return self.cells_of(states), self._goal_cells(goals)

    def _goal_cells(self, goals: Array) -> Ints:
        return cells_of(_batch(goals, "goals", 2, 3), self.placement, self.yaws)

    def _arrived(self, cells: Ints, aims: Ints) -> Bools:
        x, y, turn = (cells - aims).T.astype(np.float64)
        return np.asarray(
            (x * x + y * y <= self._heuristic.goal_radius**2) & ((turn == 0) | (aims[:, 2] < 0))
        )

    def workspace(self, states: Array) -> Array:
        """(B, 3) -> (B, 2)."""
        return np.asarray(states)[..., :2]

    def features(self, states: Array, goals: Array) -> Array:
        """(B, 3), (B, 2 or 3) -> (B, 13) float32.

        The cell, the goal's cell, the goal as the robot sees it (2 each) and its distance, as shares of the
        map's longer side. Then the cosine and sine of the heading, the goal's bearing and the turn to the
        goal's heading, which are both 0 if it has none.
        """
        cells, aims = self._pairs(states, goals)
        here, there = ((some[:, 0] + 1j * some[:, 1]) / max(self.map.terrain.shape) for some in (cells, aims))
        facings = np.append(np.exp(1j * self._moves.angles), 0)
        facing = facings[cells[:, 2]]
        seen = (there - here) / facing
        pairs = np.column_stack(
            [here, there, seen, facing, np.sign(seen), facings[aims[:, 2]] / facing]
        ).view(float)
        return np.column_stack([pairs[:, :6], np.abs(seen), pairs[:, 6:]]).astype(np.float32)

    def is_valid(self, states: Array) -> Bools:
        """(..., 3) -> (...): the robot fits at these very poses, which need not be states."""
        shape, body = np.shape(states), self._body or _POINT
        poses = fractional_cells(_batch(np.reshape(states, (-1, shape[-1])), "states", 3), self.placement)
        return edges.poses_fit(self._floor, body.corners, body.radius, body.outer_radius, poses).reshape(
            shape[:-1]
        )

    def paths(self, states: Array) -> Floats:
        """(B, 3) -> (B, A, T, 3) the poses along each action, allowed or not, from the very pose given.

        The first is that pose, and a short path repeats its last. Yaws do not wrap along a path.
        """
        poses = _batch(states, "states", 3)
        headings = self.cells_of(poses)[:, 2]
        paths, turns = (
            self._moves.paths(headings),
            (poses[:, 2] - self._moves.angles[headings])[:, None, None],
        )
        offsets = (paths[..., 0] + 1j * paths[..., 1]) * (self.cell_size * np.exp(1j * turns))
        x, y = poses[:, 0, None, None] + offsets.real, poses[:, 1, None, None] + offsets.imag
        return np.stack([x, y, paths[..., 2] + turns], axis=-1)

    def nominal_costs(self, states: Array) -> Floats:
        """(B, 3) -> (B, A) each action's cost on open floor; `inf` where the heading has no such action."""
        return np.asarray(self._moves.costs[self.cells_of(states)[:, 2]])

    def _fit(self, cells: Ints) -> Bools:
        return edges.states_fit(self._floor, self._moves.bodies, cells)

    def snap(self, states: Array) -> Floats:
        """(B, 3) -> (B, 3) the nearest states in which the robot fits, on the poses' side of the walls.

        Raises an `InputError` for a pose that has none within reach.
        """
        poses = _batch(states, "states", 3)
        if not np.isfinite(poses).all():
            raise InputError("a pose on a lattice must be finite, not NaN or infinite")
        cells = self.cells_of(poses)
        lost = [
            row for row in np.flatnonzero(~self._fit(cells)) if not self._move_clear(cells[row], poses[row])
        ]
        if lost:
            cause = f"{self.fault_at(poses[lost[0]])}, with no room within reach on its side of the walls"
            raise OutOfReach(f"the pose {spell(poses[lost[0]])} {cause}", self.states_of(cells))
        return self.states_of(cells)

    def _move_clear(self, cell: Ints, pose: Floats) -> bool:
        """Move `cell` (3,), in place, to where the robot fits. Returns whether that is within reach."""
        place = fractional_cells(pose[None], self.placement)
        nearest, found = free_cells_near(self.map, place[:, :2].copy())
        cell[:2] = nearest[0]
        if not found[0] or self._body is None:
            return bool(found[0])
        fitting = fitting_near(
            self.map, self._fit, self._moves.angles, self._body.outer_radius, cell, place[0]
        )
        cell[:] = cell if fitting is None else fitting
        return fitting is not None

    def fault_at(self, pose: Array, suggest: bool = False) -> str | None:
        """Why the robot cannot be in the state of a pose (3,), or at a point (2,) with any heading."""
        pose = _batch(np.asarray(pose)[None], "poses", 2, 3)[0]
        if fault := self.plane.fault_at(pose[:2], suggest and self._body is None):
            return fault
        if self.has_room(pose[None])[0]:
            return None
        cell = self._goal_cells(pose[None])[0]
        fault = f"puts the footprint on a wall of {self.map.name}, or over its edge"
        if suggest and self._move_clear(cell, np.append(pose, 0)[:3]):
            fault += f"; it fits at {spell(self.states_of(cell[None])[0])}"
        return fault

    def goal_fault(self, goal: Array) -> str | None:
        """Why the robot can never be at a goal (2,) or (3,), if so."""
        if self.has_room(np.asarray(goal)[None], as_goals=True)[0]:
            return None
        return f"the goal {spell(goal)} {self.fault_at(goal, suggest=True)}"

    def has_room(self, poses: Array, as_goals: bool = False) -> Bools:
        """(B, 2 or 3) -> (B,): the robot fits in a pose's state, or in one that counts as that goal."""
        radius = self._heuristic.goal_radius if as_goals else 0
        aims, span = self._goal_cells(poses), np.arange(-int(radius), int(radius) + 1)
        offsets = np.stack(np.meshgrid(span, span, 0), axis=-1).reshape(-1, 3)
        offsets, room = offsets[(offsets**2).sum(axis=1) <= radius**2], np.zeros(len(aims), bool)
        for heading in range(len(self.yaws)):
            open_rows = np.flatnonzero(~room & ((aims[:, 2] < 0) | (aims[:, 2] == heading)))
            for rows in np.array_split(open_rows, 1 + len(open_rows) * len(offsets) // _CELLS_AT_ONCE):
                cells = (aims[rows, None] + offsets).reshape(-1, 3)
                cells[:, 2] = heading
                room[rows] = self._fit(cells).reshape(len(rows), len(offsets)).any(axis=1)
        return room

    def scenery(self) -> Scenery:
        """The map, the way up that its file shows it."""
        ground, shape = self.plane.scenery(), self.footprint
        radius = shape.radius if shape else self.map.robot_radius or self.cell_size / 2
        body = partial(outlines, shape.corners if shape and len(shape.corners) else circle(radius))
        return replace(ground, states=(*ground.axes, "yaw (rad)"), actions=(), body=body)

    def raster(self) -> Raster:
        """The cells of `crosses`. A sensed point is grown by `robot_radius`, as the walls were."""
        return self.plane.raster()

    def crosses(self, states: Array, marked: Bools) -> Bools:
        """(B, 3), (H, W) -> (B, A): the centre or the footprint would meet a marked cell.

        One that the robot is on already does not hold back a move that draws away from it and ends clear.
        """
        if marked.shape != self.map.terrain.shape:
            raise InputError(f"marked must have the map's shape {self.map.terrain.shape}, not {marked.shape}")
        marks, moves = np.ascontiguousarray(marked, bool), self._moves
        return edges.meet_marks(marks, moves.entered, moves.costs.shape[1], self.cells_of(states))

    def compiled(self) -> CompiledModel:
        """The form that the fully compiled search runs on. A state's number is (y × W + x) × N + heading."""
        return self._compiled

    @cached_property
    def _compiled(self) -> CompiledModel:
        moves, headings = self._moves, len(self.yaws)
        kinds, found = edges.sort_into_kinds(self._floor, moves.centres, moves.sweeps, moves.ends)
        strides = np.array([headings, headings * kinds.shape[1], 1])
        offsets = (moves.ends @ strides - np.arange(headings)[:, None]).astype(np.int32)[found[:, -1]]
        costs = moves.costs[found[:, -1]] * self.ground.factors[found[:, :-1]]
        offsets[costs == np.inf] = 0

        def numbers_of(states: Floats) -> Ints:
            cells = self.cells_of(states)
            exact = (states_of(cells, self.placement, self.yaws) == states).all(axis=1)
            on_map = ((cells >= 0) & (cells < (kinds.shape[1], kinds.shape[0], headings))).all(axis=1)
            return np.where(exact & on_map, cells @ strides, -1)

        @lru_cache(maxsize=2)
        def aim(*goal: float) -> Floats:
            cell, bound = self._goal_cells(np.array([goal]))[0], self._heuristic
            parts = bound.turning[cell[2]], bound.everywhere(cell)
            return aim_at(cell, bound.goal_radius, self.placement, self.yaws, *parts)

        return CompiledModel(kinds.ravel(), offsets, costs, numbers_of, lambda goal: aim(*goal), describe)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}


def _primitives_for(
    ground: CostMap, given: PrimitiveSet | StrPath | None, reverse: bool | None
) -> PrimitiveSet:
    if given is None:
        primitives = default_primitives(ground.grid.cell_size, reverse is None or reverse)
    else:
        primitives = given if isinstance(given, PrimitiveSet) else read_primitives(given)
        primitives = primitives.with_reversing() if reverse else primitives
    check_resolution(ground, primitives)
    if ground.costs.size * len(primitives.angles) > MAX_STATES:
        size = f"{ground.grid.size} cells with {len(primitives.angles)} headings"
        cause = f"{size} are more than the limit of {MAX_STATES:,} states; use a larger cell_size"
        raise file_error(ground.grid.name, None, cause)
    return primitives


def _check_range(name: str, value: Any, least: float, most: float) -> None:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise InputError(f"setting {name} = {value!r}: it should be a number from {least:g} to {most:g}")


def _batch(values: Array, name: str, *axes: int) -> Floats:
    """The kernels check no bounds, and are compiled for one layout."""
    batch = np.array(values, dtype=np.float64, order="C")
    if batch.ndim != 2 or batch.shape[1] not in axes:
        shapes = " or ".join(f"(B, {count})" for count in axes)
        raise InputError(f"a lattice takes {name} of shape {shapes}, as x, y and yaw, not {batch.shape}")
    return batch
