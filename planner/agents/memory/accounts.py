"""Finds a task's account."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.saving import revived
from raycmax.planner.agents.memory.exploration import EXPLORATION, Account
from raycmax.planner.model.space import Space
from raycmax.planner.solvers.notes import goal_key


class Accounts:
    """Those of the tasks that were done last."""

    def __init__(self) -> None:
        self.by_task: dict[str, Account] = {}

    def find(self, space: Space, start: Floats, goal: Floats, steps: Floats | None) -> tuple[str, Account]:
        """With its key. Given a step's length (D,), a start near an earlier one counts as that."""
        ending = f" {goal_key(goal)}"
        for key, account in self.by_task.items():
            if steps is not None and key.endswith(ending) and account.start:
                gaps = space.difference(start, np.array(account.start)) / steps
                if np.linalg.norm(gaps) < EXPLORATION.same_start:
                    return key, account
        key = f"{space.key(start)}{ending}"
        return key, replace(self.by_task.get(key, Account()), start=tuple(start.tolist()))

    def keep(self, key: str, account: Account) -> None:
        self.by_task.pop(key, None)
        self.by_task[key] = account
        if len(self.by_task) > EXPLORATION.most_accounts:
            del self.by_task[next(iter(self.by_task))]

    def state_dict(self) -> dict[str, Any]:
        return {key: asdict(account) for key, account in self.by_task.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.by_task = revived(dict[str, Account], state)
