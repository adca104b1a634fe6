"""What a trajectory risks, and what it is worth. B of them have T steps each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints, compiled
from raycmax.planner.belief import Belief
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.control import ControlOutcomes
from raycmax.planner.outcomes.motion import Rollouts
from raycmax.planner.outcomes.trust import TRUST


class _Constants(NamedTuple):
    """Prices are in typical steps."""

    margin: float = 2.5
    """A plan keeps up to so many times the uncertainty from what is invalid, so that the shield seldom has to act."""
    least_margin: float = 0.25
    """The share of a step's length that is kept clear even by a model that has never erred."""
    backup_margin: float = 1.5
    backup_least: float = 0.1
    halvings: int = 3
    nearest: float = 0.12
    inside: float = 25.0
    near: float = 2.0
    """For a step that comes within the whole margin. Nearer ones cost more."""
    doubt: float = 0.3
    """For a step whose tube is one typical move wide, however clear that is."""
    crash: float = 1000.0
    after_goal: float = 0.5
    """For each step that is left when a plan crashes beyond its goal, where the robot may well roll on."""
    cornered: float = 12.0
    room: tuple[float, ...] = (1.0, 2.0, 3.0, 4.5)
    change: float = 0.1
    jerk: float = 0.3
    """For the squares of a command's first and second differences."""


PRICING = _Constants()


class Risks(NamedTuple):
    """Each is (T, B)."""

    crashes: Bools
    """The step is forbidden, or enters what is invalid or sensed."""
    nearness: Floats
    """0 if its tube is clear, and otherwise 1 or more."""
    collisions: Floats
    widths: Floats
    """Of the tube, in typical moves."""


@dataclass(frozen=True, eq=False)
class Pricing:
    belief: Belief
    model: CheckedModel
    goal: Floats
    foresight: Callable[[Floats, Floats], Floats]
    """States (N, D) and their heuristic -> their values."""
    collision: float
    guarded: bool = True
    urgency: float = 1.0
    """What a fall in value has really been costing. A plan's values count so many times."""

    @cached_property
    def outcomes(self) -> ControlOutcomes:
        assert isinstance(self.belief.outcomes, ControlOutcomes)
        return self.belief.outcomes

    @property
    def unit_cost(self) -> float:
        return self.model.space.unit_cost

    def values(self, states: Floats) -> tuple[Floats, Bools]:
        """(..., D) -> the cost to go and the goal test, each (...)."""
        flat = states.reshape(-1, states.shape[-1])
        heuristic, arrived = self.model.estimate(
            flat, np.broadcast_to(self.goal, (len(flat), len(self.goal)))
        )
        values = np.where(arrived, 0, self.foresight(flat, heuristic))
        return values.reshape(states.shape[:-1]), arrived.reshape(states.shape[:-1])

    def risks(self, rollouts: Rollouts, planned: bool) -> Risks:
        """A `planned` tube is wide from the start. Otherwise it is the uncertainty itself."""
        outcomes, model, sensed, states = self.outcomes, self.model, self.belief.sensed, rollouts.states
        tubes = outcomes.trust.tubes(rollouts.manners)
        widths = tubes[1] * outcomes.trust.errors[-1, outcomes.body.places[:1]].sum() + tubes[2]
        valid, within = self._free(states[:-1], states[1:]), ~self._free(states[0], states[0])
        nearness = np.zeros(widths.shape)
        if self.guarded and (model.tests_validity or sensed):
            nearness = np.square(1 / self._clearances(rollouts, tubes, planned) - 1).sum(axis=0)
        # A robot that is measured inside a wall has to get out, which is no new crash.
        inside = np.logical_and.accumulate(~valid & within, axis=0)
        crashes = (~valid & ~inside) | (rollouts.costs == np.inf)
        return Risks(crashes, nearness + PRICING.inside * inside, outcomes.collisions(rollouts), widths)

    def _free(self, starts: Floats, ends: Floats) -> Bools:
        """(..., D) twice -> (...)"""
        valid, sensed = self.model.is_valid(ends), self.belief.sensed
        return valid & ~sensed.between(self.model, starts, ends) if sensed else valid

    def _clearances(self, rollouts: Rollouts, tubes: tuple[Floats, ...], planned: bool) -> Floats:
        """(2, T, B) the share of the tube that is free, to either side of each step's middle.

        Neighbouring steps look other ways, so that together they feel all of it.
        """
        body, trust, count = self.outcomes.body, self.outcomes.trust, len(rollouts.costs)
        assert body.limits is not None
        axes = np.arange(body.space.axes)
        ways = np.cos(np.outer(self.belief.steps + np.arange(count), 2.4 + 0.77 * axes**1.5) + axes)
        errors = trust.errors[
            np.minimum(np.arange(count) + planned * TRUST.reaction // 2, TRUST.reaction - 1)
        ]
        scale, least = (
            (PRICING.margin, PRICING.least_margin)
            if planned
            else (PRICING.backup_margin, PRICING.backup_least)
        )
        table = np.vstack([body.units, body.space.periods, body.limits])
        middles, ends = _tube(rollouts.states, ways, *tubes, errors, scale, least, body.places, table)
        shares, rows = np.ones(len(ends)), np.flatnonzero(~self._free(middles, ends))
        middles, offsets, found = middles[rows], ends[rows] - middles[rows], np.full(len(rows), 0.5)
        for halving in range(2, 2 + PRICING.halvings if len(rows) else 0):
            found += np.where(self._free(middles, middles + found[:, None] * offsets), 1, -1) / 2**halving
        shares[rows] = np.maximum(found, PRICING.nearest)
        return shares.reshape(2, count, -1)

    def _cornered(self, states: Floats) -> Floats | float:
        """(B, D) -> (B,) the share of the room ahead that is lacking, for a robot that must go on in order to turn."""
        body = self.outcomes.body
        if not (body.turned and self.model.tests_validity):
            return 0.0
        ahead, angles = np.tile(states, (len(PRICING.room), 1, 1)), states[:, body.heading]
        ahead[..., body.turned[0]] += (
            np.multiply.outer(PRICING.room, np.column_stack([np.cos(angles), np.sin(angles)])) * body.unit
        )
        return np.asarray(np.logical_or.accumulate(~self.model.is_valid(ahead)).mean(axis=0))

    def scores(self, rollouts: Rollouts, before: Floats) -> tuple[Floats, Floats]:
        """(B,) what each is expected to cost in all, given the two commands `before` it; and (T + 1, B) its values."""
        (values, arrived), risks, unit = (
            self.values(rollouts.states),
            self.risks(rollouts, True),
            self.unit_cost,
        )
        prices = (
            rollouts.costs
            + PRICING.near * unit * risks.nearness
            + self.urgency * self.collision * risks.collisions
        )
        prices += unit * (roughness(rollouts.commands, before) + PRICING.doubt * np.square(risks.widths))
        prices[-1] += (
            PRICING.cornered * self.urgency * unit * self._cornered(rollouts.states[-1]) * len(prices) / 3
        )
        return _scores(
            prices, rollouts.costs, self.urgency * values, arrived, risks.crashes, self.urgency * unit
        ), values


@compiled
def roughness(commands: Floats, before: Floats) -> Floats:
    """(T, B, U), (2, U) -> (T, B)"""
    prices = np.zeros(commands.shape[:2])
    for row, control in np.ndindex(commands.shape[1:]):
        last, slope = before[1, control], before[1, control] - before[0, control]
        for step in range(len(commands)):
            change = commands[step, row, control] - last
            prices[step, row] += PRICING.change * change**2 + PRICING.jerk * (change - slope) ** 2
            last, slope = commands[step, row, control], change
    return prices


@compiled
def _tube(
    states: Floats,
    ways: Floats,
    speeds: Floats,
    unrest: Floats,
    strays: Floats,
    errors: Floats,
    scale: float,
    least: float,
    places: Ints,
    axes: Floats,
) -> tuple[Floats, Floats]:
    """(2 T B, D) twice: the steps' middles, and points on the tube to one side and then the other."""
    steps, count = speeds.shape
    middles, ends = (
        np.empty((2 * steps * count, states.shape[2])),
        np.empty((2 * steps * count, states.shape[2])),
    )
    move, way = np.empty(states.shape[2]), np.empty(states.shape[2])
    for step in range(steps):
        for row in range(count):
            for axis in range(len(move)):
                move[axis] = states[step + 1, row, axis] - states[step, row, axis]
                way[axis] = ways[step, axis] * errors[step, axis] * unrest[step, row]
                if axes[1, axis] and abs(move[axis]) > axes[1, axis] / 2:
                    move[axis] = 0.0
            # What lies ahead is felt by the next steps, so the place is mostly shifted to the side.
            along, squared, length = 0.0, 1e-300, 1e-300
            for axis in places:
                along, squared = along + ways[step, axis] * move[axis], squared + move[axis] ** 2
            for axis in places:
                way[axis] = ways[step, axis] - 0.95 * move[axis] * along / squared
                length += way[axis] ** 2
            for axis in places:
                way[axis] *= (
                    errors[step, axis] * unrest[step, row]
                    + least * (speeds[step, row] + 0.4)
                    + strays[step, row]
                ) / np.sqrt(length)
            for axis in range(len(move)):
                middle, offset = (
                    states[step + 1, row, axis] - move[axis] / 2,
                    way[axis] * scale * axes[0, axis],
                )
                for side in range(2):
                    at = (side * steps + step) * count + row
                    middles[at, axis] = middle
                    ends[at, axis] = min(max(middle + (1 - 2 * side) * offset, axes[2, axis]), axes[3, axis])
    return middles, ends


@compiled
def _scores(
    prices: Floats, costs: Floats, values: Floats, arrived: Bools, crashes: Bools, unit: float
) -> Floats:
    """The mean over the steps of what has been paid and is still to be. Later ones count more."""
    steps, count = prices.shape
    scores = np.zeros(count)
    for row in range(count):
        paid, estimate, over, there = 0.0, values[0, row], False, False
        for step in range(steps):
            if crashes[step, row] and not over:
                over = True
                scores[row] += unit * (
                    PRICING.after_goal * (steps - step) if there else PRICING.crash * (2 - step / steps)
                )
            if not (over or there):
                paid, there = paid + prices[step, row], arrived[step + 1, row]
                # The share of the last step that was needed lets a plan gain less than a whole one.
                estimate = paid + (
                    min(values[step, row] - costs[step, row], 0.0) if there else values[step + 1, row]
                )
            scores[row] += min(estimate, 1e12) * (step + 1) ** 2 / (steps * (steps + 1) * (2 * steps + 1) / 6)
    return scores
