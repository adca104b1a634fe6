"""Mend a long plan where it broke, which is far cheaper than planning to the goal again."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.search.plan import Plan

_LIMITS = Limits(4000, width=64, targets=False)
_MARGIN = 15
"""In typical moves, how far beyond the detour the search looks for a better place to rejoin."""


@dataclass(frozen=True)
class _Rejoining(Rule):
    """Spreads evenly from the robot. A move onto the old plan is a leaf, worth the rest of that plan."""

    rule: Rule
    places: KeyedRows
    values: Floats
    level: float

    def revise(self, edges: Edges) -> None:
        self.rule.revise(edges)
        places = self.places.find(edges.view.space.keys(edges.next_states))
        edges.leaves = np.where(places >= 0, edges.costs + self.values[places], np.nan)

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        return np.full(len(states), self.level)


def repair(mind: AgentContext, rule: Rule, state: Floats, goal: Floats, rest: Plan) -> Plan | None:
    """A way from `state` onto `rest`, the part of a plan that still holds, and along it to the goal."""
    space, places = mind.frame.space, KeyedRows([])
    places.edit(space.keys(rest.states))
    if len(places) < len(rest.states):
        return None
    if (place := places.find(space.keys(state[None]))[0]) >= 0:
        return rest.rest(place)
    level = max(0.0, rest.cost - _MARGIN * space.unit_cost)
    found = mind.search(_Rejoining(rule, places, rest.values, level), state, goal, limits=_LIMITS)
    if found.actions[0] < 0 or found.route_actions[-1] < 0:
        return None
    next_states = mind.view(rule).expand(found.route_states[-1:].copy(), goal[None])[0]
    tail = rest.rest(int(places.find(space.keys(next_states[:, found.route_actions[-1]]))[0]))
    return Plan(
        np.concatenate([found.route_states, tail.states]),
        np.concatenate([found.route_actions, tail.actions]),
        np.concatenate([found.route_values, tail.values]),
        complete=True,
    )
