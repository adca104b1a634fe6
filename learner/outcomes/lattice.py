"""Whether a robot's states repeat exactly."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.model.calibration import nearby_states, snapped
from raycmax.planner.model.checked_model import CheckedModel

_ROUNDING = 0.02
"""In spacings."""
_SLIGHT = 0.25
"""In spacings, how far off a stray pose may be and still stand for a state."""
_MOST_STRAYS = 0.2
"""Of all poses."""
_STEADY = 4
"""The latest steps, which must have none."""
_NUDGE = 0.01
"""In steps."""


@dataclass(frozen=True)
class Lattice:
    """The one that the model's moves span, through the first state."""

    origin: Floats
    spacing: Floats | None
    """(D,); None where the model keeps to its own states: it has integers, or a `snap` that rounds."""

    @classmethod
    def of(cls, model: CheckedModel, origin: Floats) -> Self | None:
        """None if the states that the model reaches from `origin` lie on none."""
        space = model.space
        nudged = (origin + _NUDGE * space.scales)[None]
        if space.integer or (np.abs(snapped(model.raw, nudged) - origin) < _NUDGE / 2 * space.scales).all():
            return cls(origin, None)
        nearby = nearby_states(model, origin)
        offsets = np.abs(space.difference(nearby, origin))
        shortest = np.where(offsets > _NUDGE * space.scales, offsets, np.inf).min(axis=0, initial=np.inf)
        lattice = cls(origin, np.minimum(shortest, space.scales))
        return lattice if lattice.holds(model, nearby) else None

    def holds(self, model: CheckedModel, states: Floats) -> bool:
        return self.spacing is None or not self.strays(model, states).any()

    def offsets(self, model: CheckedModel, states: Floats) -> Floats:
        """(..., D) from the nearest of its states."""
        assert self.spacing is not None
        gaps = model.space.difference(states, self.origin)
        return np.asarray(gaps - self.spacing * np.round(gaps / self.spacing))

    def strays(self, model: CheckedModel, states: Floats) -> Bools:
        """(..., D) -> (...). However small noise is, beyond the tolerance it keeps states from repeating."""
        assert self.spacing is not None
        most = np.minimum(
            _ROUNDING * self.spacing, 2 * np.maximum(model.space.tolerance, model.space.resolution)
        )
        return np.asarray((np.abs(self.offsets(model, states)) >= most).any(axis=-1))

    def regained(self, model: CheckedModel, poses: Floats) -> Self | None:
        """The one through the latest of a log's poses (N, 2, D), if only a few are off it, and slightly."""
        lattice = replace(self, origin=poses[-1, 1].copy())
        if self.spacing is None or len(poses) < _STEADY or not lattice.holds(model, poses[-_STEADY:]):
            return None
        slight = (np.abs(lattice.offsets(model, poses)) < _SLIGHT * self.spacing).all()
        return lattice if slight and lattice.strays(model, poses).mean() <= _MOST_STRAYS else None
