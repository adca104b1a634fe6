"""What the `memory` agent keeps for each goal, within a bound."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.saving import Saved
from raycmax.planner.agents.memory.region import Region
from raycmax.planner.agents.memory.sweeps import Sweeps
from raycmax.planner.model.keys import goal_keys
from raycmax.planner.model.space import Space
from raycmax.planner.search.values import ValueTable

_MOST_GOALS = 1000


def goal_key(goal: Floats) -> str:
    return str(goal_keys(goal[None].copy())[0])


class GoalMemory(Saved):
    saved = ("exact", "bias", "region", "sweeps")

    def __init__(self, space: Space) -> None:
        self.exact, self.region, self.sweeps = ValueTable(), Region(space), Sweeps()
        self.bias = np.zeros(2)
        """The largest caution and weight in the exact values, which are too high for less of either."""

    def drop_exact(self) -> None:
        if len(self.exact) or len(self.sweeps.latest):
            self.sweeps.drop()
            self.exact, self.bias = ValueTable(), np.zeros(2)

    @property
    def size(self) -> int:
        return len(self.exact) + len(self.region)


class GoalMemories:
    """The goals that were pursued last keep their values, up to `most_values` states in all."""

    def __init__(self, space: Space, most_values: int) -> None:
        self.space, self.most_values = space, most_values
        self.by_key: dict[str, GoalMemory] = {}

    def recall(self, goal: Floats) -> GoalMemory:
        key = goal_key(goal)
        self.by_key[key] = memory = self.by_key.pop(key, None) or GoalMemory(self.space)
        if len(self.by_key) > _MOST_GOALS:
            del self.by_key[next(iter(self.by_key))]
        return memory

    def trim(self) -> None:
        """Drop values until the bound holds, the latest goal's last."""
        for memory in self.by_key.values():
            memory.sweeps.drop()  # it would overrate the moves that have been tried since
        excess = sum(memory.size for memory in self.by_key.values()) - self.most_values
        for key in list(self.by_key)[:-1]:
            if excess > 0:
                excess -= self.by_key.pop(key).size
        if excess > 0:
            for memory in self.by_key.values():
                memory.drop_exact()
                memory.region = Region(self.space)

    def drop_exact(self) -> None:
        """Something has become cheaper, so they may be too high."""
        for memory in self.by_key.values():
            memory.drop_exact()

    def state_dict(self) -> dict[str, Any]:
        return {key: memory.state_dict() for key, memory in self.by_key.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.by_key = {key: GoalMemory(self.space) for key in state}
        for key, memory in self.by_key.items():
            memory.load_state_dict(state[key])
