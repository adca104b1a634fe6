"""What each of B trajectories of T steps is expected to cost, up to the goal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, compiled
from raycmax.planner.control.foresight import Foresight
from raycmax.planner.control.risks import RISKS, Risks, Surroundings
from raycmax.planner.outcomes.motion import Rollouts


class _Constants(NamedTuple):
    """Prices are in typical steps."""

    near: float = 2.0
    """For a nearness of 1."""
    crash: float = 1000.0
    after_goal: float = 0.5
    """For each step that is left when a plan crashes beyond its goal, where the robot may well roll on."""
    graze: float = 3.0
    """For a plan that arrives, but not surely. The quickest way only touches the goal's rim."""
    cornered: float = 12.0
    room: tuple[float, ...] = (1.0, 2.0, 3.0, 4.5)
    """For an end that lacks room at these typical moves ahead. A car that stops before a wall cannot turn."""
    poise: float = 2.0
    """For an end's mean square attitude, in its spans, since a swing that outlasts the horizon would grow. On
    the way it is free: a robot that brakes by tilting would otherwise overshoot."""
    push: float = 0.6
    """For each typical move of a thing that is pushed, which is the least certain of all."""
    crossing: float = 0.7
    """The share of a collision's price that is paid where detours hold it too. They underrate a wall that is
    crossed aslant, by this much at 45°. At the full price, the robot would balk at the way that they show."""
    change: float = 0.1
    jerk: float = 0.3
    """For the squares of a command's first and second differences."""


PRICING = _Constants()
_CRASH, _AFTER_GOAL = PRICING.crash, PRICING.after_goal


@dataclass(frozen=True, eq=False)
class Pricing:
    around: Surroundings
    goal: Floats
    foresight: Foresight
    collision: float
    urgency: float = 1.0
    """How many times values count, since their fall has really been costing more than they say."""

    @property
    def unit_cost(self) -> float:
        return self.around.model.space.unit_cost

    def estimate(self, states: Floats) -> tuple[Floats, Bools]:
        """(..., D) -> the heuristic and the goal test, each (...)."""
        flat, shape = states.reshape(-1, states.shape[-1]), states.shape[:-1]
        goals = np.broadcast_to(self.goal, (len(flat), len(self.goal)))
        heuristic, arrived = self.around.model.estimate(flat, goals)
        return heuristic.reshape(shape), arrived.reshape(shape)

    def surely_arrived(self, states: Floats, arrived: Bools, risks: Risks) -> Bools:
        """(T + 1, B) which of the `states` have `arrived` even if their place is on the tube's edge."""
        sure, places = arrived.copy(), self.around.outcomes.body.places
        if risks.tube and (there := arrived[1:]).any():
            middles, edges = (each[:, there] for each in risks.tube)
            shifted = np.tile(states[1:][there], (len(edges), 1, 1))
            shifted[..., places] += (edges - middles)[..., places]
            sure[1:][there] = self.estimate(shifted)[1].all(axis=0)
        return sure

    def values(self, states: Floats) -> tuple[Floats, Bools]:
        """The same with the cost to go in the heuristic's place."""
        heuristic, arrived = self.estimate(states)
        return np.where(
            arrived, 0, self.foresight.values(self.around.outcomes.body, states, heuristic)
        ), arrived

    def prices(self, rollouts: Rollouts, risks: Risks) -> Floats:
        """(T, B) of the steps, with all that they risk but a crash."""
        wary, share = PRICING.near * risks.nearness, PRICING.crossing if self.foresight.detours else 1.0
        collision = share * self.urgency * self.collision
        return np.asarray(rollouts.costs + self.unit_cost * wary + collision * risks.collisions)

    def scores(self, rollouts: Rollouts, before: Floats) -> tuple[Floats, Floats, Bools]:
        """(B,) given the two commands `before` them; and `values` of their states."""
        values, arrived = self.values(rollouts.states)
        risks, unit = self.around.risks(rollouts, RISKS.plan), self.urgency * self.unit_cost
        prices = self.prices(rollouts, risks) + self.unit_cost * roughness(rollouts.commands, before)
        body, ends = self.around.outcomes.body, rollouts.states[-1]
        if len(body.pushed):
            pushes = np.linalg.norm(rollouts.moves[..., body.pushed], axis=-1)
            prices += PRICING.push * self.unit_cost * pushes
        ending = PRICING.cornered * unit * self.cornered(ends)
        if len(body.attitude):
            offsets = (body.space.difference(ends, body.rest) / body.spans)[:, body.attitude]
            ending += PRICING.poise * self.unit_cost * np.square(offsets).mean(axis=1)
        prices[-1] += ending * len(prices) / 3  # the last of T steps counts for 3 / T
        scores = _scores(prices, rollouts.costs, self.urgency * values, arrived, risks.crashes, unit)
        grazes = arrived.any(axis=0) & ~self.surely_arrived(rollouts.states, arrived, risks).any(axis=0)
        return scores + PRICING.graze * self.unit_cost * grazes, values, arrived

    def cornered(self, states: Floats) -> Floats | float:
        """(B, D) -> (B,) the share of the room ahead that is lacking."""
        if not (body := self.around.outcomes.body).turned:
            return 0.0
        ahead, angles = np.tile(states, (len(PRICING.room), 1, 1)), states[:, body.heading]
        facing = body.unit * np.column_stack([np.cos(angles), np.sin(angles)])
        ahead[..., body.turned[0]] += np.multiply.outer(PRICING.room, facing)
        return np.asarray(np.logical_or.accumulate(~self.around.are_free(ahead, ahead)).mean(axis=0))


def roughness(commands: Floats, before: Floats) -> Floats:
    """(T, B, U), (2, U) -> (T, B)"""
    changes = np.diff(commands, axis=0, prepend=np.broadcast_to(before[:, None], (2, *commands.shape[1:])))
    prices = PRICING.change * np.square(changes[1:]) + PRICING.jerk * np.square(changes[1:] - changes[:-1])
    return np.asarray(prices @ np.ones(commands.shape[2]))


@compiled
def _scores(
    prices: Floats, costs: Floats, values: Floats, arrived: Bools, crashes: Bools, unit: float
) -> Floats:
    """The mean over the steps of what has been paid and is still to be, so that no progress is put off.

    Later steps count more, or a plan would never give way now to gain later.
    """
    steps, count = prices.shape
    scores, total = np.zeros(count), steps * (steps + 1) * (2 * steps + 1) / 6
    for row in range(count):
        paid, estimate, over, there = 0.0, values[0, row], False, False
        for step in range(steps):
            if crashes[step, row] and not over:
                over = True
                scores[row] += unit * (_AFTER_GOAL * (steps - step) if there else _CRASH * (2 - step / steps))
            if not (over or there):
                paid, there = paid + prices[step, row], arrived[step + 1, row]
                # The share of the last step that was needed lets a plan gain less than a whole one.
                left = min(values[step, row] - costs[step, row], 0.0) if there else values[step + 1, row]
                estimate = paid + left
            scores[row] += min(estimate, 1e12) * (step + 1) ** 2 / total
    return scores
