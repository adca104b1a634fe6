"""Longer work, which under a deadline is done in the time that the control cycles can spare."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from raycmax.common.background import Background
from raycmax.workers.threads import one_thread

Result = TypeVar("Result")


class Slices:
    """One job at a time, each a function of frozen inputs."""

    def __init__(self) -> None:
        self._job: tuple[Callable[[], Any], Future[Any]] | None = None
        self._background: Background | None = None

    def go_live(self, name: str, piece_seconds: float) -> None:
        """From now on, jobs wait for `run_until`."""
        self._background = Background(self._work, name, piece_seconds)

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        self.cancel()
        self._job = job, (future := Future[Result]())
        if not self._background:
            self._work()
        return future

    def run_until(self, deadline: float = math.inf, insist: bool = False) -> None:
        """With `insist`, a piece that is too long is done all the same, or it would never be."""
        if self._job and (background := self._background):
            insist &= background.next_piece_seconds > deadline - time.perf_counter()
            background.run_until(deadline, at_least_once=insist)

    def cancel(self) -> None:
        if self._job and self._background:
            self._background.break_off()
        self._job = None

    def stop(self) -> None:
        """Drop what is unfinished. Later jobs are done at once."""
        self.cancel()
        if background := self._background:
            self._background = None
            background.stop()

    def _work(self) -> bool:
        if self._job:
            job, future = self._job
            try:
                with one_thread():
                    future.set_result(job())
            except Exception as error:
                future.set_exception(error)
            finally:
                self._job = None
        return False
