"""What the `memory` agent keeps for each goal, within a bound."""

from typing import Any

from raycmax.planner.arrays import Floats
from raycmax.planner.keys import goal_keys
from raycmax.planner.region import Region
from raycmax.planner.saving import Saved
from raycmax.planner.space import Space
from raycmax.planner.values import ValueTable

_MOST_GOALS = 1000


class GoalMemory(Saved):
    saved = ("exact", "exact_caution", "region", "caution", "credit")

    def __init__(self, space: Space) -> None:
        self.space = space
        self.caution = 1.0
        self.credit: float | None = None
        """The cost that may still be spent on looking for a better route; None until one is known."""
        self.fruitless = self.trips = 0
        self.drop_values()

    def drop_values(self) -> None:
        self.exact, self.region = ValueTable(), Region(self.space)
        self.exact_caution = 0.0
        """The largest caution that the exact values include."""

    @property
    def size(self) -> int:
        return len(self.exact) + len(self.region)


class GoalMemories:
    """The goals that were pursued last keep their values, up to `most_values` states in all."""

    def __init__(self, space: Space, most_values: int) -> None:
        self.space, self.most_values = space, most_values
        self.by_key: dict[str, GoalMemory] = {}

    def recall(self, goal: Floats) -> GoalMemory:
        key = str(goal_keys(goal[None].copy())[0])
        self.by_key[key] = memory = self.by_key.pop(key, None) or GoalMemory(self.space)
        if len(self.by_key) > _MOST_GOALS:
            del self.by_key[next(iter(self.by_key))]
        return memory

    def trim(self) -> None:
        excess = sum(memory.size for memory in self.by_key.values()) - self.most_values
        for memory in self.by_key.values():
            if excess <= 0:
                return
            if memory.size:
                excess -= memory.size
                memory.drop_values()

    def drop_exact_values(self) -> None:
        """Something has become cheaper, so they may be too high."""
        for memory in self.by_key.values():
            if len(memory.exact):
                memory.exact, memory.exact_caution = ValueTable(), 0.0

    def state_dict(self) -> dict[str, Any]:
        return {key: memory.state_dict() for key, memory in self.by_key.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.by_key = {key: GoalMemory(self.space) for key in state}
        for key, memory in self.by_key.items():
            memory.load_state_dict(state[key])
