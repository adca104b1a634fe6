"""Running one job, in the same way in the driver and in an actor."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from raycmax.common.errors import RaycmaxError, WorkerError
from raycmax.workers.threads import one_thread

ModelSource = Callable[[], Any]
"""A function that builds the model."""


@dataclass(frozen=True)
class JobResult:
    """A job's result or else its error, and the seconds it ran for."""

    result: Any = None
    error: RaycmaxError | None = None
    seconds: float = 0.0

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result


def as_raycmax_error(error: BaseException, doing: str) -> RaycmaxError:
    """Our own errors explain themselves. Any other is wrapped, with its traceback in the message."""
    if isinstance(error, RaycmaxError):
        return error
    wrapped = WorkerError(f"{doing} failed:\n{''.join(traceback.format_exception(error)).rstrip()}")
    wrapped.__cause__ = error
    return wrapped


def run_job(job: Callable[..., Any], *arguments: Any) -> JobResult:
    """Run and time `job` on one thread."""
    with one_thread():
        start = time.perf_counter()
        try:
            return JobResult(job(*arguments), seconds=time.perf_counter() - start)
        except Exception as error:
            return JobResult(error=as_raycmax_error(error, "a job"), seconds=time.perf_counter() - start)
