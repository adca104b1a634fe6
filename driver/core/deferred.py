"""A strategy's longer work, which under a deadline is done in the time that the control cycles can spare."""

import math
import time
from collections import deque
from collections.abc import Callable

from raycmax.common.background import Background
from raycmax.workers.threads import one_thread


class DeferredJobs:
    """Does them in their order."""

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._background: Background | None = None

    def go_live(self, name: str, piece_seconds: float) -> None:
        """From now on, jobs wait for `run_until`."""
        self._background = Background(self._next, name, piece_seconds)

    def __len__(self) -> int:
        return len(self._jobs)

    def add(self, job: Callable[[], None]) -> None:
        if self._background:
            self._jobs.append(job)
        else:
            job()

    def run_until(self, deadline: float, insist: bool = False) -> None:
        """With `insist`, a piece that is too long is done all the same, or it would never be."""
        if not (self._jobs and (background := self._background)):
            return
        insist &= background.next_piece_seconds > deadline - time.perf_counter()
        background.run_until(deadline, at_least_once=insist)
        error, background.error = background.error, None
        if error:
            raise error

    def finish(self) -> None:
        self.run_until(math.inf)

    def cancel(self) -> None:
        if self._jobs and self._background:
            self._background.break_off()
            self._jobs.clear()

    def stop(self) -> None:
        """Drop what is unfinished. Later jobs are done at once."""
        self.cancel()
        if background := self._background:
            self._background = None
            background.stop()

    def _next(self) -> bool:
        try:
            with one_thread():
                self._jobs[0]()
        finally:
            self._jobs.popleft()
        return bool(self._jobs)
