"""The searches that choose the robot's actions, in this process."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from raycmax.common.arrays import Bools, Floats
from raycmax.common.background import in_background
from raycmax.common.saving import Saved
from raycmax.driver.core.snapshots import Snapshots
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Rule, View


class Searches(Saved):
    """Keeps them to the deadline, counts their expansions, and remembers each rule's latest."""

    saved = ("first_expansions", "allowance")

    def __init__(self, model: Any, snapshots: Snapshots, expansions: int) -> None:
        self._model, self._snapshots, self._limits = model, snapshots, Limits(expansions)
        self.expansions = 0
        """States expanded since the last real step."""
        self.first_expansions = self.allowance = 0
        """The setting, and what it has grown to. 0 is no limit."""
        self._latest: dict[int, tuple[bytes, SearchResult]] = {}
        self._deadline: float | None = None
        self._enough: int | None = None

    @contextmanager
    def within(self, deadline: float | None) -> Iterator[None]:
        """Around the choice of an action, with a `time.perf_counter` reading."""
        self._deadline, self._enough = (
            deadline,
            self.expansions + self.allowance if self.allowance and not deadline else None,
        )
        try:
            yield
            if self._enough is not None and self.expansions >= self._enough:
                self.allowance = 2 * self.allowance * (2 * self.allowance < self._limits.expansions)
        finally:
            self._deadline = self._enough = None

    @property
    def deadline(self) -> float | None:
        """None for a search that runs in slices."""
        return None if in_background() else self._deadline

    @property
    def out_of_time(self) -> bool:
        if self._enough is not None and self.expansions >= self._enough:
            return True
        return (deadline := self.deadline) is not None and time.perf_counter() >= deadline

    def view(self, rule: Rule) -> View:
        return View(self._model, self._snapshots.take(), rule)

    def search(
        self,
        rule: Rule,
        state: Floats,
        goal: Floats,
        allowed: Bools | None = None,
        limits: Limits | None = None,
    ) -> SearchResult:
        bounds = limits or self._limits
        if self.deadline is not None:
            bounds = replace(bounds, deadline=self.deadline)
        if self._enough is not None:
            bounds = replace(
                bounds, expansions=max(1, min(bounds.expansions, self._enough - self.expansions))
            )
        found = self.view(rule).search(state[None], goal[None], bounds, allowed)
        if allowed is not None and found.actions[0] < 0:  # the only way may be to wait, or to step back
            found = self.view(rule).search(state[None], goal[None], replace(bounds, reenter=True), allowed)
        self.expansions += int(found.expansions[0])
        if allowed is None and limits is None:
            self._latest[id(rule)] = (state.tobytes() + goal.tobytes(), found)
        return found

    def search_again(self, rule: Rule, state: Floats, goal: Floats) -> SearchResult:
        query, found = self._latest.get(id(rule), (b"", None))
        return (
            found if found and query == state.tobytes() + goal.tobytes() else self.search(rule, state, goal)
        )

    def invalidate(self) -> None:
        """The remembered results no longer hold."""
        self._latest.clear()
