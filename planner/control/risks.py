"""What each step of B trajectories of T steps risks, within the tube that the uncertainty draws round it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints, compiled, inlined
from raycmax.planner.experience.sensed import Sensed
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.control import ControlOutcomes
from raycmax.planner.outcomes.motion import Rollouts
from raycmax.planner.outcomes.trust import TRUST, swerves


class Tube(NamedTuple):
    scale: float
    """In uncertainties."""
    least: float
    """The share of a step's length that is added, even for a model that has never erred."""
    head_start: int
    """Steps for which errors are taken to have been adding up at its start."""
    doubling: float
    """The steps after which they are twice what later decisions would leave of them."""


class _Constants(NamedTuple):
    plan: Tube = Tube(2.5, 0.25, TRUST.reaction // 2, np.inf)
    backup: Tube = Tube(1.5, 0.1, 0, 25.0)
    """A plan's is wider, so that the shield seldom has to act."""
    creeping: float = 0.4
    """In typical moves. Even a robot at rest keeps clear as if its steps were this long."""
    halting: float = 0.25
    """The tube is felt across the way, since the next steps feel what lies ahead. Below this speed it is felt
    all round, or a robot could creep into a wall."""
    thin: float = 0.6
    probes: tuple[float, ...] = (0.5, 0.25, 0.125)
    """A wide tube is also felt at these shares, down to so many typical moves. Its edge may lie beyond a
    wall, and the more often the nearer the robot is."""
    halvings: int = 3
    nearest: float = 0.12
    """Those find how much of the tube is free, down to this share."""
    reserve: float = 0.35
    strained: float = 5.0
    widest: float = 2.0
    """Braking into that share of a control's range adds this nearness for each typical move of
    uncertainty."""
    unproven: float = 10.0
    """The nearness of a step that needs twice the grip which has been shown."""
    inside: float = 25.0
    """The nearness of a step that has not yet left the wall in which the robot was measured."""


RISKS = _Constants()
_CREEPING = RISKS.creeping


class Risks(NamedTuple):
    """The first three are (T, B)."""

    crashes: Bools
    """The step is forbidden, or enters what is invalid or sensed."""
    nearness: Floats
    """0 if its tube is clear, 1 if half of it is, and steeply more from there."""
    collisions: Floats
    tube: tuple[Floats, Floats] | None
    """(S, T, B, D) twice: each step's middle, and the tube's edge to S sides of it. None without walls."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    model: CheckedModel
    outcomes: ControlOutcomes
    sensed: Sensed | None
    clock: int
    """The number of the next step. The ways in which a step's tube is felt stay with it from plan to plan."""
    guarded: bool = True

    def risks(self, rollouts: Rollouts, tube: Tube) -> Risks:
        trust, states = self.outcomes.trust, rollouts.states
        spreads = trust.spreads(rollouts.manners, states[1:])
        valid, within = self.are_free(states[:-1], states[1:]), ~self.are_free(states[0], states[0])
        # A robot that is measured inside a wall has to get out, which is no new crash.
        inside = np.logical_and.accumulate(~valid & within, axis=0)
        nearness, felt = RISKS.inside * inside, None
        if self.guarded and (self.model.tests_validity or trust.body.forbids or self.sensed):
            felt = self._felt(states, spreads, tube)
            clearances = self._free_shares(*(each.reshape(-1, states.shape[2]) for each in felt))
            nearness += 2 * np.square(1 / clearances.reshape(-1, *valid.shape) - 1).mean(axis=0)
            nearness += (
                RISKS.strained * np.minimum(trust.widths(spreads), RISKS.widest) * self._overdrawn(rollouts)
            )
            wanting = swerves(trust.body, rollouts.manners) / trust.grip - 1
            nearness += RISKS.unproven * np.square(wanting.clip(0))
        crashes = (~valid & ~inside) | (rollouts.costs == np.inf)
        return Risks(crashes, nearness, self.outcomes.collisions(rollouts), felt)

    def is_valid(self, states: Floats) -> Bools:
        return self.outcomes.body.admits(self.model, states)

    def are_free(self, starts: Floats, ends: Floats) -> Bools:
        """(..., D) twice -> (...)"""
        valid = self.is_valid(ends)
        return valid & ~self.sensed.between(self.model, starts, ends) if self.sensed else valid

    def _overdrawn(self, rollouts: Rollouts) -> Floats:
        """(T, B) by how much braking eats into the reserve, without which no later decision can correct an
        error."""
        body = self.outcomes.body
        braking, changes = -(rollouts.moves @ body.brake), rollouts.commands - body.trim
        shares = np.abs(changes) / np.maximum(1 - np.sign(changes) * body.trim, 1e-9)
        return np.asarray(
            ((shares + RISKS.reserve - 1).clip(0) * (braking * np.sign(changes)).clip(0, 1))
            @ np.ones(len(body.trim))
        )

    def _felt(self, states: Floats, spreads: tuple[Floats, ...], tube: Tube) -> tuple[Floats, Floats]:
        """As `Risks.tube`.

        Neighbouring steps look other ways, so that together they feel all of it. But a corner is passed in
        one step, so in space each looks four ways.
        """
        body, times, axes = self.outcomes.body, np.arange(len(states) - 1), np.arange(states.shape[2])
        ways = np.cos(np.outer(self.clock + times, 2.4 + 0.77 * axes**1.5) + axes)  # no two axes keep in step
        errors = self.outcomes.trust.errors[np.minimum(times + tube.head_start, TRUST.reaction - 1)]
        errors = errors * (1 + np.maximum(times - TRUST.reaction, 0) / tube.doubling)[:, None]
        table = np.vstack([tube.scale * body.units, body.space.periods, body.limits])
        lengths = tube.least, RISKS.halting * body.unit
        middles, ends = _tube(states, ways, np.stack(spreads), errors, *lengths, body.places, table)
        return middles.reshape(-1, *states[1:].shape), ends.reshape(-1, *states[1:].shape)

    def _free_shares(self, middles: Floats, ends: Floats) -> Floats:
        """(N, D) twice -> (N,) how much of the straight way between them is free."""
        offsets, blocked = ends - middles, np.where(self.are_free(middles, ends), 0.0, 1.0)
        radii = self.outcomes.body.speed(offsets / self.outcomes.body.units)
        for share in RISKS.probes:
            if len(rows := np.flatnonzero(share * radii > RISKS.thin)):
                free = self.are_free(starts := middles[rows], starts + share * offsets[rows])
                blocked[rows[~free]] = share
        shares, rows = np.ones(len(ends)), np.flatnonzero(blocked)
        middles, offsets, blocked, found = middles[rows], offsets[rows], blocked[rows], blocked[rows] / 2
        for halving in range(2, 2 + RISKS.halvings if len(rows) else 0):
            free = self.are_free(middles, middles + found[:, None] * offsets)
            found += np.where(free, blocked, -blocked) / 2**halving
        shares[rows] = np.maximum(found, RISKS.nearest)
        return shares


@inlined
def _turn_square(way: Floats, pole: Floats, places: Ints, across: Floats) -> None:
    """Write a copy of `way` whose three axes of place are square to it and to `pole`, and as long."""
    for axis in range(len(way)):
        across[axis] = way[axis]
    wanted, found = 0.0, 1e-300
    for index in range(3):
        first, second, third = places[index], places[index - 2], places[index - 1]
        across[first] = pole[second] * way[third] - pole[third] * way[second]
        wanted, found = wanted + way[first] ** 2, found + across[first] ** 2
    for axis in places:
        across[axis] *= np.sqrt(wanted / found)


@compiled
def _tube(
    states: Floats,
    ways: Floats,
    spreads: Floats,
    errors: Floats,
    least: float,
    halting: float,
    places: Ints,
    table: Floats,
) -> tuple[Floats, Floats]:
    """(S T B, D) twice: the steps' middles, and points on the tube to each side in turn.

    `table` (4, D) has the axes' units, periods and limits. `halting` is in the state's units.
    """
    steps, count, axes = len(states) - 1, states.shape[1], states.shape[2]
    sides = 4 if len(places) == 3 else 2
    middles, ends = np.empty((sides * steps * count, axes)), np.empty((sides * steps * count, axes))
    move, way, across, poles = np.empty(axes), np.empty(axes), np.empty(axes), ways[:, ::-1].copy()
    for step in range(steps):
        for row in range(count):
            speed, unrest, stray = spreads[0, step, row], spreads[1, step, row], spreads[2, step, row]
            for axis in range(axes):
                move[axis] = states[step + 1, row, axis] - states[step, row, axis]
                way[axis] = ways[step, axis] * errors[step, axis] * unrest
                if table[1, axis] and abs(move[axis]) > table[1, axis] / 2:
                    move[axis] = 0.0
            along, squared, length = 0.0, 1e-300, 1e-300
            for axis in places:
                along, squared = along + ways[step, axis] * move[axis], squared + move[axis] ** 2
            slow = squared < halting**2
            if len(places) < 2 or slow:
                along = 0.0
            for axis in places:
                way[axis] = ways[step, axis] - move[axis] * along / squared
                length += way[axis] ** 2
            for axis in places:
                radius = errors[step, axis] * unrest + least * (speed + _CREEPING) + stray
                way[axis] *= radius / np.sqrt(length)
            if sides > 2:
                # A slow step's move may be none, or lie along `way`, so any other direction serves.
                _turn_square(way, poles[step] if slow else move, places, across)
            for side in range(sides):
                at = (side * steps + step) * count + row
                for axis in range(axes):
                    middle = states[step + 1, row, axis] - move[axis] / 2
                    offset = (way[axis] if side < 2 else across[axis]) * table[0, axis]
                    end = middle + (1 - 2 * (side % 2)) * offset
                    middles[at, axis], ends[at, axis] = middle, min(max(end, table[2, axis]), table[3, axis])
    return middles, ends
