"""A route that is followed, without searching, for as long as nothing surprising happens."""

from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.common.saving import Saved
from raycmax.planner.experience.step import Step
from raycmax.planner.model.space import Space
from raycmax.planner.search.forest import SearchResult


class Plan(Saved):
    """N states (N, D), the action in each but the last, and the expected cost to go from each."""

    saved = ("states", "actions", "values", "complete")

    def __init__(self, states: Floats, actions: Ints, values: Floats, complete: bool) -> None:
        self.states, self.actions, self.values = states, actions, values
        self.complete = complete
        """It ends at the goal."""
        self._places: dict[int, int] | None = None

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty((0, 0)), np.empty(0, np.int64), np.empty(0), False)

    @classmethod
    def of(cls, found: SearchResult) -> Self:
        """The route of a single search."""
        return cls(found.route_states, found.route_actions, found.route_values, bool(found.reached_goal[0]))

    @classmethod
    def along(cls, states: Floats, actions: Ints, costs: Floats, complete: bool = True) -> Self:
        """The way through N + 1 states, by N actions with these costs."""
        return cls(states, np.append(actions, -1), np.append(np.cumsum(costs[::-1])[::-1], 0.0), complete)

    @property
    def cost(self) -> float:
        return float(self.values[0]) if len(self.values) else np.inf

    def rest(self, place: int) -> Self:
        if not place:
            return self
        return type(self)(self.states[place:], self.actions[place:], self.values[place:], self.complete)

    def beats(self, other: "Plan") -> bool:
        return self.cost < other.cost * (1 - 1e-9)

    def place(self, space: Space, state: Floats) -> int | None:
        """Where on the route the state is, if the plan has an action for it."""
        key = space.key(state)
        for place in range(min(2, len(self.states) - 1)):  # spares a plan that is being followed its index
            if space.key(self.states[place]) == key:
                return place
        if self._places is None:
            keys = space.keys(self.states[:-1]).tolist() if len(self.states) else []
            self._places = {key: place for place, key in enumerate(keys)}
        return self._places.get(key)

    def foresees(self, space: Space, step: Step) -> bool:
        place = self.place(space, step.state)
        return place is not None and space.key(self.states[place + 1]) == space.key(step.next_state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._places = None
