"""What the `memory` agent searches: the outcome model, ordered by the heuristic and the residual."""

from dataclasses import dataclass, field

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.planner.agents.memory.explored import Trace
from raycmax.planner.agents.memory.guide import learned_residuals
from raycmax.planner.experience.outcomes.model import Prices, Stance
from raycmax.planner.model.keys import keys_with_goals
from raycmax.planner.model.space import Space
from raycmax.planner.search.compiled import Tables
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.search.sweep import Swept
from raycmax.planner.search.values import Residual, ValueTable

_EMPTY = ValueTable()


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
    bound: float | None = None
    trace: Trace | None = None
    """Is given every round's edges."""
    swept: Swept = field(default_factory=Swept.none)
    """What the fully compiled loop takes for the heuristic."""

    def revise(self, edges: Edges) -> None:
        view, arrays = edges.view, (edges.states, edges.next_states, edges.costs)
        view.parts["outcomes"].predict(
            view.model, view.parts["beliefs"], arrays, edges.goals, self.prices, self.stance, self.robot
        )
        if self.trace:
            self.trace.add(*arrays)

    def tables(self, view: View) -> Tables | None:
        outcomes, surprising = view.parts["outcomes"], view.parts["surprising"]
        guided = self.bound or (self.residual_share and isinstance(view.parts[self.value_name], Residual))
        merging = outcomes.continuous or self.merging_lattice is not None
        if guided or merging or self.trace or type(self) is not OutcomeRule:
            return None

        def affects(states: Floats) -> Bools:
            corrected = surprising.find(view.space.keys(states)) >= 0
            return np.asarray(corrected | outcomes.may_guess(view.model, states, self.stance))

        return Tables(
            view.parts["exact"] if self.exact else _EMPTY,
            _EMPTY,
            goal_threshold=view.frame.goal_threshold,
            affects=affects if len(surprising) or outcomes.suspects else None,
            weight=self.weight,
            swept=self.swept,
        )

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        if self.residual_share and isinstance(part := view.parts[self.value_name], Residual):
            learned = learned_residuals(part, view.model, states, goals, heuristic, view.frame.clip)
            heuristic = self.weight * heuristic + self.residual_share * learned
        else:
            heuristic *= self.weight
        if self.exact and len(table := view.parts["exact"]):
            rows = table.find(self.keys(view.space, states, goals))
            heuristic = np.where(rows >= 0, table["value"][rows], heuristic)
        return heuristic

    def keys(self, space: Space, states: Floats, goals: Floats) -> Ints:
        """Those of the goal's table."""
        return keys_with_goals(
            states, space.lattice if self.merging_lattice is None else self.merging_lattice, goals
        )
