"""Ctrl-C and SIGTERM unwind a command, so that it saves and ends its workers."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from raycmax.common.errors import StorageError

_RESEND_SECONDS = 0.05


class Interrupted(BaseException):
    """Its argument is the signal's number."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Raises `Interrupted` on a signal, also where the code that it lands in would lose that exception."""
    received: list[int] = []
    report_unraisable = sys.unraisablehook

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.append(number)
        raise Interrupted(number)

    def resend(unraisable: Any) -> None:
        """Python drops what is raised in a finaliser or in a callback from C, as Numba's are."""
        if isinstance(unraisable.exc_value, Interrupted):
            timer = threading.Timer(_RESEND_SECONDS, os.kill, (os.getpid(), received[-1]))
            timer.daemon = True
            timer.start()
        else:
            report_unraisable(unraisable)

    handlers = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    sys.unraisablehook = resend
    try:
        yield
    except Exception as error:
        # NumPy, for one, replaces it with an error of its own. A failure to save must still be told.
        if received and not isinstance(error, StorageError):
            raise Interrupted(received[-1]) from None
        raise
    finally:
        sys.unraisablehook = report_unraisable
        for number, handler in handlers.items():
            signal.signal(number, handler)
