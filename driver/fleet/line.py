"""Carries a robot's mail: at once to a learner in this process, or in a thread that nobody waits for."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from raycmax.common.errors import RaycmaxError
from raycmax.driver.fleet.mailbox import Mailbox

logger = logging.getLogger(__name__)

Call = Callable[..., Any]
"""`call(method, *arguments)` of the central learner."""


class _Constants(NamedTuple):
    """In seconds."""

    period: float = 0.2
    """Between two exchanges, unless there is something urgent."""
    retry: float = 1.0
    silence: float = 3.0
    """After which the fleet's workers count as out of reach too."""


LINE = _Constants()


def calls_of(learner: Any) -> Call:
    """For one in this process."""
    return lambda method, *arguments: getattr(learner, method)(*arguments)


class Line:
    def __init__(self, name: str, call: Call, mailbox: Mailbox) -> None:
        self._name, self._call, self.mailbox = name, call, mailbox
        self._failing = False

    @property
    def in_reach(self) -> bool:
        return True

    def start(self) -> None:
        """The mailbox is ready."""

    def _exchange(self) -> bool:
        """Returns whether there is more to send or to fetch at once."""
        report = self.mailbox.report()
        try:
            bulletin = self._call("exchange", report)
        except RaycmaxError as error:
            if not self._failing:
                logger.warning(
                    "The robot %r goes on alone, and keeps its steps for later: %s", self._name, error
                )
            self._failing = True
            return False
        if self._failing:
            logger.warning("The robot %r has reached its fleet again.", self._name)
        self._failing = False
        self.mailbox.take(report, bulletin)
        return bulletin.more or self.mailbox.has_mail

    def ring(self, urgent: bool = False) -> None:
        """There may be mail."""
        while self._exchange():
            pass

    def flush(self, seconds: float) -> bool:
        """Wait for all mail, until nothing has moved for so long. Returns whether all is through."""
        self.ring()
        return not self._failing

    def close(self) -> None:
        if not self._failing:
            with suppress(RaycmaxError):
                self._call("leave", self.mailbox.ticket)


class Courier(Line):
    def __init__(self, name: str, call: Call, mailbox: Mailbox) -> None:
        super().__init__(name, call, mailbox)
        self._bell, self._changed = threading.Event(), threading.Condition()
        self._answered_at, self._closing = time.monotonic(), False
        self._settled_at = -1.0
        """When the latest exchange began that left nothing to do."""
        self._thread = threading.Thread(target=self._carry, name="raycmax courier", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def in_reach(self) -> bool:
        return not self._failing and time.monotonic() < self._answered_at + LINE.silence

    def _carry(self) -> None:
        while not self._closing:
            began = time.monotonic()
            self._bell.clear()
            more = self._exchange()
            if self._failing:
                time.sleep(LINE.retry)
                continue
            with self._changed:
                self._answered_at, self._settled_at = time.monotonic(), self._settled_at if more else began
                self._changed.notify_all()
            if not more:
                self._bell.wait(began + LINE.period - time.monotonic())

    def ring(self, urgent: bool = False) -> None:
        if urgent:
            self._bell.set()

    def flush(self, seconds: float) -> bool:
        began = time.monotonic()
        self._bell.set()
        with self._changed:
            while self._settled_at < began:
                if not self._changed.wait(seconds):
                    return False
                self._bell.set()
        return True

    def close(self) -> None:
        self._closing = True
        self._bell.set()
        if self.in_reach and self._thread.is_alive():
            self._thread.join(LINE.silence)
        if not self._thread.is_alive():
            super().close()
