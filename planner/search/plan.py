"""A route that is followed, without searching, for as long as nothing surprising happens."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints
from raycmax.common.saving import revived
from raycmax.planner.model.space import Space
from raycmax.planner.outcomes.model import CAREFUL, Boldness, Moves
from raycmax.planner.search.forest import SearchResult


@dataclass(frozen=True, eq=False)
class Plan:
    """N states (N, D), the action in each but the last, and the expected cost to go from each."""

    states: Floats
    actions: Array
    """Indices, or under continuous controls commands (N − 1, U)."""
    values: Floats
    complete: bool
    """It ends at the goal."""
    source: str = ""
    """Its name in a step's record, unless it comes from a search."""
    version: int = -1
    sensings: int = 0
    """Those of the belief that it was made with, or last checked against."""
    boldness: Boldness = CAREFUL
    slack: float = 0.0
    """What repairs may still add to its cost."""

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

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        return replace(cls(**state), boldness=revived(Boldness, state["boldness"]))

    @property
    def cost(self) -> float:
        return float(self.values[0]) if len(self.values) else np.inf

    def rest(self, place: int) -> Self:
        if not place:
            return self
        return replace(
            self, states=self.states[place:], actions=self.actions[place:], values=self.values[place:]
        )

    def after(self, action: int) -> Self:
        """What is left once the robot has taken this action: nothing, if it was another than the plan's."""
        return self.rest(1 if len(self.actions) and self.actions[0] == action else len(self.actions))

    def moves(self, actions: int) -> Moves:
        """Its N − 1 moves, each in the place of all the state's actions."""
        ends = self.states[1:, None].repeat(actions, axis=1)
        return Moves(self.states[:-1], ends, np.ones(ends.shape[:2]))

    def beats(self, other: "Plan") -> bool:
        return self.cost < other.cost * (1 - 1e-9)

    def from_state(self, space: Space, state: Floats) -> Self | None:
        """The rest, if the plan has an action for this state."""
        if len(self.states) < 2:
            return None
        if (key := space.key(state)) == space.key(self.states[0]):
            return self
        places = np.flatnonzero(space.keys(self.states[:-1]) == key)
        return self.rest(int(places[-1])) if len(places) else None
