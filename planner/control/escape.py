"""A* through the outcome model, over basic controls that are held: the way on where sampling finds none."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.control.foresight import Foresight
from raycmax.planner.control.landmarks import Landmarks
from raycmax.planner.control.pricing import Pricing
from raycmax.planner.control.risks import RISKS, Surroundings
from raycmax.planner.model.space import Space
from raycmax.planner.search.lockstep import NO_LEAVES, Limits, search
from raycmax.planner.snapshot import Snapshot


class _Constants(NamedTuple):
    holds: tuple[int, ...] = (2, 6)
    """Steps for which a control is held: few to manoeuvre, and many to see far. Each has a search of its
    own."""
    expansions: int = 600
    """Of a first search. Each further one without progress has three times as many,"""
    growths: int = 3
    """so many times over."""
    width: int = 48
    weight: float = 2.0
    longest: int = 160
    """A route is cut off after so many steps, since every decision rolls all of it out."""


ESCAPE = _Constants()


class Way(NamedTuple):
    commands: Floats
    """(T, U)"""
    complete: bool
    cost: float
    left: float
    """The value of its end."""
    expansions: int
    landmarks: Landmarks | None
    """Of a complete one that shows the values to have been far too low."""


@dataclass(frozen=True, eq=False)
class WaySearch:
    """The job that searches from a state, for one of the `holds`. It may end short of the goal."""

    state: Floats
    goal: Floats
    foresight: Foresight
    collision: float
    expansions: int

    def __call__(self, model: Any, snapshot: Snapshot, hold: int) -> Way:
        parts = snapshot.parts
        around = Surroundings(parts["frame"].checked(model), parts["outcomes"], parts["sensed"], 0)
        graph = _HeldControls(Pricing(around, self.goal, self.foresight, self.collision), hold)
        limits = Limits(self.expansions, ESCAPE.width, targets=False)
        found = search(graph, self.state[None], self.goal[None], limits, cells=graph.space.lattice)
        assert around.model.bounds
        commands = around.model.bounds.basics[found.route_actions[:-1]].repeat(hold, axis=0)[: ESCAPE.longest]
        landmarks, pricing = None, graph.pricing
        expected = (
            ESCAPE.weight * pricing.values(self.state[None])[0][0] + max(ESCAPE.holds) * pricing.unit_cost
        )
        if found.reached_goal[0] and not self.foresight.detours and found.values[0] > expected:
            landmarks = Landmarks.between(around.outcomes.body, found.route_states, found.route_values, hold)
        left = float(found.route_values[-1] / ESCAPE.weight) if len(commands) else np.inf
        return Way(
            commands,
            bool(found.reached_goal[0]),
            float(found.values[0]),
            left,
            int(found.expansions[0]),
            landmarks,
        )


@dataclass(frozen=True, eq=False)
class _HeldControls:
    pricing: Pricing
    hold: int

    @property
    def space(self) -> Space:
        body = self.pricing.around.outcomes.body
        return replace(body.space, resolution=body.units * self.hold / 2)

    def expand(self, states: Floats, goals: Floats) -> tuple[Floats, Floats, Floats]:
        pricing, around = self.pricing, self.pricing.around
        rollouts = around.outcomes.hold_basics(around.model, states, self.hold)
        risks = around.risks(rollouts, RISKS.backup)
        prices = np.where(risks.crashes, np.inf, pricing.prices(rollouts, risks))
        arrived = pricing.estimate(rollouts.states[1:])[1]
        last = (
            np.where(arrived.any(axis=0), arrived.argmax(axis=0), self.hold - 1),
            np.arange(arrived.shape[1]),
        )
        costs = prices.cumsum(axis=0)[last].clip(1e-9 * pricing.unit_cost).reshape(len(states), -1)
        return rollouts.states[1:][last].reshape(*costs.shape, -1), costs, NO_LEAVES

    def evaluate(self, states: Floats, goals: Floats) -> tuple[Floats, Bools]:
        values, arrived = self.pricing.values(states)
        return ESCAPE.weight * values, arrived
