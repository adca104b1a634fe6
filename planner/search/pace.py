"""The clock of one search: how wide its next round may be, and word of it if it takes long."""

import logging
import math
import sys
import time

from raycmax.common.background import in_background, pause

logger = logging.getLogger(__name__)

FIRST_REPORT_SECONDS = 5.0
_SHARE = 0.5
"""Of the time that is left, what one round may take."""


class Progress:
    """Of all the searches that share so many expansions."""

    def __init__(self, budget: float) -> None:
        self._budget, self._began = budget, 0.0
        self._expanded, self._report_after = 0, FIRST_REPORT_SECONDS

    def note(self, expanded: int, now: float) -> None:
        if not self._expanded:  # the first round may have compiled
            self._began = now
        self._expanded += expanded
        if now - self._began >= self._report_after:
            self._report_after = max(2 * self._report_after, now - self._began)
            logger.warning(
                "Still searching after %.0f s: %s of at most %s states are expanded. The settings expansions "
                "and deadline_ms bound a search, and workers share a slow model's calls.",
                *(now - self._began, f"{self._expanded:,}", f"{self._budget:,}"),
            )


class Pace:
    def __init__(self, deadline: float | None, progress: Progress, costly: bool) -> None:
        self._deadline, self._progress = deadline, progress
        # A costly model pauses within a round, whose width the workers need.
        self._piece = background.piece_seconds if (background := in_background()) and not costly else math.inf
        self._last = time.perf_counter()

    def affordable(self, expanded: int) -> int:
        """After a round of so many states, how many the next one has time for. With 0, the search ends."""
        now = time.perf_counter()
        taken = now - self._last
        self._progress.note(expanded, now)
        pause()
        self._last = now = time.perf_counter()
        seconds = self._piece if self._deadline is None else _SHARE * (self._deadline - now)
        return 0 if seconds <= 0 else max(1, int(min(seconds * expanded / max(taken, 1e-9), sys.maxsize / 2)))
