"""Catches a caller who writes a step's end over the array that held its start."""

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.driver.arguments import same_buffer


class LastSeen:
    """The caller's object that last told where the robot is, and what it held then."""

    def __init__(self) -> None:
        self._seen: tuple[ArrayLike, Array] | None = None

    def keep(self, given: ArrayLike, measured: Array) -> None:
        self._seen = given, measured.copy()

    def clear(self) -> None:
        self._seen = None

    def require_own_start(self, given: ArrayLike, measured: Array, measured_next: Array) -> None:
        if not (self._seen and same_buffer(given, self._seen[0])):
            return
        if np.array_equal(measured, measured_next) and not np.array_equal(measured, self._seen[1]):
            raise InputError(
                f"state was overwritten with next_state {measured.tolist()}, and held "
                f"{self._seen[1].tolist()} before; pass a copy of the state from before the move"
            )
