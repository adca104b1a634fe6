"""Work that is done in slices, by a thread that runs only while its owner lets it.

The two take turns, so they share objects without locks and never compete for the interpreter. The work calls
`pause` wherever it can be left standing.
"""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FORGETTING = 0.7
"""What a piece's longest time still counts after each quicker one."""
_current = threading.local()


class _Stopped(BaseException):
    """Unwinds the thread."""


class GivenUp(BaseException):
    """Raised in the work when it is broken off, or after a call for which its owner has stopped waiting."""


class Background:
    """Calls `work` again and again, until that returns False to say that there is nothing to do for now."""

    def __init__(self, work: Callable[[], bool], name: str, piece_seconds: float = math.inf) -> None:
        self.piece_seconds = piece_seconds
        """For work that can choose, how long to go on between pauses."""
        self.error: Exception | None = None
        """What the work raised last. It goes on at its next turn."""
        self._work, self._changed = work, threading.Condition()
        self._until, self._at_least_once = -math.inf, False
        self._running = self._resting = self._stopping = self._given_up = self._breaking_off = False
        self._call_began: float | None = None
        self._longest_call = 0.0
        self._seconds: dict[object, float] = {}
        """How long the piece that follows each `pause` takes."""
        self._site: object = None
        self._resumed = 0.0
        self._thread = threading.Thread(target=self._loop, name=name, daemon=True)
        self._thread.start()

    def release(self) -> None:
        """Let it work until `hold`."""
        with self._changed:
            self._until, self._resting = math.inf, False
            self._changed.notify_all()

    def hold(self, patience: float) -> None:
        """Wait for its next pause. In a `foreign_call`, wait for `patience` seconds more than is usual."""
        with self._changed:
            self._until = -math.inf
            self._await_pause(patience)

    def run_until(self, deadline: float, patience: float = math.inf, at_least_once: bool = False) -> None:
        """Let it do the pieces that are expected to end by this `time.perf_counter` reading, and wait."""
        with self._changed:
            self._until, self._resting, self._at_least_once = deadline, False, at_least_once
            if not self._running and self._may_go_on():
                self._running = True
                self._changed.notify_all()
            try:
                self._await_pause(patience)
            finally:
                self._until = -math.inf

    def break_off(self) -> None:
        """Unwind the call of `work` that stands at a pause."""
        if self._site is not None:
            self._breaking_off = True
            self.run_until(-math.inf, at_least_once=True)

    @property
    def next_piece_seconds(self) -> float:
        return self._seconds.get(self._site, 0.0)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join(None if self._call_began is None else 1 + self._longest_call)

    def _await_pause(self, patience: float) -> None:
        while self._running and not self._given_up:
            began, limit = self._call_began, patience + 2 * self._longest_call
            if began is not None and time.perf_counter() - began >= limit:
                self._given_up = True
            else:
                self._changed.wait(min(1.0, patience / 4))

    def _may_go_on(self) -> bool:
        fits = time.perf_counter() + self.next_piece_seconds <= self._until
        return not self._resting and (fits or self._at_least_once)

    def _pause(self, site: object) -> None:
        taken = time.perf_counter() - self._resumed
        self._seconds[self._site] = max(taken, _FORGETTING * self.next_piece_seconds)
        with self._changed:
            self._site, self._given_up = site, False
            if not self._may_go_on():
                self._running = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._stopping or self._running or self._may_go_on())
            self._running, self._at_least_once = True, False
            if self._stopping:
                raise _Stopped
        self._resumed = time.perf_counter()
        if self._breaking_off:
            self._breaking_off = False
            raise GivenUp

    def _loop(self) -> None:
        _current.background, self._resumed = self, time.perf_counter()
        while True:
            try:
                self._pause(None)
                self._resting = not self._work()
            except _Stopped:
                self._running = False
                return
            except GivenUp:
                continue
            except Exception as error:
                self.error, self._resting = error, True


def in_background() -> Background | None:
    """The one whose work this thread does."""
    return getattr(_current, "background", None)


def pause() -> None:
    """In a `Background`'s work, wait here unless there is time for the next piece. Elsewhere, do nothing."""
    if background := in_background():
        caller = sys._getframe(1)
        background._pause((caller.f_code, caller.f_lineno))


def slices(count: int, size: int = 100) -> Iterator[slice]:
    """Of `count` rows, with a `pause` before each."""
    for start in range(0, count, size):
        if background := in_background():
            caller = sys._getframe(1)
            background._pause((caller.f_code, caller.f_lineno))
        yield slice(start, start + size)


@contextmanager
def foreign_call() -> Iterator[None]:
    """In a `Background`'s work, around users' code, which may hang."""
    background: Background = _current.background
    background._call_began = began = time.perf_counter()
    try:
        yield
    finally:
        with background._changed:
            background._call_began, given_up = None, background._given_up
        if given_up:  # the owner has been at work meanwhile, perhaps in the same simulator
            background._resumed = time.perf_counter()
            background._pause(None)
            raise GivenUp
        background._longest_call = max(background._longest_call, time.perf_counter() - began)
