"""Whether a robot's states repeat exactly."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.model.calibration import nearby_states, snapped
from raycmax.planner.model.checked_model import CheckedModel

_ROUNDING = 0.02
"""In spacings."""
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
        if self.spacing is None:
            return True
        places = model.space.difference(states, self.origin) / self.spacing
        return bool((np.abs(places - np.round(places)) < _ROUNDING).all())
