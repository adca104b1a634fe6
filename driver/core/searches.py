"""The searches that choose the robot's actions, in this process."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from raycmax.common.arrays import Bools, Floats
from raycmax.driver.core.snapshots import Snapshots
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Rule, View


class Searches:
    """Keeps them to the deadline, counts their expansions, and remembers each rule's latest."""

    def __init__(self, raw_model: Any, snapshots: Snapshots, expansions: int) -> None:
        self._raw_model, self._snapshots, self._limits = raw_model, snapshots, Limits(expansions)
        self.expansions = 0
        """States expanded since the last real step."""
        self._latest: dict[int, tuple[bytes, SearchResult]] = {}
        self._deadline: float | None = None

    @contextmanager
    def within(self, milliseconds: float | None) -> Iterator[None]:
        self._deadline = time.perf_counter() + milliseconds / 1000 if milliseconds else None
        try:
            yield
        finally:
            self._deadline = None

    @property
    def out_of_time(self) -> bool:
        return self._deadline is not None and time.perf_counter() >= self._deadline

    def view(self, rule: Rule) -> View:
        return View(self._raw_model, self._snapshots.take(), rule)

    def search(
        self,
        rule: Rule,
        state: Floats,
        goal: Floats,
        allowed: Bools | None = None,
        limits: Limits | None = None,
    ) -> SearchResult:
        bounds = limits or self._limits
        if self._deadline is not None:
            bounds = replace(bounds, deadline=self._deadline)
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
