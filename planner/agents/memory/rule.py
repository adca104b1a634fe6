"""What the `memory` agent searches: the outcome model, ordered by the heuristic and the residual."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.planner.experience.outcomes.model import Prices, Stance
from raycmax.planner.model.keys import keys_with_goals
from raycmax.planner.model.space import Space
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.search.values import Residual


@dataclass(frozen=True, eq=False)
class OutcomeRule(Rule):
    prices: Prices
    stance: Stance
    weight: float = 1.0
    """Of the heuristic."""
    residual_share: float = 0.0
    exact: bool = False
    """Whether the current goal's table lies over the residual."""
    merging_lattice: Floats | None = None
    robot: Floats | None = None
    """Where it stands."""

    def revise(self, edges: Edges) -> None:
        view, arrays = edges.view, (edges.states, edges.next_states, edges.costs)
        view.parts["outcomes"].predict(
            view.model, view.parts["beliefs"], arrays, edges.goals, self.prices, self.stance, self.robot
        )

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        heuristic *= self.weight
        if self.residual_share and isinstance(view.parts[self.value_name], Residual):
            learned = view.values(self.value_name).state_values(
                view.model, states, goals, np.zeros(len(states))
            )
            # Bounded, and 0 for a NaN, so that no network can make a way look impossible.
            heuristic += self.residual_share * np.fmin(np.fmax(learned, 0), view.frame.clip)
        if self.exact and len(table := view.parts["exact"]):
            rows = table.find(self.keys(view.space, states, goals))
            heuristic = np.where(rows >= 0, table["value"][rows], heuristic)
        return heuristic

    def keys(self, space: Space, states: Floats, goals: Floats) -> Ints:
        """Those of the goal's table."""
        return keys_with_goals(
            states, space.lattice if self.merging_lattice is None else self.merging_lattice, goals
        )
