"""What the arm's two lattices share: 7 axes of 10 cells, and a move of one cell along one axis."""

from abc import ABC, abstractmethod

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.common.errors import ModelError
from raycmax.planner.model.scenery import Scenery
from raycmax.worlds.lift.geometry import PEDESTAL, SHOULDER_HEIGHT, Box, Skeleton

JOINTS = 7
ACTIONS = 2 * JOINTS
CELLS = 10
_STAND = (0.0, 0.0, 0.0), (0.0, 0.0, SHOULDER_HEIGHT)


class LatticeArm(ABC):
    """A model of the arm beside a wall of the given height in metres, apart from its kinematics."""

    axes: tuple[str, ...]
    goal_axes = JOINTS
    """A goal gives this many of a state's first axes."""

    def __init__(self, wall_height: float) -> None:
        self.wall_height = float(wall_height)
        self.wall: Box = ((0.35, -0.05, 0.0), (1.2, 0.05, self.wall_height))

    @abstractmethod
    def _are_free(self, poses: Ints) -> Bools:
        """`is_free` for poses (B, 7) in half cells."""

    @abstractmethod
    def _skeleton(self, pose: Ints) -> Skeleton:
        """(7,) half cells."""

    def is_free(self, states: Array) -> Bools:
        """(B, 7) -> (B,): the cell is on the lattice and within reach, and the arm touches nothing there."""
        return self._are_free(2 * as_cells(states))

    def successors(self, states: Array) -> tuple[Ints, Floats]:
        """(B, 7) -> next states (B, 14, 7) and costs (B, 14): 1, or `inf` for a move that is not made."""
        cells = as_cells(states)
        return _moves_of(cells, self._are_free(_poses_passed(cells)))

    def heuristic(self, states: Array, goals: Array) -> Floats:
        """(B, 7), (B, G) -> (B,) Manhattan distances."""
        return _manhattan(*self._as_pairs(states, goals))

    def is_goal(self, states: Array, goals: Array) -> Bools:
        """(B, 7), (B, G) -> (B,): each of the goal's axes is in its cell."""
        return np.asarray(self.heuristic(states, goals) == 0)

    def achieved_goal(self, states: Array) -> Array:
        """(B, 7) -> (B, G)."""
        return np.asarray(states)[..., : self.goal_axes]

    def scenery(self) -> Scenery:
        """The wall and the arm's pedestal."""
        return Scenery(
            axes=("x (m)", "y (m)", "z (m)"),
            states=self.axes,
            actions=tuple(f"{axis} {way}" for axis in self.axes for way in ("+1", "-1")),
            body=lambda states: [(*_STAND, *self._skeleton(2 * cells)) for cells in as_cells(states)],
            boxes=(self.wall, PEDESTAL),
        )

    def _as_pairs(self, states: Array, goals: Array) -> tuple[Ints, Ints]:
        if len(states) != len(goals):
            raise ModelError(f"lift takes one goal per state, not {len(goals)} for {len(states)}")
        return as_cells(states), as_cells(goals, "goals", self.goal_axes)


def as_cells(points: Array, name: str = "states", axes: int = JOINTS) -> Ints:
    """The kernels check no bounds, and are compiled for one layout."""
    cells = np.ascontiguousarray(points, dtype=np.int64)
    if cells.ndim != 2 or cells.shape[1] != axes:
        raise ModelError(f"lift takes {name} of shape (B, {axes}), not {cells.shape}")
    return cells


@compiled
def is_on_lattice(pose: Ints) -> bool:
    """(7,) half cells."""
    inside = True
    for axis in range(JOINTS):
        inside &= 0 <= pose[axis] <= 2 * CELLS - 2
    return inside


@compiled
def _poses_passed(cells: Ints) -> Ints:
    """(B, 7) -> (B × 14 × 2, 7) in half cells: the middle and the end of each move.

    Without the middle, the load could cut through an edge of the wall between two free cells.
    """
    poses = np.empty((len(cells) * ACTIONS * 2, JOINTS), np.int64)
    for row in range(len(cells)):
        for action in range(ACTIONS):
            for halves in (1, 2):
                index = 2 * (row * ACTIONS + action) + halves - 1
                for axis in range(JOINTS):
                    poses[index, axis] = 2 * cells[row, axis]
                poses[index, action // 2] += halves * (1 - 2 * (action % 2))
    return poses


@compiled
def _moves_of(cells: Ints, free: Bools) -> tuple[Ints, Floats]:
    """The successors of `cells` (B, 7), given which of their `_poses_passed` are free."""
    reached = np.empty((len(cells), ACTIONS, JOINTS), np.int64)
    costs = np.full((len(cells), ACTIONS), np.inf)
    for row in range(len(cells)):
        for action in range(ACTIONS):
            for axis in range(JOINTS):
                reached[row, action, axis] = cells[row, axis]
            middle = 2 * (row * ACTIONS + action)
            if free[middle] and free[middle + 1]:
                reached[row, action, action // 2] += 1 - 2 * (action % 2)
                costs[row, action] = 1.0
    return reached, costs


@compiled
def _manhattan(cells: Ints, goals: Ints) -> Floats:
    distances = np.zeros(len(cells))
    for row in range(len(cells)):
        for axis in range(goals.shape[1]):
            distances[row] += abs(goals[row, axis] - cells[row, axis])
    return distances
