"""Inverse kinematics, by damped least squares from many starts at once."""

from collections.abc import Callable

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.model.arm.arm import Arm

Offsets = Callable[[Floats], Floats]
"""The links' poses (B, L, 3, 4) -> (B, 3) how far the real tip is from the model's."""
_ROUNDS, _LONGEST_MOVE, _EXACT = 40, 0.5, 1e-5


def misses(tips: Floats, goals: Floats) -> Floats:
    """(B, 3, 4), (B, 3 or 7) -> (B, 3 or 6) the way to each goal, and for a pose the turn."""
    ways = goals[:, :3] - tips[..., 3]
    if goals.shape[1] == 3:
        return np.asarray(ways)
    from scipy.spatial.transform import Rotation

    turns = Rotation.from_quat(goals[:, 3:]) * Rotation.from_matrix(tips[..., :3]).inv()
    return np.hstack([ways, turns.as_rotvec()])


def reach(arm: Arm, seeds: Floats, goal: Floats, offsets: Offsets) -> Floats:
    """(B, J) -> (B, J) states near them, within the limits, that bring the tip as near to the goal as
    found."""
    states, going = seeds.clip(*arm.limits), np.arange(len(seeds))
    for _ in range(_ROUNDS):
        tips = arm.tips(frames := arm.frames(states[going]))
        slopes = arm.jacobians(frames, tips[..., 3])[:, : min(len(goal), 6)]
        tips[..., 3] += offsets(frames)
        errors = misses(tips, goal[None])
        sizes = np.linalg.norm(errors, axis=1)
        # A joint that is pressed against its limit leaves the work to the others.
        pulls, here = np.einsum("bij,bi->bj", slopes, errors), states[going]
        slopes *= np.where(pulls > 0, here < arm.limits[1], here > arm.limits[0])[:, None]
        damped = slopes @ slopes.mT + (1e-6 + 0.05 * sizes**2)[:, None, None] * np.eye(errors.shape[1])
        moves = (slopes.mT @ np.linalg.solve(damped, errors[..., None]))[..., 0]
        moves /= np.maximum(np.abs(moves).max(axis=1, keepdims=True) / _LONGEST_MOVE, 1)
        states[going] = (here + moves).clip(*arm.limits)
        if not len(going := going[sizes > _EXACT]):
            break
    return np.asarray(states)
