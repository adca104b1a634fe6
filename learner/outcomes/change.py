"""How fast the world changes, and so how long what was seen of it holds."""

import math
from typing import NamedTuple


class _Constants(NamedTuple):
    flukes: int = 2
    """A door or two that closed say nothing about the rest of the world."""
    confirmed: float = 4.0
    """In a nearly fixed world, how much longer a block lasts each time that it is found again."""


CHANGE = _Constants()


class Volatility(NamedTuple):
    """Compares how often a way that once worked is found blocked with how often a new one is.

    In a fixed world the first never happens. Where everything moves between trips, both are as frequent.
    """

    new_tries: int = 0
    new_blocked: int = 0
    known_tries: int = 0
    """Of ways that worked on an earlier trip."""
    known_blocked: int = 0

    def counting(self, worked_before: bool, blocked: bool) -> "Volatility":
        if worked_before:
            return self._replace(known_tries=self.known_tries + 1, known_blocked=self.known_blocked + blocked)
        return self._replace(new_tries=self.new_tries + 1, new_blocked=self.new_blocked + blocked)

    @property
    def persistence(self) -> float:
        """The chance that a place is on one trip as it was on the last."""
        if self.known_blocked <= CHANGE.flukes:
            return 1.0
        new = (self.new_blocked + 1) / (self.new_tries + 1)
        return max(1 - (self.known_blocked - CHANGE.flukes) / self.known_tries / new, 0.01)

    @property
    def lifetime(self) -> float:
        """After how many trips a blocked way has more likely opened than not."""
        return math.ceil(math.log(0.5) / math.log(self.persistence)) if self.persistence < 1 else math.inf
