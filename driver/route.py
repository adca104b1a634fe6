"""A plan as a path follower gets it."""

from dataclasses import dataclass

import numpy as np

from raycmax.planner.arrays import Array, Ints
from raycmax.planner.plan import Plan
from raycmax.planner.strategy import Mind


@dataclass(frozen=True)
class Route:
    """A plan of N actions."""

    states: Array
    """(N + 1, D), from the given state on."""
    actions: Ints
    """(N,)"""
    cost: float
    """The expected cost to the goal, with any surcharges."""
    complete: bool
    """False if it stops short of the goal: after a move whose outcome the search does not predict, or
    where the search ran out of expansions."""


def route_of(plan: Plan, mind: Mind) -> Route:
    """A last move that the search left open ends where it last did, or else where the model says."""
    states, last_action = plan.states, int(plan.actions[-1])
    if last_action >= 0:
        pairs, row = mind.experience.pairs, mind.experience.row(states[-1], last_action)
        if row < 0:
            end = mind.model.successors(states[-1:])[0][0, last_action]
        else:
            end = pairs["next_states"][row, pairs["latest"][row]]
        states = np.concatenate([states, end[None]])
    return Route(
        mind.frame.space.native(states), plan.actions[: len(states) - 1].copy(), plan.cost, plan.complete
    )
