"""The lattice of gripper poses, and the arm's inverse kinematics on it in closed form.

The axes are the gripper's x, y and z, its roll, pitch and yaw from pointing straight down, and the roll of
the upper arm. That joint is the redundant one: with its angle given, a pose leaves one solution that has the
elbow up. Kernels count poses in half cells, since a move is also checked half way.
"""

import math

import numpy as np

from raycmax.common.arrays import Floats, Ints, compiled
from raycmax.worlds.lift.geometry import (
    FOREARM,
    HAND,
    LOAD_ACROSS,
    LOAD_ALONG,
    SHOULDER_HEIGHT,
    UPPER_ARM,
    Skeleton,
    Vector,
    along,
    turned,
)
from raycmax.worlds.lift.lattice import CELLS, JOINTS

POSE_AXES = 6
CELL_SIZES = np.array([0.07, 0.07, 0.07, 0.2, 0.2, 0.2, 0.25])
FIRST_CENTRES = np.array([0.3, -0.315, 0.35, -1.0, -1.0, -1.0, -1.25])
"""In metres and radians. All four angles are 0 in cell 5."""

_CENTRES = FIRST_CENTRES[:, None] + CELL_SIZES[:, None] / 2 * np.arange(2 * CELLS - 1)
SINES, COSINES = np.sin(_CENTRES), np.cos(_CENTRES)
# The elbow and the wrist bend by 0.3 to 2.6 rad. Any straighter, one cell would whirl a joint round.
_STRAIGHTEST, _SHARPEST = math.cos(0.3), math.cos(2.6)

Frame = tuple[Vector, Vector, Vector]


def nearest_cell(load: Floats, frame: Floats, upper_roll: float) -> Ints:
    """(7,) on the lattice, from the load's position (3,) and the hand's axes as columns (3, 3)."""
    x, y, z = frame.T
    angles = math.atan2(y[2], -z[2]), math.asin(min(max(x[2], -1), 1)), math.atan2(-x[1], -x[0])
    pose = np.array([*(load - LOAD_ACROSS * x), *angles, upper_roll])
    return np.asarray(np.rint((pose - FIRST_CENTRES) / CELL_SIZES).clip(0, CELLS - 1), dtype=np.int64)


@compiled
def _dot(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@compiled
def gripper_at(pose: Ints) -> tuple[Vector, Frame]:
    """(7,) half cells on the lattice -> the point between the fingers, and the hand's axes."""
    x, y, z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    x, y = turned(x, y, SINES[5, pose[5]], COSINES[5, pose[5]])
    z, x = turned(z, x, SINES[4, pose[4]], COSINES[4, pose[4]])
    y, z = turned(y, z, SINES[3, pose[3]], COSINES[3, pose[3]])
    z, x = turned(z, x, 0.0, -1.0)
    return (_CENTRES[0, pose[0]], _CENTRES[1, pose[1]], _CENTRES[2, pose[2]]), (x, y, z)


@compiled
def _solve(pose: Ints) -> tuple[Skeleton, tuple[tuple[float, float], ...], Frame, Frame]:
    """The skeleton, the sine and cosine of the yaw, shoulder and elbow, and the forearm's and hand's axes.

    Out of reach, they hold NaN.
    """
    grip, hand = gripper_at(pose)
    wrist = along(grip, hand[2], -LOAD_ALONG)
    level, height = wrist[0] ** 2 + wrist[1] ** 2, wrist[2] - SHOULDER_HEIGHT
    elbow_cosine = (level + height**2 - UPPER_ARM**2 - FOREARM**2) / (2 * UPPER_ARM * FOREARM)
    elbow_sine = np.sqrt(1 - elbow_cosine**2)
    # Where the wrist is from the shoulder, in the frame of the upper arm before its roll.
    roll_sine, roll_cosine = SINES[6, pose[6]], COSINES[6, pose[6]]
    ahead, aside = FOREARM * elbow_sine * roll_cosine, FOREARM * elbow_sine * roll_sine
    onward = UPPER_ARM + FOREARM * elbow_cosine
    out, plane = np.sqrt(level - aside**2), ahead**2 + onward**2
    yaw = (wrist[1] * out - wrist[0] * aside) / level, (wrist[0] * out + wrist[1] * aside) / level
    shoulder = (out * onward - height * ahead) / plane, (height * onward + out * ahead) / plane

    x, y, z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    x, y = turned(x, y, yaw[0], yaw[1])
    z, x = turned(z, x, shoulder[0], shoulder[1])
    elbow = along((0.0, 0.0, SHOULDER_HEIGHT), z, UPPER_ARM)
    x, y = turned(x, y, roll_sine, roll_cosine)
    z, x = turned(z, x, elbow_sine, elbow_cosine)
    skeleton = elbow, wrist, along(wrist, hand[2], HAND), along(grip, hand[0], LOAD_ACROSS)
    return skeleton, (yaw, shoulder, (elbow_sine, elbow_cosine)), (x, y, z), hand


@compiled
def reach(pose: Ints) -> tuple[bool, Skeleton]:
    """(7,) half cells on the lattice -> whether the joints can take that pose, and where the arm then is."""
    skeleton, turns, forearm, hand = _solve(pose)
    elbow, wrist = turns[2][1], _dot(forearm[2], hand[2])
    return _SHARPEST <= elbow <= _STRAIGHTEST and _SHARPEST <= wrist <= _STRAIGHTEST, skeleton


@compiled
def joint_angles(cell: Ints) -> Floats:
    """(7,) a cell within reach -> (7,) angles."""
    _, (yaw, shoulder, elbow), (x, y, z), hand = _solve(2 * cell)
    angles = np.empty(JOINTS)
    angles[0], angles[1] = math.atan2(yaw[0], yaw[1]), math.atan2(shoulder[0], shoulder[1])
    angles[2], angles[3] = _CENTRES[6, 2 * cell[6]], math.atan2(elbow[0], elbow[1])
    angles[4] = math.atan2(_dot(y, hand[2]), _dot(x, hand[2]))
    angles[5] = math.acos(_dot(z, hand[2]))
    angles[6] = math.atan2(_dot(z, hand[1]), -_dot(z, hand[0]))
    return angles
