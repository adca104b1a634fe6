"""The arm's kinematic model: it knows the lattice and the obstacles, and nothing about weight.

A state is one lattice cell per joint. Action 2j turns joint j up by one cell and action 2j + 1 down.
"""

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.common.errors import ModelError
from raycmax.planner.model.scenery import Scenery

JOINTS = 7
ACTIONS = 2 * JOINTS
CELLS = 10
CELL_ANGLE = 0.25
FIRST_ANGLES = np.array([-1.125, -0.375, -1.125, 0.0, -1.125, -1.125, -1.125])
FEATURES = 39

# The geometry of lift.xml, in metres.
_SHOULDER_HEIGHT = 0.7
_UPPER_ARM = 0.42
_FOREARM = 0.4
_HAND = 0.13
_LINK_RADIUS = 0.04
_LOAD_ALONG = 0.18
_LOAD_ACROSS = 0.03
_LOAD_RADIUS = 0.07
_PEDESTAL = ((-0.05, -0.05, 0.0), (0.05, 0.05, 0.5))

# Poses are counted in half cells, since a move is also checked half way: otherwise the load could
# cut through an edge of the wall between two free cells.
_HALF_CELL_ANGLES = FIRST_ANGLES[:, None] + CELL_ANGLE / 2 * np.arange(2 * CELLS - 1)
_SINES = np.sin(_HALF_CELL_ANGLES)
_COSINES = np.cos(_HALF_CELL_ANGLES)

Vector = tuple[float, float, float]
Box = tuple[Vector, Vector]


def angles_of(cells: Array) -> Floats:
    """(..., 7) cells -> the joint angles at their centres."""
    return np.asarray(FIRST_ANGLES + CELL_ANGLE * cells, dtype=np.float64)


def cells_of(angles: Array) -> Ints:
    """(..., 7) joint angles -> the nearest cells, which may lie off the lattice."""
    return np.asarray(np.rint((angles - FIRST_ANGLES) / CELL_ANGLE), dtype=np.int64)


class LiftModel:
    """A 7-joint arm that holds a load beside a wall of the given height in metres."""

    def __init__(self, wall_height: float) -> None:
        self.wall_height = float(wall_height)
        self.wall: Box = ((0.35, -0.05, 0.0), (1.2, 0.05, self.wall_height))

    def successors(self, states: Array) -> tuple[Ints, Floats]:
        """(B, 7) -> next states (B, 14, 7) and costs (B, 14): 1, or `inf` for a move that is not made."""
        return _successors(_as_cells(states), self.wall)

    def heuristic(self, states: Array, goals: Array) -> Floats:
        """(B, 7), (B, 7) -> (B,) Manhattan distances."""
        return _manhattan(*_as_pairs(states, goals))

    def is_goal(self, states: Array, goals: Array) -> Bools:
        """(B, 7), (B, 7) -> (B,): every joint is in the goal's cell."""
        return np.asarray(self.heuristic(states, goals) == 0)

    def achieved_goal(self, states: Array) -> Array:
        """(B, 7) -> (B, 7): a goal is a state."""
        return states

    def features(self, states: Array, goals: Array) -> Array:
        """(B, 7), (B, 7) -> (B, 39) float32.

        The joints' offsets to the goal (7), their sines and cosines (14), the load's position (3), and
        its offsets to where the goal has it (3) and to the wall's upper corners (12).
        """
        return _features(*_as_pairs(states, goals), self.wall)

    def workspace(self, states: Array) -> Floats:
        """(B, 7) -> (B, 3) positions of the load in metres."""
        return _load_positions(_as_cells(states))

    def scenery(self) -> Scenery:
        """The wall and the arm's pedestal."""
        return Scenery(axes=("load x (m)", "load y (m)", "load z (m)"), boxes=(self.wall, _PEDESTAL))

    def is_free(self, states: Array) -> Bools:
        """(B, 7) -> (B,): the cell is on the lattice and the arm touches nothing there."""
        return _are_free(_as_cells(states), self.wall)


def _as_cells(states: Array) -> Ints:
    """The kernels check no bounds, and are compiled for one layout."""
    cells = np.ascontiguousarray(states, dtype=np.int64)
    if cells.ndim != 2 or cells.shape[1] != JOINTS:
        raise ModelError(f"lift takes states and goals of shape (B, {JOINTS}), not {cells.shape}")
    return cells


def _as_pairs(states: Array, goals: Array) -> tuple[Ints, Ints]:
    if len(states) != len(goals):
        raise ModelError(f"lift takes one goal per state, not {len(goals)} for {len(states)}")
    return _as_cells(states), _as_cells(goals)


@compiled
def _along(point: Vector, direction: Vector, length: float) -> Vector:
    return (
        point[0] + length * direction[0],
        point[1] + length * direction[1],
        point[2] + length * direction[2],
    )


@compiled
def _turn(first: Vector, second: Vector, joint: int, pose: Ints) -> tuple[Vector, Vector]:
    """Rotate two axes of a frame about the third, by the joint's angle."""
    half_cell = min(max(pose[joint], 0), 2 * CELLS - 2)
    sine, cosine = _SINES[joint, half_cell], _COSINES[joint, half_cell]
    origin = (0.0, 0.0, 0.0)
    return (
        _along(_along(origin, first, cosine), second, sine),
        _along(_along(origin, second, cosine), first, -sine),
    )


@compiled
def _skeleton(pose: Ints) -> tuple[Vector, Vector, Vector, Vector]:
    """(7,) half cells -> the positions of the elbow, the wrist, the hand's tip and the load."""
    x, y, z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    x, y = _turn(x, y, 0, pose)
    z, x = _turn(z, x, 1, pose)
    elbow = _along((0.0, 0.0, _SHOULDER_HEIGHT), z, _UPPER_ARM)
    x, y = _turn(x, y, 2, pose)
    z, x = _turn(z, x, 3, pose)
    wrist = _along(elbow, z, _FOREARM)
    x, y = _turn(x, y, 4, pose)
    z, x = _turn(z, x, 5, pose)
    x, y = _turn(x, y, 6, pose)
    return elbow, wrist, _along(wrist, z, _HAND), _along(_along(wrist, z, _LOAD_ALONG), x, _LOAD_ACROSS)


@compiled
def _capsule_hits(start: Vector, end: Vector, radius: float, box: Box) -> bool:
    low, high = box
    for axis in range(3):
        if min(start[axis], end[axis]) - radius >= high[axis]:
            return False
        if max(start[axis], end[axis]) + radius <= low[axis]:
            return False
    # The distance to a box is convex along a segment, so bisect on the sign of its slope.
    near, far = 0.0, 1.0
    for _ in range(12):
        share = (near + far) / 2
        squared = slope = 0.0
        for axis in range(3):
            span = end[axis] - start[axis]
            point = start[axis] + share * span
            outside = point - min(max(point, low[axis]), high[axis])
            squared += outside * outside
            slope += outside * span
        if squared < radius * radius:
            return True
        if slope > 0:
            far = share
        else:
            near = share
    return False


@compiled
def _pose_is_free(pose: Ints, wall: Box) -> bool:
    for joint in range(JOINTS):
        if not 0 <= pose[joint] <= 2 * CELLS - 2:
            return False
    elbow, wrist, tip, load = _skeleton(pose)
    if load[2] < _LOAD_RADIUS or min(wrist[2], tip[2]) < _LINK_RADIUS:
        return False
    for box in (wall, _PEDESTAL):
        if (
            _capsule_hits(load, load, _LOAD_RADIUS, box)
            or _capsule_hits(elbow, wrist, _LINK_RADIUS, box)
            or _capsule_hits(wrist, tip, _LINK_RADIUS, box)
            or _capsule_hits((0.0, 0.0, _SHOULDER_HEIGHT), elbow, _LINK_RADIUS, box)
        ):
            return False
    return True


@compiled
def _are_free(cells: Ints, wall: Box) -> Bools:
    poses = 2 * cells
    free = np.empty(len(cells), np.bool_)
    for row in range(len(cells)):
        free[row] = _pose_is_free(poses[row], wall)
    return free


@compiled
def _successors(cells: Ints, wall: Box) -> tuple[Ints, Floats]:
    reached = np.empty((len(cells), ACTIONS, JOINTS), np.int64)
    costs = np.full((len(cells), ACTIONS), np.inf)
    pose = np.empty(JOINTS, np.int64)
    for row in range(len(cells)):
        for action in range(ACTIONS):
            for joint in range(JOINTS):
                reached[row, action, joint] = cells[row, joint]
                pose[joint] = 2 * cells[row, joint]
            joint, sign = action // 2, 1 - 2 * (action % 2)
            pose[joint] += sign
            if _pose_is_free(pose, wall):
                pose[joint] += sign
                if _pose_is_free(pose, wall):
                    reached[row, action, joint] += sign
                    costs[row, action] = 1.0
    return reached, costs


@compiled
def _manhattan(cells: Ints, goals: Ints) -> Floats:
    distances = np.zeros(len(cells))
    for row in range(len(cells)):
        for joint in range(JOINTS):
            distances[row] += abs(goals[row, joint] - cells[row, joint])
    return distances


@compiled
def _load_positions(cells: Ints) -> Floats:
    poses = 2 * cells
    positions = np.empty((len(cells), 3))
    for row in range(len(cells)):
        load = _skeleton(poses[row])[3]
        for axis in range(3):
            positions[row, axis] = load[axis]
    return positions


@compiled
def _features(cells: Ints, goals: Ints, wall: Box) -> Array:
    loads, targets = _load_positions(cells), _load_positions(goals)
    features = np.empty((len(cells), FEATURES), np.float32)
    for row in range(len(cells)):
        for joint in range(JOINTS):
            half_cell = 2 * min(max(cells[row, joint], 0), CELLS - 1)
            features[row, joint] = CELL_ANGLE * (goals[row, joint] - cells[row, joint])
            features[row, 7 + joint] = _SINES[joint, half_cell]
            features[row, 14 + joint] = _COSINES[joint, half_cell]
        for axis in range(3):
            features[row, 21 + axis] = loads[row, axis]
            features[row, 24 + axis] = targets[row, axis] - loads[row, axis]
        for corner in range(4):
            features[row, 27 + 3 * corner] = wall[corner // 2][0] - loads[row, 0]
            features[row, 28 + 3 * corner] = wall[corner % 2][1] - loads[row, 1]
            features[row, 29 + 3 * corner] = wall[1][2] - loads[row, 2]
    return features
