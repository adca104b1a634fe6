"""For each task, what may still be spent on looking for a better route."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.agents.memory.goal_values import goal_key
from raycmax.planner.model.space import Space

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
_SAME_START = 2.0
"""In steps, where states do not repeat."""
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
    """The count of news when a search without caution last failed to beat the known route."""
    start: list[float] = field(default_factory=list)
    best_steps: list[int] = field(default_factory=list)
    """The numbers of the first and the last real step of the best trip, where states do not repeat."""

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
        self._by_task: dict[str, Account] = {}

    def task(self, space: Space, start: Floats, goal: Floats, steps: Floats | None) -> str:
        """The key of an account. Given a step's length (D,), a start near an earlier one counts as that."""
        ending = f" {goal_key(goal)}"
        for task, account in self._by_task.items():
            if steps is not None and task.endswith(ending) and account.start:
                gaps = space.difference(start, np.array(account.start)) / steps
                if np.linalg.norm(gaps) < _SAME_START:
                    return task
        task = f"{space.key(start)}{ending}"
        self[task].start = start.tolist()
        return task

    def __getitem__(self, task: str) -> Account:
        self._by_task[task] = account = self._by_task.pop(task, None) or Account()
        if len(self._by_task) > _MOST_ACCOUNTS:
            del self._by_task[next(iter(self._by_task))]
        return account

    def state_dict(self) -> dict[str, Any]:
        return {task: asdict(account) for task, account in self._by_task.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._by_task = {task: Account(**fields) for task, fields in state.items()}
