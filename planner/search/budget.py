"""What the searches of one decision may spend together."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import View
from raycmax.planner.search.pace import Progress

_RESERVE = 8
"""A search leaves one in so many of the remaining expansions, for what is tried if it finds no way."""


@dataclass(eq=False)
class Budget:
    """Even when it is spent, a search expands its first state, so that there is an action."""

    expansions: float = math.inf
    deadline: float | None = None
    """A `time.perf_counter` reading."""
    allowance: float = math.inf
    """Expansions after which the robot should move, as if at a deadline."""
    whole: "Budget | None" = None
    """The budget that this is part of, and that is charged too."""
    spent: int = 0

    def part(self, expansions: int) -> "Budget":
        return Budget(expansions, self.deadline, self.allowance - self.spent, self)

    @cached_property
    def _progress(self) -> Progress:
        return Progress(self.expansions)

    @property
    def out_of_time(self) -> bool:
        late = self.deadline is not None and time.perf_counter() >= self.deadline
        return late or self.spent >= self.allowance

    def search(
        self, view: View, state: Floats, goal: Floats, limits: Limits, allowed: Bools | None = None
    ) -> SearchResult:
        """One search. `allowed` (A,) restricts the first action."""
        found = self._search(view, state, goal, limits, allowed)
        if allowed is not None and found.actions[0] < 0:  # the only way may be to wait, or to step back
            found = self._search(view, state, goal, replace(limits, reenter=True), allowed)
        return found

    def _search(
        self, view: View, state: Floats, goal: Floats, limits: Limits, allowed: Bools | None
    ) -> SearchResult:
        most = min(self.allowance - self.spent, (self.expansions - self.spent) * (1 - 1 / _RESERVE))
        if most < limits.expansions or self.deadline is not None:
            most = max(1, math.ceil(min(most, limits.expansions)))
            limits = replace(limits, expansions=most, deadline=self.deadline)
        if self.expansions < math.inf:
            limits = replace(limits, progress=self._progress)
        found = view.search(state[None], goal[None], limits, allowed)
        self.charge(int(found.expansions[0]))
        return found

    def charge(self, expansions: int) -> None:
        self.spent += expansions
        if self.whole:
            self.whole.charge(expansions)
