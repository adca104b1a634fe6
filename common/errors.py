"""The errors that raycmax raises on purpose."""

from typing import Any


class RaycmaxError(Exception):
    """The base of all of them. The message is complete without a traceback."""


class InputError(RaycmaxError, ValueError):
    """A file, setting or argument is wrong. The message names it and the cause."""


class ModelError(InputError):
    """The model broke its contract: a wrong shape, a NaN, a cost that is not positive."""


class OutOfReach(InputError):
    """A pose is too far from every valid state to stand for one. `nearest` (B, D) ignores the reach."""

    def __init__(self, message: str, nearest: Any = None) -> None:
        super().__init__(message)
        self.nearest = nearest


class WorkerError(RaycmaxError):
    """A job failed on a worker, or the workers could not be started."""


class Stuck(RaycmaxError):
    """The agent knows no way on from this state."""


class StorageError(RaycmaxError, OSError):
    """A record or a checkpoint could not be written. What was on disk before is unharmed."""
