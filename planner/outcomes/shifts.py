"""The way in which each action of a lattice usually errs, as a guess for its untried pairs."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.model import Moves


class Shifts(NamedTuple):
    errors: Floats
    """(A, D)"""
    cost_factors: Floats
    everywhere: Bools
    where_wrong: Bools
    """(A,) it holds only where the risk is high."""

    def guesses(self, model: CheckedModel, next_states: Floats, actions: Ints) -> Floats:
        """(N, D), (N,) -> (N, D) the model's next states, shifted where that gives a valid one."""
        if not len(actions):
            return next_states
        guesses = snapped(model.raw, model.space.native(next_states + self.errors[actions])).astype(
            np.float64
        )
        return np.where(model.is_valid(guesses)[:, None], guesses, next_states)

    def apply(self, model: CheckedModel, moves: Moves, wanted: Bools) -> None:
        """To the `wanted` moves (B, A), in place."""
        actions = np.nonzero(wanted)[1]
        moves.next_states[wanted] = self.guesses(model, moves.next_states[wanted], actions)
        moves.costs[wanted] *= self.cost_factors[actions]
