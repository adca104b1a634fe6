"""The kinematic model on the lattice of gripper poses. It knows nothing about weight.

Action 2k moves axis k up by one cell and action 2k + 1 down. A goal leaves the last axis free.
"""

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled
from raycmax.worlds.lift.geometry import LOAD_ACROSS, Box, Skeleton, along, is_clear, write_corner_offsets
from raycmax.worlds.lift.gripper_kinematics import (
    CELL_SIZES,
    COSINES,
    FIRST_CENTRES,
    POSE_AXES,
    SINES,
    gripper_at,
    reach,
)
from raycmax.worlds.lift.lattice import CELLS, JOINTS, LatticeArm, as_cells, is_on_lattice

FEATURES = 29


class GripperModel(LatticeArm):
    """States are the gripper's pose and one redundant joint, and goals are poses."""

    axes = "x", "y", "z", "roll", "pitch", "yaw", "upper roll"
    goal_axes = POSE_AXES

    def features(self, states: Array, goals: Array) -> Array:
        """(B, 7), (B, 6) -> (B, 29) float32.

        The offsets to the goal (6), the gripper's position (3), the sines and cosines of the four angles (8),
        and the offsets to the wall's upper corners (12).
        """
        return _features(*self._as_pairs(states, goals), self.wall)

    def workspace(self, states: Array) -> Floats:
        """(B, 7) -> (B, 3) positions of the load in metres."""
        return _load_positions(as_cells(states).clip(0, CELLS - 1))

    def is_valid(self, states: Array) -> Bools:
        """`is_free`, under the name that agents ask for: many cells are out of reach."""
        return self.is_free(states)

    def can_pass(self, cell: Ints, other: Ints) -> bool:
        """Whether the arm is free at `other` (7,), and half way there from `cell` (7,)."""
        return bool(self._are_free(as_cells(np.array([cell + other, 2 * other]))).all())

    def _skeleton(self, pose: Ints) -> Skeleton:
        return reach(pose.clip(0, 2 * CELLS - 2))[1]

    def _are_free(self, poses: Ints) -> Bools:
        return _are_free(poses, self.wall)


@compiled
def _are_free(poses: Ints, wall: Box) -> Bools:
    free = np.zeros(len(poses), np.bool_)
    for row in range(len(poses)):
        if is_on_lattice(poses[row]):
            within_reach, skeleton = reach(poses[row])
            free[row] = within_reach and is_clear(skeleton, wall)
    return free


@compiled
def _load_positions(cells: Ints) -> Floats:
    poses, positions = 2 * cells, np.empty((len(cells), 3))
    for row in range(len(cells)):
        grip, hand = gripper_at(poses[row])
        positions[row, 0], positions[row, 1], positions[row, 2] = along(grip, hand[0], LOAD_ACROSS)
    return positions


@compiled
def _features(cells: Ints, goals: Ints, wall: Box) -> Array:
    features = np.empty((len(cells), FEATURES), np.float32)
    for row in range(len(cells)):
        for axis in range(POSE_AXES):
            features[row, axis] = CELL_SIZES[axis] * (goals[row, axis] - cells[row, axis])
        for axis in range(3):
            features[row, 6 + axis] = FIRST_CENTRES[axis] + CELL_SIZES[axis] * cells[row, axis]
        for axis in range(3, JOINTS):
            half_cell = 2 * min(max(cells[row, axis], 0), CELLS - 1)
            features[row, 6 + axis] = SINES[axis, half_cell]
            features[row, 10 + axis] = COSINES[axis, half_cell]
        write_corner_offsets(wall, features[row, 6:9], features[row, 17:])
    return features
