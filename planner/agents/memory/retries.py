"""When a way that was blocked gets another chance."""

from raycmax.common.saving import Saved

Doubt = tuple[int, int, int]
"""Wrong pairs last tried at or before these steps are searched as the model has them. The numbers are for
those that once worked, for all but falls, and for falls that may have been bad luck."""
NO_DOUBT = (0, 0, 0)

_AGES = (3, 17)
"""Trips after which a pair is due: one that once worked, and any other."""
_SPACING = 3
"""Trips from one retry to the next, at least."""
_FAILURE_SHARE = 0.25
"""Of a trip's cost, what its failed retries may add up to."""
_LAST_RESORTS = {False: (5, 20), True: (20, 60)}
"""With no way left, the blocked ones are tried this often, or until that has taken this many steps: more if
one of them has worked before."""


class Retries(Saved):
    saved = ("starts", "credit", "trips_since", "doubted", "plain_cost", "failures", "last_resorts")
    doubted: list[int]
    plain_cost: float | None
    """What the current trip would cost without its retry; None if it has none."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.starts: list[int] = []
        """The step count at the start of the latest trips."""
        self.credit = 0.0
        self.trips_since = 0
        self.last_resorts: list[int] = []
        self.end_trip(None)

    @property
    def doubt(self) -> Doubt:
        return self.doubted[0], self.doubted[1], self.doubted[2]

    def begin_trip(self, steps: int) -> list[Doubt]:
        """What is due and within the budget, the likelier first."""
        if not self.starts or steps > self.starts[-1]:  # a goal that was set and dropped is no trip
            self.starts = [*self.starts[-_AGES[1] :], steps]
            self.trips_since += 1
        if self.credit <= 0 or self.trips_since < _SPACING:
            return []
        worked, any_way = (self.starts[-age] if len(self.starts) > age else 0 for age in _AGES)
        return [(worked, 0, 0), (worked, any_way, 0)] if any_way else [(worked, 0, 0)]

    def attempt(self, doubt: Doubt, plain_cost: float) -> None:
        """Retry on this trip, which would otherwise cost `plain_cost`."""
        self.doubted, self.plain_cost, self.trips_since = list(doubt), plain_cost, 0

    def gives_up_after(self, cost: float) -> bool:
        """Count a move that went wrong. Returns whether that ends this trip's retry."""
        self.failures += cost
        if self.plain_cost is None or self.last_resorts:
            return False
        if spent := self.failures >= min(self.credit, _FAILURE_SHARE * self.plain_cost):
            self.doubted = list(NO_DOUBT)
        return spent

    def last_resort(self, steps: int, once_worked: bool) -> bool:
        """Doubt everything: what looked like a wall may have been bad luck, or may have gone."""
        earlier, (most, most_steps) = self.last_resorts, _LAST_RESORTS[once_worked]
        if not self.budget or len(earlier) >= most:
            return False
        if earlier and (steps == earlier[-1] or steps - earlier[0] > most_steps):
            return False
        self.doubted, self.last_resorts = [steps] * 3, [*earlier, steps]
        return True

    def end_last_resorts(self) -> None:
        """A way has opened, or the repetition is over. A mere change of goal does not renew them."""
        if self.last_resorts:
            self.doubted, self.last_resorts = list(NO_DOUBT), []

    def end_trip(self, spent: float | None) -> None:
        """A retry may overdraw the credit; the next one then waits until that is paid off."""
        if spent:
            loss = 0.0 if self.plain_cost is None else max(0.0, spent - self.plain_cost)
            self.credit = min(
                self.credit + self.budget * (spent - loss) - loss, _AGES[1] * self.budget * spent
            )
        self.doubted = self.doubted if self.last_resorts else list(NO_DOUBT)
        self.plain_cost = None
        self.failures = 0.0
