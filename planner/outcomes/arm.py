"""The outcome model of an arm: how its joints miss their controls, where its tip really is, and what it has
touched. B is the batch and J the joints."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.experience.step import Step
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.guesses import BOX, GUESSES, gaps_at, packed
from raycmax.planner.outcomes.model import NO_DOUBT, Boldness, Doubt, Failures, Moves, Prices


class _Constants(NamedTuple):
    sag: float = 0.03
    """The likely size of each cause of a joint's miss, in radians for a metre's lever;"""
    friction: float = 0.003
    lag: float = 0.3
    """and as a share of its control, or of the step before."""
    offset: float = 0.01
    play: float = 0.005
    """Likewise in metres for the tool; and in metres and radians for each link."""
    continued: float = 0.2
    """A state continues the last step if it is within this share of the largest control."""
    alike: float = 0.1
    """Two moves are the same if they start within that share, and differ by that many radians in
    direction."""


ARM = _Constants()


def levers(arm: Arm, states: Floats) -> Floats:
    """(B, J, 5) the torques on the joints of a load at the tip, and of one beside it along each axis; and
    those of the arm's own weight."""
    tips = arm.tips(frames := arm.frames(states))
    slopes, own = arm.jacobians(frames, tips[..., 3]), np.zeros((len(states), len(arm)))
    beside = slopes[:, 3, :, None] * tips[:, None, 1, :3] - slopes[:, 4, :, None] * tips[:, None, 0, :3]
    for link, (*centre, mass) in enumerate(arm.weights[1:], 1):
        own += mass * arm.jacobians(frames, frames[:, link] @ [*centre, 1], link)[:, 2]
    return np.dstack([slopes[:, 2], 0.1 * beside, own / (arm.weights[1:, 3].sum() + 1e-9)])


def causes_of_misses(arm: Arm, states: Floats, controls: Floats, before: Floats) -> Floats:
    """(B, J, F), each times its likely size. `before` (B, J, 2) is the last step's control and its move.

    A servo that is aimed from the measured position misses by its sag, and one that adds up its controls by
    the change in that.
    """
    starts = arm.positions(states)
    was, then = np.split(levers(arm, np.vstack([starts, starts + controls])), 2)
    own = ARM.friction * np.sign(controls), ARM.friction * np.ones(controls.shape), ARM.lag * controls
    return np.dstack([*own, ARM.lag * before, ARM.sag * then, ARM.sag * (then - was)])


def causes_of_offsets(arm: Arm, frames: Floats) -> Floats:
    """(B, L, 3, 4) -> (B, 3, F) likewise for the tip: a shift of the tool, shifts and then turns of each link
    in its parent, and each joint's giving way to a load."""
    tips, links = arm.tips(frames), arm.solid.links
    carrying, link = np.zeros(len(links)), arm.hand
    while link:
        carrying[link], link = 1, links["parent"][link]
    axes = (frames[:, links["parent"], :, :3].mT * carrying[:, None, None])[:, 1:]
    turns = np.cross(axes, (tips[:, None, :, 3] - frames[:, 1:, :, 3])[:, :, None])
    slopes = arm.jacobians(frames, tips[..., 3])[:, :3]
    moved = np.concatenate([axes, turns], axis=1).reshape(len(frames), -1, 3).mT
    return np.dstack([ARM.offset * tips[..., :3], ARM.play * moved, ARM.play * slopes * slopes[:, 2:] / 2])


def step_before(arm: Arm, rows: Array, continued: Bools) -> Floats:
    """(N, J, 2) the controls and the moves of logged steps, or 0 where the next has no use for them."""
    both = np.dstack([rows["control"], arm.difference(rows["next_state"], rows["state"])])
    return np.asarray(both * (continued & ~were_stopped(rows))[:, None, None])


def were_stopped(rows: Array) -> Bools:
    """By a contact, or without one, as by a load that is too heavy."""
    return np.asarray(rows["contact"] | rows["jolted"] | rows["fell"])


def largest_control(model: CheckedModel) -> float:
    assert model.bounds
    return float(model.bounds.high.min())


@dataclass(frozen=True, eq=False)
class ArmOutcomes:
    arm: Arm
    """As it has been calibrated."""
    steps: int = 0
    """The number of the last that it was fitted to."""
    misses: Floats | None = None
    largest: Floats | float = 0.0
    """(J, F) the weights of `causes_of_misses`, and (J,) the most that is expected of each joint."""
    offsets: Floats | None = None
    """(F,) those of `causes_of_offsets`."""
    stray: float = 0.0
    """The metres by which the arm may end beside where it is expected."""
    boxes: Floats = field(default_factory=lambda: np.zeros((0, GUESSES, BOX)))
    stopped: Floats = field(default_factory=lambda: np.zeros((0, 2, 1)))
    """(M, 2, J) where each move that those explain ended, and what was left of it."""
    failed_steps: Ints | tuple[()] = ()

    falls = None
    changing = veers = suspects = False

    @cached_property
    def guesses(self) -> Array:
        return packed(self.boxes)

    @cached_property
    def failures(self) -> Failures:
        steps = np.array(self.failed_steps, np.int64)
        return Failures(steps, np.zeros(len(steps), bool), np.zeros(len(steps), bool))

    def continues(self, model: CheckedModel, rows: Array, state: Floats) -> bool:
        if not len(rows) or rows[-1]["fell"]:
            return False
        apart = np.abs(self.arm.difference(state, rows[-1]["next_state"])).max()
        return bool(apart <= ARM.continued * largest_control(model))

    def before(self, model: CheckedModel, rows: Array, state: Floats) -> Floats:
        """(1, J, 2) for an arm that is in this state after the logged steps."""
        if self.misses is None or not self.continues(model, rows, state):
            return np.zeros((1, len(self.arm), 2))
        return step_before(self.arm, rows[-1:], np.ones(1, bool))

    def miss(self, states: Floats, controls: Floats, before: Floats) -> Floats:
        """(B, J) what each control's move is expected to exceed it by."""
        if self.misses is None:
            return np.zeros(controls.shape)
        causes = causes_of_misses(self.arm, states, controls, before)
        return np.asarray((causes * self.misses).sum(axis=2).clip(np.negative(self.largest), self.largest))

    def offset(self, frames: Floats) -> Floats:
        """(B, L, 3, 4) -> (B, 3) from the model's tip to the real one."""
        if self.offsets is None:
            return np.zeros((len(frames), 3))
        return causes_of_offsets(self.arm, frames) @ self.offsets

    def states_at(self, positions: Floats, axes: int) -> Floats:
        """(B, J) -> (B, D) with the tip where it is expected, if states have it."""
        if axes == len(self.arm):
            return positions
        frames = self.arm.frames(positions)
        return np.hstack([positions, self.arm.tips(frames)[..., 3] + self.offset(frames)])

    def gaps(self, states: Floats) -> Array:
        """(B, K, N) from each guess."""
        if not len(self.boxes):
            return np.zeros((len(states), 0, GUESSES), np.float32)
        return gaps_at(self.arm.balls, self.arm.frames(states), self.guesses)

    def repeats(self, model: CheckedModel, state: Floats, move: Floats) -> bool:
        """Whether this move (J,) is one that has been stopped."""
        if not len(self.stopped):
            return False
        ends, ways = self.stopped.swapaxes(0, 1)
        near = np.abs(self.arm.difference(ends, state)).max(axis=1) < ARM.alike * largest_control(model)
        straight_on = np.cos(ARM.alike) * np.linalg.norm(ways, axis=1) * np.linalg.norm(move)
        return bool((near & (ways @ move > straight_on)).any())

    def expect(self, model: CheckedModel, moves: Moves, doubt: Doubt = NO_DOUBT) -> None:
        """As an `OutcomeModel`, it answers for the basic controls and an arm that starts from rest."""
        controls = self.arm.difference(moves.next_states, moves.states[:, None]).reshape(-1, len(self.arm))
        starts = self.arm.positions(moves.states).repeat(moves.costs.shape[1], axis=0)
        ends = starts + controls + self.miss(starts, controls, np.zeros((*controls.shape, 2)))
        moves.next_states[:] = self.states_at(ends, model.space.axes).reshape(moves.next_states.shape)

    def _chances(self, moves: Moves) -> Floats:
        gaps = self.gaps(moves.next_states.reshape(moves.costs.size, -1))
        return np.asarray((gaps < 0).mean(axis=2).sum(axis=1).reshape(moves.costs.shape))

    def stops(self, model: CheckedModel, moves: Moves) -> Bools:
        return self._chances(moves) > 0.5

    def predict(
        self,
        model: CheckedModel,
        moves: Moves,
        goals: Floats,
        prices: Prices,
        boldness: Boldness,
        robot: Floats | None = None,
    ) -> None:
        self.expect(model, moves)
        moves.costs[:] += prices.collision * self._chances(moves)

    def retries(self, model: CheckedModel, state: Floats, action: int, doubt: Doubt) -> bool:
        return False

    def failed(self, step: Step, number: int) -> bool:
        return step.contact or step.fell or step.jolted
