"""Steps that stand in for the robot's own until it has tried their like: other robots', and slow turns.

On slow turns the model is taken to be right. A robot that has only understeered at speed would otherwise
conclude that it cannot take a hairpin at all.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from raycmax.common.arrays import Array
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.motion import Motion
from raycmax.planner.outcomes.motion_inputs import MOTION


class _Constants(NamedTuple):
    turns: int = 64
    steps: int = 12
    """For which a command is held, so that the turn is steady."""
    throttle: float = 0.25
    """The most, as a share of the way from the trim to a bound."""
    untried: float = 0.2
    """The distance from all real manners at which one counts."""
    compared: int = 200
    unexplained: float = 0.25
    """Of the squared errors of so many latest steps, the most that another robot's may leave."""


ANCHORS = _Constants()


class Anchors(NamedTuple):
    inputs: Array
    errors: Array
    manners: Array

    def joined(self, others: Iterable["Anchors"]) -> "Anchors":
        return Anchors(*map(np.concatenate, zip(self, *others, strict=True)))

    def agrees(self, manners: Array, errors: Array) -> bool:
        """Whether another robot errs as this one does, where their manners (N, Z) are most alike. The steps
        of an unlike body would spoil the fit to its own."""
        if not len(manners):
            return True
        apart = cdist(manners[-ANCHORS.compared :], self.manners)
        alike = apart.min(axis=1) <= np.median(apart.min(axis=1))
        own, theirs = errors[-ANCHORS.compared :][alike], self.errors[apart.argmin(axis=1)[alike]]
        return bool(np.square(own - theirs).sum() < ANCHORS.unexplained * np.square(own).sum())

    def untried(self, tried: Array) -> "Anchors":
        """Those that are far from all these manners (M, Z)."""
        far = cdist(self.manners, tried).min(axis=1, initial=np.inf) > ANCHORS.untried
        return Anchors(*(each[far] for each in self))


def slow_turns(model: CheckedModel, motion: Motion) -> Anchors:
    """`motion` corrects nothing. There are none for a robot without a heading."""
    body, rng = motion.body, np.random.default_rng(0)
    assert model.bounds
    changes = rng.uniform(-1, 1, (ANCHORS.turns, len(body.trim))) - body.trim
    steered = changes @ np.outer(body.steering[0], body.steering[0])
    commands = (body.trim + steered + ANCHORS.throttle * (changes - steered)).clip(-1, 1)
    memory = np.zeros((MOTION.lags + 1, len(body.trim) + 2 * body.space.axes), np.float32)
    driven = motion.roll(model, body.rest, memory, np.tile(commands, (ANCHORS.steps, 1, 1)))
    states, moves = driven.states[-2], body.space.difference(driven.states[-1], driven.states[-2])
    memories = motion.records(states, commands, moves, 0 * moves)[:, None].repeat(len(memory), axis=1)
    kept = (driven.costs[-1] < np.inf) & bool(body.turned)
    inputs, errors = motion.inputs(states, commands, moves, memories), np.zeros(moves.shape, np.float32)
    return Anchors(inputs[kept], errors[kept], driven.manners[-1][kept])
