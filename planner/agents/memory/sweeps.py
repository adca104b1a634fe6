"""When the `memory` agent works out the cost to the goal from every state. Counts decide that."""

from typing import Any

from raycmax.planner.search.sweep import Swept

_LEAST_WASTE = 1000
"""A search that expands fewer states off its route is as cheap as it can get."""
_PRICE = 0.5
"""Of a sweep, in expansions for each state of the model."""


class Sweeps:
    """A sweep is due once searches have wasted as much as it costs, so it at most doubles the work."""

    def __init__(self) -> None:
        self.latest, self.wasted = Swept.none(), 0

    def count(self, expansions: int, route_length: int) -> None:
        if expansions - route_length >= _LEAST_WASTE:
            self.wasted += expansions - route_length

    def is_due(self, states: int) -> bool:
        return self.wasted >= _PRICE * states

    def keep(self, swept: Swept) -> None:
        self.latest, self.wasted = swept, 0

    def drop(self) -> None:
        self.latest = Swept.none()

    def state_dict(self) -> dict[str, Any]:
        return {"wasted": self.wasted, **vars(self.latest)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.latest, self.wasted = Swept(state["values"].copy(), state["onward"].copy()), state["wasted"]
