"""How the `memory` agent keeps a deadline where states do not repeat.

There, a search that is cut short leaves nothing that the next pose could reuse. So planning goes on over as
many cycles as it needs, and meanwhile the robot steers along the latest route by short searches.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.planner.agents.memory import corridor
from raycmax.planner.agents.memory.planner import RoutePlanner
from raycmax.planner.agents.memory.rule import OutcomeRule
from raycmax.planner.agents.strategy import Decision, follow
from raycmax.planner.experience.outcomes.model import Stance
from raycmax.planner.experience.outcomes.places import Workspace
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.keys import goal_keys
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.search.plan import Plan
from raycmax.planner.search.values import ValueTable

_STEERING_SHARE = 0.5
"""Of an `act`'s time, what planning leaves over."""
_STEERING = Limits(60, width=16)


@dataclass(frozen=True, eq=False)
class _Steering(Rule):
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


class RealTime:
    def __init__(self, planner: RoutePlanner) -> None:
        self.planner, self.context = planner, planner.context
        self.begin_trip(None)

    def begin_trip(self, known: Plan | None) -> None:
        """With the best route that has been travelled, if there is one."""
        self.context.planning.cancel()
        self.route, self.raised = known or Plan.none(), ValueTable()
        self.news = 0
        """How often the outcome model has outdated the plans during this trip."""
        self._news_in_route = 0
        self._planned: tuple[Plan, int] | None = None

    def plan(self, plan_from: Callable[[Floats], Plan], state: Floats) -> Plan | None:
        """What `plan_from` gives for this very state, if it does so in time."""
        context, planning, planner = self.context, self.context.planning, self.planner
        assert context.deadline is not None
        context.model.fetch(state[None], None, None)  # a costly call that cannot be left out goes first
        ends = context.deadline - _STEERING_SHARE * max(0.0, context.deadline - time.perf_counter())
        planning.run_until(ends)
        if len(planning):
            return None
        if self._planned:
            self._take_late_plan(*self._planned, state)
        self._planned = None
        planning.add(partial(self._plan, plan_from, state, self.news))
        planning.run_until(ends)
        if len(planning):
            return None
        self._planned = None
        self._follow(planner.plan, self.news)
        return planner.plan

    def _plan(self, plan_from: Callable[[Floats], Plan], state: Floats, news: int) -> None:
        self._planned = plan_from(state), news

    def _follow(self, plan: Plan, news: int) -> None:
        if plan.complete:
            self.route, self.raised, self._news_in_route = plan, ValueTable(), news

    def _take_late_plan(self, plan: Plan, news: int, state: Floats) -> None:
        """The robot has moved on since its start, perhaps along a route that is as good from here."""
        if plan.complete and (
            not self.route.complete
            or news > self._news_in_route
            or self._value(plan, ValueTable(), state) < self._value(self.route, self.raised, state)
        ):
            self._follow(plan, news)
        self.planner.drop_plan()
        if self.route.complete and self._news_in_route == self.news:  # for the planner to mend
            gaps = self.context.frame.space.distance(self.route.states[:-1], state)
            self.planner.plan = self.route.rest(int(gaps.argmin()))

    def _rule(self, stance: Stance, state: Floats, route: Plan, raised: ValueTable) -> _Steering:
        rule, fitted = self.planner.rule(stance, state), self.planner.learner.outcomes.continuous
        assert fitted
        guide = corridor.guided_by(self.context, rule, fitted.steps, route) if route.complete else rule
        return _Steering(rule, guide, raised, fitted.workspace, rule.merging_lattice)

    def _value(self, route: Plan, raised: ValueTable, state: Floats) -> float:
        view = self.context.view(self._rule(Stance(), state, route, raised))
        return float(view.evaluate(state[None], self.planner.goal[None])[0][0])

    def steer(self, stance: Stance, state: Floats, allowed: Bools | None) -> Decision:
        context, goal = self.context, self.planner.goal
        steering = self._rule(stance, state, self.route, self.raised)
        found = context.search(steering, state, goal, allowed, _STEERING)
        if found.actions[0] < 0:  # a dead end among merged states proves nothing
            found = context.search(steering, state, goal, allowed, Limits(1))
        goals = np.tile(goal, (len(found.targets), 1))
        keys = steering.rule.keys(context.frame.space, found.expanded_states, goals)
        self.raised.raise_to(keys, found.targets)
        # Behind an obstacle, raising states one by one would take thousands of steps.
        row = self.raised.edit(steering.places(context.model, state[None]))
        self.raised["value"][row] += context.frame.space.unit_cost
        return follow(found, "steering")
