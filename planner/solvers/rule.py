"""What the solvers search: the outcome model, ordered by the heuristic and the residual."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.planner.model.keys import keys_with_goals
from raycmax.planner.model.space import Space
from raycmax.planner.outcomes.model import Boldness, Moves, Prices
from raycmax.planner.search.compiled import Tables
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.search.sweep import Swept
from raycmax.planner.search.values import Residual, ValueTable
from raycmax.planner.solvers.explored import Trace
from raycmax.planner.solvers.guide import learned_residuals

if TYPE_CHECKING:  # they load SciPy, which a worker need not wait for
    from raycmax.planner.solvers.lookout import Lookout
    from raycmax.planner.solvers.safe_way import SafeWay

_EMPTY = ValueTable()


@dataclass(frozen=True, eq=False)
class OutcomeRule(Rule):
    prices: Prices
    boldness: Boldness
    weight: float = 1.0
    """Of the heuristic."""
    residual_share: float = 0.0
    bound: float | None = None
    merging_lattice: Floats | None = None
    robot: Floats | None = None
    """Where it stands."""
    exact: ValueTable = _EMPTY
    """Values for the goal, which lie over the heuristic and the residual."""
    swept: Swept = field(default_factory=Swept.none)
    """What the fully compiled loop takes for the heuristic."""
    trace: Trace | None = None
    """Is given every round's edges."""
    safe_way: "SafeWay | None" = None
    lookout: "Lookout | None" = None

    def revise(self, edges: Edges) -> None:
        view, moves = edges.view, Moves(edges.states, edges.next_states, edges.costs)
        view.parts["outcomes"].predict(view.model, moves, edges.goals, self.prices, self.boldness, self.robot)
        if self.safe_way:
            self.safe_way.charge(view.model, moves, view.parts["outcomes"])
        if self.lookout:
            self.lookout.confine(view.model, moves)
        if self.trace:
            self.trace.add(moves)

    def tables(self, view: View) -> Tables | None:
        guided = self.bound or (self.residual_share and isinstance(view.parts[self.value_name], Residual))
        if guided or self.merging_lattice is not None or self.trace:
            return None
        outcomes, surprising = view.parts["outcomes"], view.parts["surprising"]

        def affects(states: Floats) -> Bools:
            corrected: Bools = surprising.find(view.space.keys(states)) >= 0
            if self.boldness.caution:
                corrected |= outcomes.may_guess(view.model, states)
            if falls := outcomes.falls:
                ends = view.model.successors(states)[0]
                corrected |= falls.near(view.model, ends).any(axis=1)
            return corrected

        return Tables(
            self.exact,
            _EMPTY,
            goal_threshold=view.frame.goal_threshold,
            affects=affects if len(surprising) else None,
            weight=self.weight,
            swept=self.swept,
        )

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        values = self.weight * heuristic
        if self.residual_share and isinstance(part := view.parts[self.value_name], Residual):
            learned = learned_residuals(part, view.model, states, goals, heuristic, view.frame.clip)
            values += self.residual_share * learned
        if len(self.exact):
            rows = self.exact.find(self.keys(view.space, states, goals))
            values = np.where(rows >= 0, self.exact["value"][rows], values)
        return values

    def cells(self, space: Space) -> Floats:
        """In the form of `Space.lattice`, those within which states count as one."""
        return space.lattice if self.merging_lattice is None else self.merging_lattice

    def keys(self, space: Space, states: Floats, goals: Floats) -> Ints:
        """Those of `exact`, for goals (B, G) or one goal."""
        return keys_with_goals(
            states, self.cells(space), np.tile(goals, (len(states), 1)) if goals.ndim == 1 else goals
        )
