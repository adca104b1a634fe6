"""The outcome model for continuous controls: the motion, how far to trust it, and what has ended badly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.experience.step import Step, links
from raycmax.planner.model.body import Body
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.model import NO_DOUBT, Boldness, Doubt, Failures, Moves, Prices
from raycmax.planner.outcomes.motion import Motion, Rollouts
from raycmax.planner.outcomes.motion_inputs import MOTION
from raycmax.planner.outcomes.patches import Patches
from raycmax.planner.outcomes.trust import Trust


def recall(model: CheckedModel, motion: Motion, rows: Array) -> Array:
    """`Motion.memories` of logged steps."""
    assert model.bounds
    body, states = motion.body, rows["state"]
    errors = body.space.difference(rows["next_state"], states + rows["model_move"])
    # What an obstacle or a blow did to one step is not expected of the next. Two jolts in a row are a slide.
    jolted = np.pad(rows["jolted"], 1)
    struck = rows["contact"] | (jolted[1:-1] & ~jolted[:-2] & ~jolted[2:])
    errors[struck] = (rows["expected_move"] - rows["model_move"])[struck]
    records = motion.records(states, model.bounds.commands(rows["control"]), rows["model_move"], errors)
    blanks = motion.records(states, np.tile(body.trim, (len(rows), 1)), rows["drift"], 0 * errors)
    return motion.memories(records, blanks, links(rows))


@dataclass(frozen=True, eq=False)
class ControlOutcomes:
    """As an `OutcomeModel`, it answers for the basic controls and a robot without a past."""

    motion: Motion
    trust: Trust
    patches: Patches | None = None
    excesses: Floats | None = None
    """(M, Z + 1) half-spaces of manners, for the falls that were the manner's fault: a normal, and an
    offset."""
    failed_steps: Ints | tuple[()] = ()

    falls = None
    changing = veers = suspects = False

    @property
    def body(self) -> Body:
        return self.motion.body

    @cached_property
    def failures(self) -> Failures:
        steps = np.array(self.failed_steps, np.int64)
        return Failures(steps, np.zeros(len(steps), bool), np.zeros(len(steps), bool))

    def continues(self, rows: Array, state: Floats) -> bool:
        """Whether a robot in this state goes on from the last logged step, even into another repetition."""
        if not len(rows) or (rows[-1]["terminated"] and not rows[-1]["arrived"]):
            return False
        # The state may have been measured anew since, with noise.
        body = self.body
        gaps = np.abs(body.space.difference(state, rows[-1]["next_state"]))
        return bool((gaps < np.maximum(2 * body.units, body.spans / 2))[body.own].all())

    def memory(self, model: CheckedModel, rows: Array, state: Floats) -> Array:
        """(L, R) of a robot that is in this state after the logged steps."""
        if self.continues(rows, state):
            return np.asarray(recall(model, self.motion, rows[-MOTION.recalled :])[-1])
        return np.asarray(self.blank_memories(model, state[None])[0])

    def blank_memories(self, model: CheckedModel, states: Floats) -> Array:
        """(B, L, R)"""
        drifts, trims = self.body.drifts(model, states), np.tile(self.body.trim, (len(states), 1))
        return self.motion.records(states, trims, drifts, 0 * drifts)[:, None].repeat(MOTION.lags + 1, axis=1)

    def hold_basics(self, model: CheckedModel, states: Floats, steps: int) -> Rollouts:
        """From each of B states, each of the A basic controls for some steps: B A rollouts."""
        assert model.bounds
        basics = model.bounds.basics
        memories = self.blank_memories(model, states).repeat(len(basics), axis=0)
        commands = np.tile(basics, (steps, len(states), 1))
        return self.motion.roll(model, states.repeat(len(basics), axis=0), memories, commands)

    def collisions(self, rollouts: Rollouts) -> Floats:
        """(T, B) the chance that each step meets a known obstacle, or repeats the manner of a fall."""
        chances = np.zeros(rollouts.costs.shape)
        if self.patches:
            places = rollouts.states[..., self.body.places] / self.body.unit
            starts, ends = (each.reshape(chances.size, -1) for each in (places[:-1], places[1:]))
            chances += self.patches.chances(starts, ends).reshape(chances.shape)
        if self.excesses is not None:
            chances += (rollouts.manners @ self.excesses[:, :-1].T - self.excesses[:, -1]).max(axis=2).clip(0)
        return chances

    def expect(self, model: CheckedModel, moves: Moves, doubt: Doubt = NO_DOUBT) -> None:
        moves.next_states[:] = (
            self.hold_basics(model, moves.states, 1).states[1].reshape(moves.next_states.shape)
        )
        moves.costs[~model.is_valid(moves.next_states)] = np.inf

    def _chances(self, model: CheckedModel, moves: Moves) -> Floats:
        return self.collisions(self.hold_basics(model, moves.states, 1)).reshape(moves.costs.shape)

    def stops(self, model: CheckedModel, moves: Moves) -> Bools:
        return self._chances(model, moves) > 0.5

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
        moves.costs[:] += prices.collision * self._chances(model, moves)

    def retries(self, model: CheckedModel, state: Floats, action: int, doubt: Doubt) -> bool:
        return False

    def failed(self, step: Step, number: int) -> bool:
        return step.contact or step.fell
