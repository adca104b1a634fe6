"""Commands that are too small to move the robot anywhere. Lengths are in typical steps."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.model import Moves, Prices


@dataclass(frozen=True)
class DeadBand:
    lengths: Floats
    """(M,) each stall's. It speaks against the moves that are no longer."""
    unproven: Bools
    """(A,) the actions that have never moved the robot."""

    def charge(self, model: CheckedModel, moves: Moves, steps: Floats, prices: Prices) -> None:
        """A price and no ban, since a wall may have caused the stalls, and only a small move may arrive."""
        lengths = np.linalg.norm(model.space.moves(*moves)[0] / steps, axis=2)
        stalls = ((lengths[..., None] <= self.lengths) & (lengths[..., None] > 0)).sum(axis=2)
        moves.costs[:] += prices.collision * stalls * self.unproven
