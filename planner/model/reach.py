"""A model's `snap` for measured poses, which must not be moved beyond its reach."""

from numbers import Real
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import ModelError, OutOfReach
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.members import Members
from raycmax.planner.model.space import Space

_REACH = 10.0
"""In steps, for a model that has no `snap_reach`."""
_PART_WAY = 0.618
"""No whole number of turns of an axis that wraps."""


def steps_between(space: Space, first: Floats, second: Floats) -> float:
    """Along the axis on which they differ most."""
    step = np.maximum(space.scales, np.maximum(space.resolution, space.tolerance))
    return float((np.abs(space.difference(first, second)) / step).max())


def placed(model: Any, space: Space, pose: Floats) -> Floats:
    """The valid state (D,) that a measured pose stands for. Raises `OutOfReach` if none is near."""
    state: Floats = snapped(model, pose[None], guessing=False)[0].astype(np.float64)
    members = Members.of(model)
    reach = _REACH if members.snap_reach is None else members.snap_reach
    if not (isinstance(reach, Real) and reach >= 0):
        raise ModelError(f"model.snap_reach must be a number, 0 or more, not {reach!r}")
    if not members.snap or (steps := steps_between(space, pose, state)) <= reach:
        return state
    # A snap that only wraps an angle takes the points in between elsewhere.
    between = (state + _PART_WAY * (pose - state)).astype(pose.dtype)
    if steps_between(space, snapped(model, between[None])[0], state) > steps / 10:
        return state
    raise OutOfReach(
        f"the pose {pose.tolist()} is {steps:.3g} steps from {state.tolist()}, where model.snap puts it; "
        f"the limit is {reach:g}, unless the model sets another snap_reach",
        state[None],
    )
