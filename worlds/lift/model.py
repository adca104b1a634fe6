"""The arm's kinematic model: it knows the lattice and the obstacles, and nothing about weight.

A state is one lattice cell per joint. Action 2j turns joint j up by one cell and action 2j + 1 down.
"""

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.worlds.lift.geometry import (
    FOREARM,
    HAND,
    LOAD_ACROSS,
    LOAD_ALONG,
    SHOULDER_HEIGHT,
    UPPER_ARM,
    Box,
    Skeleton,
    Vector,
    along,
    is_clear,
    turned,
    write_corner_offsets,
)
from raycmax.worlds.lift.lattice import CELLS, JOINTS, LatticeArm, as_cells, is_on_lattice

CELL_ANGLE = 0.25
FIRST_ANGLES = np.array([-1.125, -0.375, -1.125, 0.0, -1.125, -1.125, -1.125])
FEATURES = 39

# Poses are counted in half cells, since a move is also checked half way.
_HALF_CELL_ANGLES = FIRST_ANGLES[:, None] + CELL_ANGLE / 2 * np.arange(2 * CELLS - 1)
_SINES = np.sin(_HALF_CELL_ANGLES)
_COSINES = np.cos(_HALF_CELL_ANGLES)


def angles_of(cells: Array) -> Floats:
    """(..., 7) cells -> the joint angles at their centres."""
    return np.asarray(FIRST_ANGLES + CELL_ANGLE * cells, dtype=np.float64)


def cells_of(angles: Array) -> Ints:
    """(..., 7) joint angles -> the nearest cells, which may lie off the lattice."""
    return np.asarray(np.rint((angles - FIRST_ANGLES) / CELL_ANGLE), dtype=np.int64)


class LiftModel(LatticeArm):
    """A 7-joint arm that holds a load beside a wall of the given height in metres."""

    axes = "yaw", "shoulder", "upper roll", "elbow", "fore roll", "wrist", "hand roll"

    def features(self, states: Array, goals: Array) -> Array:
        """(B, 7), (B, 7) -> (B, 39) float32.

        The joints' offsets to the goal (7), their sines and cosines (14), the load's position (3), and
        its offsets to where the goal has it (3) and to the wall's upper corners (12).
        """
        return _features(*self._as_pairs(states, goals), self.wall)

    def workspace(self, states: Array) -> Floats:
        """(B, 7) -> (B, 3) positions of the load in metres."""
        return _load_positions(as_cells(states))

    def _skeleton(self, pose: Ints) -> Skeleton:
        return _skeleton(pose)

    def _are_free(self, poses: Ints) -> Bools:
        return _are_free(poses, self.wall)


@compiled
def _turn(first: Vector, second: Vector, joint: int, pose: Ints) -> tuple[Vector, Vector]:
    """Rotate two axes of a frame about the third, by the joint's angle."""
    half_cell = min(max(pose[joint], 0), 2 * CELLS - 2)
    return turned(first, second, _SINES[joint, half_cell], _COSINES[joint, half_cell])


@compiled
def _skeleton(pose: Ints) -> Skeleton:
    """(7,) half cells -> the positions of the elbow, the wrist, the hand's tip and the load."""
    x, y, z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    x, y = _turn(x, y, 0, pose)
    z, x = _turn(z, x, 1, pose)
    elbow = along((0.0, 0.0, SHOULDER_HEIGHT), z, UPPER_ARM)
    x, y = _turn(x, y, 2, pose)
    z, x = _turn(z, x, 3, pose)
    wrist = along(elbow, z, FOREARM)
    x, y = _turn(x, y, 4, pose)
    z, x = _turn(z, x, 5, pose)
    x, y = _turn(x, y, 6, pose)
    return elbow, wrist, along(wrist, z, HAND), along(along(wrist, z, LOAD_ALONG), x, LOAD_ACROSS)


@compiled
def _are_free(poses: Ints, wall: Box) -> Bools:
    free = np.empty(len(poses), np.bool_)
    for row in range(len(poses)):
        free[row] = is_on_lattice(poses[row]) and is_clear(_skeleton(poses[row]), wall)
    return free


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
        write_corner_offsets(wall, loads[row], features[row, 27:])
    return features
