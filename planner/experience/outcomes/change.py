"""How fast the world changes, and so how long what was seen of it holds."""

import math

from raycmax.common.saving import Saved

_FLUKES = 2
"""A door or two that closed say nothing about the rest of the world."""


class Volatility(Saved):
    """Compares how often a way that once worked is found blocked with how often a new one is.

    In a fixed world the first never happens. Where everything moves between trips, both are as frequent.
    """

    saved = ("tries", "blocked")

    def __init__(self) -> None:
        self.tries, self.blocked = [0, 0], [0, 0]
        """Of new ways, and of those that worked on an earlier trip."""

    def count(self, worked_before: bool, blocked: bool) -> None:
        self.tries[worked_before] += 1
        self.blocked[worked_before] += blocked

    @property
    def persistence(self) -> float:
        """The chance that a place is on one trip as it was on the last."""
        if self.blocked[1] <= _FLUKES:
            return 1.0
        new, known = (self.blocked[0] + 1) / (self.tries[0] + 1), (self.blocked[1] - _FLUKES) / self.tries[1]
        return max(1 - known / new, 0.01)

    @property
    def lifetime(self) -> float:
        """After how many trips a blocked way has more likely opened than not."""
        return math.ceil(math.log(0.5) / math.log(self.persistence)) if self.persistence < 1 else math.inf
