"""How a trip under continuous controls is getting on. Values are in typical steps."""

from typing import NamedTuple

import numpy as np

from raycmax.planner.search.plan import Plan


class _Constants(NamedTuple):
    patience: int = 20
    """Steps without progress after which it searches."""
    progress: float = 0.5
    """The fall in the cost to go that counts as such."""
    searches: int = 5
    """It gives up after so many with no progress, and waits twice as long after each."""
    adapting: float = 0.1
    """The latest step's share of the pace."""
    brisk: float = 0.4
    most_urgency: float = 20.0
    """Below that pace values count for more, up to so many times. Or standing still would look cheap."""
    slow: float = 0.3
    """At this speed half of that is left. A fast robot that makes no progress has no need of boldness."""


PROGRESS = _Constants()


class Progress(NamedTuple):
    """The fields are part of the checkpoint format."""

    value: float = np.inf
    least: float = np.inf
    """The cost to go at the last step, and the least so far."""
    pace: float = 1.0
    """By how much a step has lately lowered it."""
    waited: float = 0
    searches: int = 0
    late: int = 0
    """How many decisions in a row have run out of time."""

    def urgency(self, speed: float) -> float:
        """For a robot whose steps are so many typical moves."""
        most = PROGRESS.most_urgency / (1 + (speed / PROGRESS.slow) ** 2)
        return max(min(PROGRESS.brisk / max(self.pace, 1e-9), most), 1.0)

    @property
    def has_stalled(self) -> bool:
        return self.waited > PROGRESS.patience << max(self.searches - 1, 0)

    @property
    def has_ended(self) -> bool:
        return self.has_stalled and (self.searches >= PROGRESS.searches or self.late > PROGRESS.patience)

    def after(self, value: float, plan: Plan | None, unit_cost: float) -> "Progress":
        """A real step has led to a state of this value, and left this plan."""
        gain = self.value - value if self.value < np.inf else self.pace
        if plan and not plan.complete and (steps := len(plan.values) // 3):
            # A plan that comes to a halt shows the trouble while there is still room to avoid it.
            gain = min(gain, float(plan.values[-1 - steps] - plan.values[-1]) / steps / unit_cost)
        pace = self.pace + PROGRESS.adapting * (float(np.clip(np.nan_to_num(gain), 0, 2)) - self.pace)
        if value < self.least - PROGRESS.progress:
            return Progress(value, value, pace)
        # The way to a goal may lead away from it for a while, as a swing does.
        return self._replace(
            value=value, pace=pace, waited=self.waited + (0.2 if plan and plan.complete else 1)
        )

    def revalued(self, rise: float) -> "Progress":
        """What is known of the way has changed. A new obstacle is a new start."""
        moved = self._replace(value=self.value + rise, least=self.least + rise)
        return moved._replace(least=np.inf) if rise > PROGRESS.patience * PROGRESS.progress else moved

    def searched(self, steps: int, hopeless: bool) -> "Progress":
        """A search has given a way of so many steps."""
        if hopeless:
            return self._replace(waited=PROGRESS.patience * 2**PROGRESS.searches, searches=PROGRESS.searches)
        return self._replace(waited=-steps, searches=self.searches + 1)
