"""How the model is wrong, where an action tends to go wrong in one way: ice, wind, a belt."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.agents.memory.beliefs import Beliefs
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.model.calibration import snapped
from raycmax.planner.search.lookahead import Edges

_LATEST = 1000
"""How many wrong pairs are looked at."""


@dataclass(frozen=True)
class Deflections:
    """Adding an error to a state may give one that does not exist, so the model needs a `snap`."""

    known: Bools
    """(A,) whether most of the action's discrepancies are alike, and no mere stall."""
    errors: Floats
    """(A, D) the real next state less the model's."""
    cost_factors: Floats
    """(A,)"""

    @classmethod
    def usual(cls, experience: Experience, beliefs: Beliefs) -> Self | None:
        space, rows = (
            experience.space,
            np.flatnonzero(beliefs["wrong"] & (experience.pairs["predicted_cost"] < np.inf))[-_LATEST:],
        )
        pairs, reached = experience.pairs.rows[rows], beliefs["next_state"][rows]
        errors = space.difference(reached, pairs["predicted"])
        moved = (space.keys(reached) != space.keys(pairs["state"])) & (beliefs["cost"][rows] < np.inf)
        kinds = np.round(errors / space.scales * 2)
        usual = cls(
            np.zeros(space.actions, bool), np.zeros((space.actions, space.axes)), np.ones(space.actions)
        )
        for action in np.unique(pairs["action"][moved]):
            own = pairs["action"] == action
            _, firsts, counts = np.unique(kinds[own & moved], axis=0, return_index=True, return_counts=True)
            if 2 * counts.max() >= own.sum():
                example = np.flatnonzero(own & moved)[firsts[counts.argmax()]]
                usual.known[action], usual.errors[action] = True, errors[example]
                usual.cost_factors[action] = beliefs["cost"][rows[example]] / pairs["predicted_cost"][example]
        return usual if usual.known.any() else None

    def apply(self, edges: Edges, likely: Bools) -> Bools:
        """Deflect the `likely` pairs (B, A) whose action has a usual error, and return those."""
        deflected: Bools = likely & self.known & (edges.costs < np.inf)
        if deflected.any():
            actions, view = np.nonzero(deflected)[1], edges.view
            guesses = view.space.native(edges.next_states[deflected] + self.errors[actions])
            edges.next_states[deflected] = snapped(view.model.raw, guesses)
            edges.costs[deflected] *= self.cost_factors[actions]
        return deflected
