"""How a robot's moves, and its poses, trail behind its commands.

A command acts some steps late, and then takes over only part of the motion. So a move is a mixture of what
the model says, in the present state, of the recent actions. Their weights are called shares.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.model import Moves


@dataclass(frozen=True)
class Lag:
    """It is true if there is any."""

    delay: int = 0
    """The steps before a command begins to act."""
    kept: float = 0.0
    """The share of the motion that a step carries over from the one before."""
    stale: int = 0
    """How often in a row a pose may come again although the robot has moved."""
    period: int = 1
    """The steps from one fresh pose to the next, if that is regular."""

    def __bool__(self) -> bool:
        return bool(self.delay or self.kept or self.stale)

    def weights(self, count: int) -> Floats:
        """(count,) in a move, those of its own command and of the ones before it."""
        ages = np.arange(count) - self.delay
        return np.asarray((ages >= 0) * (1 - self.kept) * self.kept ** ages.clip(0))

    def blend(self, model: CheckedModel, moves: Moves, shares: Floats) -> None:
        """Turn the model's moves into those of a robot whose last move had these `shares` (B, A)."""
        if self.kept:
            states, next_states, costs = moves
            ways = model.space.moves(*moves)[0]
            ends = states[:, None] + self.kept * shares[:, None] @ ways + (1 - self.kept) * ways
            next_states[:] = snapped(model.raw, ends.reshape(-1, ends.shape[2])).reshape(ends.shape)
            costs[~model.is_valid(next_states)] = np.inf

    def shares_after(self, shares: Floats) -> Floats:
        """(B, A) -> (B, A, A) once each action has acted."""
        return self.kept * shares[:, None] + (1 - self.kept) * np.eye(shares.shape[1])


NO_LAG = Lag()


class Underway(NamedTuple):
    """What the robot's latest pose does not show."""

    pose: Floats
    commands: Ints
    """The recent actions, the latest first."""
    unseen: int
    """How many steps it has made since that pose was fresh."""
    seen: int
    """The number of the step before those."""
