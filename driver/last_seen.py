"""Catches a caller who writes a step's end over the array that held its start."""

import logging

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array
from raycmax.driver.arguments import same_buffer

_log = logging.getLogger(__name__)


class LastSeen:
    """The caller's object that last told where the robot is, and what it held then."""

    def __init__(self) -> None:
        self._seen: tuple[ArrayLike, Array] | None = None
        self._warned = False

    def keep(self, given: ArrayLike, measured: Array) -> None:
        self._seen = given, measured.copy()

    def clear(self) -> None:
        self._seen = None

    def start_of_step(self, given: ArrayLike, measured: Array, measured_next: Array) -> Array:
        """`measured`, unless the caller has written the step's end over its start."""
        if not (self._seen and same_buffer(given, self._seen[0])):
            return measured
        before = self._seen[1]
        if np.array_equal(measured, before) or not np.array_equal(measured, measured_next):
            return measured
        if not self._warned:
            self._warned = True
            _log.warning(
                "observe's state was overwritten with next_state %s, so the step is taken to start at %s, "
                "which that array held before; pass a copy of the state",
                measured.tolist(),
                before.tolist(),
            )
        return before
