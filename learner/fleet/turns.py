"""Which robot of a fleet may explore: one at a time, for a trip, and not twice in a row while others wait."""

from collections.abc import Container


class Turns:
    def __init__(self) -> None:
        self._holder: int | None = None
        self._trips: dict[int, int] = {}
        self._resting: set[int] = set()
        self._waited = False

    def may_explore(self, robot: int, trips: int, explores: bool, present: Container[int]) -> bool:
        """Given how many trips the robot has ended, and what its present one does."""
        ended, self._trips[robot] = self._trips.get(robot, trips) != trips, trips
        if ended:
            self._resting.discard(robot)
            self._waited |= self._holder not in (None, robot)
        if self._holder == robot and (ended or not explores):
            self._resting |= {robot} if self._waited and ended else set()
            self._holder = None
        if self._holder not in present:
            self._holder, self._waited = robot if explores else None, False
        return self._holder in (None, robot) and robot not in self._resting
