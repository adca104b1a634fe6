"""A journey to one goal, and the accounts that bound what is spent on looking for better routes."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.saving import Saved

_MOST_CREDIT = 0.75
"""In routes. A task also starts with this much."""
_LEAST_CREDIT = 0.15
"""In routes. With less, an attempt would be given up before it could show anything."""
_GAIN_CREDIT = 10.0
"""A better route pays for this many times its saving in further attempts."""
_MOST_FRUITLESS = 2
"""After this many trips in a row that cost more than the best known route, that route is taken once."""
_FADE_PER_TRIP, _FADE_STEP, _LEAST_CAUTION = 0.9, 0.5, 0.01
_MOST_ACCOUNTS = 2000
SLACK = 1 + 1e-9


@dataclass
class Account:
    """For one start and one goal."""

    trips: int = 0
    caution: float = 1.0
    credit: float = _MOST_CREDIT
    """What may still be spent beyond the best known route, in routes."""
    fruitless: int = 0
    proven_at: int = -1
    """The count of changed beliefs when a search without surcharge last failed to beat the known route."""

    @property
    def owes_best_route(self) -> bool:
        return self.fruitless >= _MOST_FRUITLESS

    @property
    def may_explore(self) -> bool:
        return self.credit > _LEAST_CREDIT and not self.owes_best_route

    def fade(self) -> bool:
        """Lower the caution, if the task has been repeated often enough for a longer shot to pay."""
        lower = self.caution * _FADE_STEP
        if not self.caution or lower < _FADE_PER_TRIP**self.trips:
            return False
        self.caution = lower if lower > _LEAST_CAUTION else 0.0
        return True

    def settle(self, spent: float, before: float, after: float, budget: float) -> None:
        """After a trip that cost `spent`, given the best known route's cost before and after it."""
        if after > before * SLACK:  # the world has changed, and the task starts afresh
            self.trips, self.caution, self.credit, self.fruitless = 1, 1.0, _MOST_CREDIT, 0
            return
        earned = _GAIN_CREDIT * (before - after) - max(0.0, spent - before)
        self.credit = min(_MOST_CREDIT, self.credit + budget + earned / after)


class Accounts:
    """Those of the tasks that were done last."""

    def __init__(self) -> None:
        self._by_key: dict[str, Account] = {}

    def recall(self, key: str) -> Account:
        self._by_key[key] = account = self._by_key.pop(key, None) or Account()
        if len(self._by_key) > _MOST_ACCOUNTS:
            del self._by_key[next(iter(self._by_key))]
        return account

    def state_dict(self) -> dict[str, Any]:
        return {key: asdict(account) for key, account in self._by_key.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._by_key = {key: Account(**fields) for key, fields in state.items()}


@dataclass
class Trip(Saved):
    saved = (
        "origin",
        "goal",
        "task",
        "caution",
        "exploring",
        "known_cost",
        "spent",
        "news",
        "guessing",
        "far",
        "patience",
        "search",
    )

    origin: Floats = field(default_factory=lambda: np.empty(0))
    goal: Floats = field(default_factory=lambda: np.empty(0))
    """Empty between trips."""
    task: str = ""
    """The key of its account."""
    caution: float = 1.0
    exploring: bool = True
    """If not, the best known route is taken wherever there is one."""
    known_cost: float | None = None
    """That of the best known route at the start, if the task has been done before."""
    spent: float = 0.0
    news: bool = False
    """A belief has changed."""
    guessing: bool = True
    far: bool = False
    """A search has run out of expansions before the goal."""
    patience: float = 0.0
    """What local repairs may still add to the plan's cost."""
    search: str = ""
    """What made the current plan."""

    @property
    def under_way(self) -> bool:
        return bool(len(self.goal))
