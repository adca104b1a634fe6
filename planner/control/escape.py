"""A* through the outcome model, over basic controls that are held: the way out where sampling finds no progress."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.control.pricing import PRICING, Pricing
from raycmax.planner.model.space import Space
from raycmax.planner.search.lockstep import NO_LEAVES, Limits, search


class _Constants(NamedTuple):
    holds: tuple[int, ...] = (4, 2, 8)
    """Steps for which a control is held. Searches take these in turn."""
    expansions: int = 1500
    """Of the first search. Each that fails doubles it."""
    width: int = 48
    weight: float = 2.0
    longest: int = 160
    """A route is cut off after so many steps, since every decision rolls all of it out."""


ESCAPE = _Constants()


class Route(NamedTuple):
    commands: Floats
    """(T, U)"""
    complete: bool
    exhausted: bool
    """The search ran out of states."""
    expansions: int


@dataclass(frozen=True, eq=False)
class _HeldControls:
    pricing: Pricing
    hold: int

    @property
    def space(self) -> Space:
        body = self.pricing.outcomes.body
        return replace(body.space, resolution=body.units * self.hold / 2)

    def expand(self, states: Floats, goals: Floats) -> tuple[Floats, Floats, Floats]:
        pricing = self.pricing
        rollouts = pricing.outcomes.hold_basics(pricing.model, states, self.hold)
        risks, arrived = pricing.risks(rollouts, planned=False), pricing.values(rollouts.states[1:])[1]
        prices = (
            rollouts.costs
            + PRICING.near * pricing.unit_cost * risks.nearness
            + pricing.collision * risks.collisions
        )
        last = (
            np.where(arrived.any(axis=0), arrived.argmax(axis=0), self.hold - 1),
            np.arange(arrived.shape[1]),
        )
        costs = np.where(risks.crashes, np.inf, prices).cumsum(axis=0)[last].clip(1e-9 * pricing.unit_cost)
        return (
            rollouts.states[1:][last].reshape(len(states), -1, states.shape[1]),
            costs.reshape(len(states), -1),
            NO_LEAVES,
        )

    def evaluate(self, states: Floats, goals: Floats) -> tuple[Floats, Bools]:
        values, arrived = self.pricing.values(states)
        return ESCAPE.weight * values, arrived


def find_route(pricing: Pricing, state: Floats, attempt: int, most_expansions: int) -> Route:
    """To the goal, or to the most promising state that it has come to."""
    assert pricing.model.bounds
    graph = _HeldControls(pricing, ESCAPE.holds[attempt % len(ESCAPE.holds)])
    limits = Limits(min(most_expansions, ESCAPE.expansions << attempt), ESCAPE.width, targets=False)
    found = search(graph, state[None], pricing.goal[None], limits, cells=graph.space.lattice)
    commands = pricing.model.bounds.basics[found.route_actions[:-1]].repeat(graph.hold, axis=0)
    return Route(
        commands[: ESCAPE.longest],
        bool(found.reached_goal[0]),
        bool(found.values[0] == np.inf),
        int(found.expansions[0]),
    )
