"""Searches that an earlier route guides, which are far cheaper than planning to the goal again."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Floats, Ints
from raycmax.common.background import pause
from raycmax.planner.agents.memory.rule import OutcomeRule
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.experience.outcomes.places import on_circles
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.search.plan import Plan

_REJOINING = Limits(4000, width=64, targets=False)
_MARGIN = 15
"""In typical moves, how far beyond the detour a search looks for a better place to rejoin."""
_PULL = 1.5
"""What a step away from the route is taken to cost, in the route's own moves."""
_WEIGHT = 1.3
_EXPANSIONS_PER_MOVE, _POINTS_PER_MOVE = 30, 4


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


def rejoin(context: AgentContext, rule: Rule, state: Floats, goal: Floats, rest: Plan) -> Plan | None:
    """On a lattice, a way from `state` onto `rest`, the part of a plan that still holds, and along it."""
    space, places = context.frame.space, KeyedRows([])
    places.edit(space.keys(rest.states))
    if len(places) < len(rest.states):
        return None
    if (place := places.find(space.keys(state[None]))[0]) >= 0:
        return rest.rest(place)
    level = max(0.0, rest.cost - _MARGIN * space.unit_cost)
    found = context.search(_Rejoining(rule, places, rest.values, level), state, goal, limits=_REJOINING)
    if found.actions[0] < 0 or found.route_actions[-1] < 0:
        return None
    next_states = context.view(rule).expand(found.route_states[-1:].copy(), goal[None])[0]
    tail = rest.rest(int(places.find(space.keys(next_states[:, found.route_actions[-1]]))[0]))
    return Plan(
        np.concatenate([found.route_states, tail.states]),
        np.concatenate([found.route_actions, tail.actions]),
        np.concatenate([found.route_values, tail.values]),
        complete=True,
    )


@dataclass(frozen=True, eq=False)
class _Alongside(Rule):
    """A state is worth the route's nearest point, plus the way there."""

    rule: Rule
    steps: Floats
    tree: Any
    values: Floats
    pull: float
    merging_lattice: Floats | None = None

    def revise(self, edges: Edges) -> None:
        self.rule.revise(edges)

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        gaps, nearest = self.tree.query(on_circles(view.space, states, self.steps))
        return np.asarray(_WEIGHT * np.maximum(heuristic, self.values[nearest] + self.pull * gaps))


def guided_by(context: AgentContext, rule: OutcomeRule, steps: Floats, route: Plan) -> Rule:
    moves = len(route.states) - 1
    places = np.linspace(0, moves, moves * _POINTS_PER_MOVE + 1)
    columns = (*on_circles(context.frame.space, route.states, steps).T, route.values)
    *points, values = (np.interp(places, np.arange(moves + 1), column) for column in columns)
    pull = _PULL * (float(np.median(-np.diff(route.values))) if moves else context.frame.space.unit_cost)
    return _Alongside(rule, steps, cKDTree(np.transpose(points)), values, pull, rule.merging_lattice)


def alongside(
    context: AgentContext, rule: OutcomeRule, steps: Floats, state: Floats, goal: Floats, route: Plan
) -> Plan | None:
    """Where states do not repeat, a way from `state` to the goal that keeps near `route`."""
    guided, moves = guided_by(context, rule, steps, route), len(route.states) - 1
    expansions = min(_EXPANSIONS_PER_MOVE * (moves + 10), context.settings.expansions)
    plan = Plan.of(context.search(guided, state, goal, limits=Limits(expansions, width=16, targets=False)))
    return plan if plan.complete else None


def replay(context: AgentContext, rule: Rule, state: Floats, goal: Floats, actions: Ints) -> Plan:
    """Where the actions lead from `state`, up to the goal or to the first that is not allowed."""
    view, states, costs, arrived = context.view(rule), [state], [], False
    for action in actions:
        pause()
        next_states, edge_costs, _ = view.expand(states[-1][None], goal[None])
        if edge_costs[0, action] == np.inf:
            break
        states.append(next_states[0, action])
        costs.append(edge_costs[0, action])
        if (arrived := view.model.at_goal(states[-1], goal)) or context.out_of_time:
            break
    return Plan.along(np.array(states), actions[: len(costs)], np.array(costs), arrived)
