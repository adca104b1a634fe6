"""One rising time for all of a bag's messages, and how far each one's own clock is from it."""

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.driver.ros.bag import RESTART

_BACK = 0.25
"""Seconds by which messages may be out of order. A stamp that goes back further begins another drive."""
_APART = 1000.0
"""Seconds that are put between two drives."""
_FASTEST = 20.0
"""Times of receipt that advance this many times slower than the stamps are a converter's."""


class Clock:
    """That of the robot's odometry. It may be simulated, and so run slowly, pause or start again."""

    def __init__(self, received: Floats, stamps: Floats) -> None:
        """(N,) of the odometry's messages, in their order."""
        self._received = np.maximum.accumulate(received)
        self._stamps = stamps if stamps.any() else received
        waits, steps = np.diff(self._received), np.diff(self._stamps)
        restarts = (steps < -_BACK) | (waits > RESTART / 2)
        self.restarts = int(restarts.sum())
        self._shifts = np.cumsum([-self._stamps[0], *np.where(restarts, _APART - steps, 0)])
        running = ~restarts & (steps < 1 + _FASTEST * waits)  # a latched first message may be old
        waited, passed = waits[running].sum(), steps[running].sum()
        self._rate = passed / waited if 0 < passed < _FASTEST * waited else 0.0

    def read(self, received: Floats, stamps: Floats) -> tuple[Floats, Floats]:
        """(M,) each -> the times, and the seconds by which each stamp was ahead of the clock on receipt."""
        after = np.searchsorted(self._received, received)
        rows = np.stack([after - 1, after]).clip(0, len(self._received) - 1)
        nows = self._stamps[rows] + (received - self._received[rows]) * self._rate
        # Around a restart, a message belongs to the drive whose time it has.
        misses = np.where(stamps > 0, stamps - nows, received - self._received[rows])
        nearest = np.abs(misses).argmin(axis=0), np.arange(len(received))
        unstamped = (stamps == 0) & (np.abs(nows[nearest]) > _BACK)
        stamps = np.where(unstamped, nows[nearest], stamps)
        return stamps + self._shifts[rows[nearest]], (stamps - nows[nearest]) * bool(self._rate)
