"""How the robot keeps moving under a deadline while a plan takes several cycles.

Where states do not repeat, a search that is cut short leaves nothing that the next pose could reuse. So it
goes on in slices, and meanwhile the robot steers along the latest route by short searches.
"""

from dataclasses import dataclass, replace

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.keys import goal_keys
from raycmax.planner.outcomes.model import CAREFUL, Boldness
from raycmax.planner.outcomes.places import Workspace
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.search.plan import Plan
from raycmax.planner.search.values import ValueTable
from raycmax.planner.solvers.corridor import CORRIDOR, Alongside
from raycmax.planner.solvers.lagging import node_of
from raycmax.planner.solvers.merging import MergingSolver
from raycmax.planner.solvers.rule import OutcomeRule

_LIMITS = Limits(2 * CORRIDOR.expansions, width=CORRIDOR.width)


@dataclass(frozen=True, eq=False)
class _SteeringRule(Rule):
    """The guide's values, raised where steering found them too low, and in places where it has been."""

    rule: OutcomeRule
    guide: Rule
    raised: ValueTable
    workspace: Workspace
    merging_lattice: Floats | None = None

    def revise(self, edges: Edges) -> None:
        self.rule.revise(edges)

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        values = self.guide.state_values(view, states, goals, heuristic)
        if len(self.raised):
            rows = self.raised.find(self.rule.keys(view.space, states, goals))
            np.maximum(values, self.raised["value"][rows], out=values, where=rows >= 0)
            rows = self.raised.find(self.places(view.model, states))
            values += np.where(rows >= 0, self.raised["value"][rows], 0)
        return values

    def places(self, model: CheckedModel, states: Floats) -> Ints:
        """(B,) keys of the cells in the workspace, which are a step wide."""
        return goal_keys(np.round(self.workspace(model, states)))


class Steering:
    """Along one route, which may be none."""

    def __init__(self, route: Plan) -> None:
        self.route, self._raised = route, ValueTable()

    def after_late(self, plan: Plan, solver: MergingSolver, state: Floats) -> "Steering":
        """The robot has moved on since the plan's start, perhaps along a route that is as good from here."""
        if not plan.complete:
            return self
        other, route = Steering(plan), self.route
        outdated = (
            not route.complete or route.version < plan.version or solver.belief.blocks(route, solver.model)
        )
        return other if outdated or other._value(solver, state) < self._value(solver, state) else self

    def _rule(self, solver: MergingSolver, boldness: Boldness, state: Floats) -> _SteeringRule:
        rule, fitted = solver.rule(boldness, state), solver.outcomes
        guide = (
            Alongside.of(rule, solver.model.space, fitted.steps, self.route) if self.route.complete else rule
        )
        return _SteeringRule(rule, guide, self._raised, fitted.workspace, rule.merging_lattice)

    def _value(self, solver: MergingSolver, state: Floats) -> float:
        view = solver.view(self._rule(solver, CAREFUL, state))
        return float(view.evaluate(node_of(view, state)[None], solver.aim.goal[None])[0][0])

    def steer(self, solver: MergingSolver, boldness: Boldness, state: Floats, allowed: Bools | None) -> Plan:
        steering, space = self._rule(solver, boldness, state), solver.model.space
        found = solver.search(steering, state, _LIMITS, allowed)
        if found.actions[0] < 0:  # a dead end among merged states proves nothing
            found = solver.search(steering, state, Limits(1), allowed)
        self._raised.raise_to(
            steering.rule.keys(space, found.expanded_states, solver.aim.goal), found.targets
        )
        # Behind an obstacle, raising states one by one would take thousands of steps.
        row = self._raised.edit(steering.places(solver.model, state[None]))
        self._raised["value"][row] += space.unit_cost
        return replace(Plan.of(found), source="steering")
