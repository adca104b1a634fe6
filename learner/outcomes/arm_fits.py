"""The regressions for an arm: of its joints' misses, and of its tip's measured positions."""

from dataclasses import replace

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.experience.step import links
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.outcomes.arm import ARM, causes_of_misses, causes_of_offsets, step_before, were_stopped

EXACT = 1e-6
"""Smaller errors are left alone."""
_FADING = 0.99
"""What each step counts beside the next. A load may change."""
_EXTRAPOLATION = 1.5
"""No miss is expected beyond so many times the largest."""


def _regressed(causes: Floats, errors: Floats, weights: Array) -> Floats:
    """(G, N, F), (G, N), (N,) -> (G, F) the likeliest weights, each expected to be about 1, for G fits.

    The noise is estimated from what they leave.
    """
    causes, errors = causes * np.sqrt(weights)[:, None], errors * np.sqrt(weights)
    sizes, bases = np.linalg.eigh(causes.mT @ causes)
    along = (bases.mT @ (causes.mT @ errors[..., None]))[..., 0]
    guess = noise = 0.01 * (errors**2).sum(axis=1, keepdims=True) / weights.sum() + EXACT**2
    for _ in range(3):
        found = (bases @ (along / (sizes.clip(0) + noise))[..., None])[..., 0]
        left = ((errors - (causes @ found[..., None])[..., 0]) ** 2).sum(axis=1, keepdims=True)
        spare = weights.sum() - (sizes / (sizes.clip(0) + noise)).sum(axis=1, keepdims=True)
        noise = (left + guess) / (spare.clip(0) + 1)
    return np.asarray(found)


def fitted_misses(arm: Arm, rows: Array) -> tuple[Floats | None, Floats]:
    """`ArmOutcomes.misses` and `largest`."""
    usable, misses = ~were_stopped(rows), arm.difference(rows["next_state"], rows["state"]) - rows["control"]
    if (largest := np.abs(misses[usable]).max(axis=0, initial=0)).max() <= EXACT:
        return None, largest
    before, weights = (
        step_before(arm, rows[links(rows)], links(rows) >= 0),
        _FADING ** np.arange(len(rows))[::-1],
    )
    causes = causes_of_misses(arm, rows["state"], rows["control"], before)[usable].swapaxes(0, 1)
    return _regressed(causes, misses[usable].T, weights[usable]), _EXTRAPOLATION * largest


def tip_errors(arm: Arm, rows: Array) -> tuple[Floats, Floats]:
    """(N, L, 3, 4) the links' poses in the logged states, and (N, 3) how far the tip was measured from
    them."""
    states = np.vstack([rows["state"][:1], rows["next_state"][~rows["fell"]]])
    return (frames := arm.frames(states)), states[:, len(arm) :] - arm.tips(frames)[..., 3]


def fitted_offsets(arm: Arm, rows: Array) -> Floats:
    """`ArmOutcomes.offsets`."""
    frames, errors = tip_errors(arm, rows)
    causes, weights = causes_of_offsets(arm, frames), _FADING ** np.arange(len(errors))[::-1]
    return np.asarray(
        _regressed(causes.reshape(1, errors.size, -1), errors.reshape(1, -1), weights.repeat(3))[0]
    )


def recalibrated(arm: Arm, offsets: Floats) -> Arm:
    """With its links and its tip moved as these weights of `causes_of_offsets` say."""
    from scipy.spatial.transform import Rotation

    chain, tip = arm.solid.links.copy(), arm.tip.copy()
    tip[:, 3] += tip[:, :3] @ (ARM.offset * offsets[:3])
    shifts, turns = ARM.play * offsets[3 : 3 + 6 * (len(chain) - 1)].reshape(2, -1, 3)
    poses = chain["pose"][1:]
    poses[..., 3] += shifts
    poses[..., :3] = Rotation.from_rotvec(turns).as_matrix() @ poses[..., :3]
    return replace(arm, solid=arm.solid._replace(links=chain), tip=tip)
