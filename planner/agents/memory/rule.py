"""The search of the `memory` agent."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.agents.memory.retries import NO_DOUBT, Doubt
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.search.values import Residual

_GUESS_MARGIN = 0.7
"""At full caution, a pair is taken to go wrong if its chance is within this of certainty."""


@dataclass(frozen=True)
class Remembering(Rule):
    """Follows what was observed, and charges more for untried pairs where the model is often wrong."""

    caution: float = 1.0
    """From 1 down to 0, the share of the surcharge that is in force."""
    surcharge: float = 1.0
    """In typical moves, for a pair that is as likely to go wrong as right."""
    most_chance: float = 1.0
    """Higher chances of going wrong are charged as this one."""
    doubted: Doubt = NO_DOUBT
    residual_share: float = 0.0
    guessing: bool = False
    """Whether pairs that will probably go wrong are taken to do so in their action's usual way."""
    exact: bool = False
    """Whether the current goal's table lies over the residual."""

    def revise(self, edges: Edges) -> None:
        view, parts = edges.view, edges.view.parts
        if parts["risk"] is None or not self.caution:
            parts["beliefs"].correct(edges, self.doubted)
            return
        chances = parts["risk"].chances(view.model, edges.states, edges.next_states, edges.costs < np.inf)
        chances[parts["beliefs"].correct(edges, self.doubted)] = 0
        if self.guessing and parts["deflections"] is not None:
            deflected = parts["deflections"].apply(edges, chances > 1 - self.caution * _GUESS_MARGIN)
            chances[deflected] = 1 - chances[deflected]  # now the model's outcome would be the surprise
        edges.costs += self.surcharges(chances, view.space.unit_cost)

    def surcharges(self, chances: Floats, unit_cost: float) -> Floats:
        """In proportion to the failures to expect before such a pair works."""
        chances = np.minimum(chances, self.most_chance)
        return self.caution * self.surcharge * unit_cost * chances / (1 - chances)

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        if self.residual_share and isinstance(view.parts[self.value_name], Residual):
            learned = view.values(self.value_name).state_values(
                view.model, states, goals, np.zeros(len(states))
            )
            # Bounded, and 0 for a NaN, so that no network can make a way look impossible.
            heuristic += self.residual_share * np.fmin(np.fmax(learned, 0), view.frame.clip)
        if self.exact:
            heuristic = view.parts["exact"].state_values(view.model, states, goals, heuristic)
        return heuristic
