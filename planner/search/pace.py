"""The clock of one search: how wide its next round may be, and word of it if it takes long."""

import logging
import sys
import time

logger = logging.getLogger(__name__)

FIRST_REPORT_SECONDS = 5.0
_SHARE = 0.5
"""Of the time that is left, what one round may take."""


class Pace:
    def __init__(self, deadline: float | None, budget: int) -> None:
        self._deadline, self._budget = deadline, budget
        self._began = self._last = time.perf_counter()
        self._expanded, self._report_after = 0, FIRST_REPORT_SECONDS

    def affordable(self, expanded: int) -> int:
        """After a round of so many states, how many the next one has time for. With 0, the search ends."""
        now = time.perf_counter()
        if not self._expanded:  # the first round may have compiled
            self._began = now
        taken, self._last = now - self._last, now
        self._expanded += expanded
        if now - self._began >= self._report_after:
            self._report_after = max(2 * self._report_after, now - self._began)
            logger.warning(
                "Still searching after %.0f s: %s of at most %s states are expanded. The settings expansions "
                "and deadline_ms bound a search, and workers share a slow model's calls.",
                *(now - self._began, f"{self._expanded:,}", f"{self._budget:,}"),
            )
        if self._deadline is None:
            return sys.maxsize
        left = self._deadline - now
        return 0 if left <= 0 else max(1, int(_SHARE * left * expanded / max(taken, 1e-9)))
