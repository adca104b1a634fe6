"""One real step, next to what the model predicted for it."""

from dataclasses import dataclass
from typing import Literal

from raycmax.common.arrays import Bools, Floats

Outcome = Literal["goal", "step-limit", "stuck", "terminated", "aborted"]
"""How a repetition ended."""


@dataclass(frozen=True)
class Step:
    """States are (D,), with sensor jitter taken out."""

    state: Floats
    action: int
    cost: float
    cost_measured: bool
    """If not, it is the model's."""
    next_state: Floats
    goal: Floats | None
    """None in a log that is replayed before any goal was given."""
    fell: bool
    """The world ended the repetition away from the goal."""
    predicted: Floats
    predicted_cost: float
    """inf where the model forbids the action."""
    resembles: Bools
    """(A + 1,) the actions for which the model predicts this very outcome; the last is standing still,
    which is also what a forbidden one is taken to do."""
    misplaced: bool
    """The robot is not where the model said: the papers' incorrect pair."""
    follows: bool
    """It starts where the previous step of this repetition ended."""
    measured: Floats | None = None
    """(2, D) the state and the next state as the sensors gave them."""

    @property
    def discrepancy(self) -> bool:
        """The next state or the cost is not the model's."""
        return not self.resembles[self.action]
