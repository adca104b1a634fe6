"""What searches leave behind for later ones. Losing it costs only time."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.saving import Saved
from raycmax.planner.model.keys import goal_keys
from raycmax.planner.model.space import Space
from raycmax.planner.search.sweep import Swept
from raycmax.planner.search.values import ValueTable
from raycmax.planner.solvers.region import Region

_MOST_GOALS = 1000


def goal_key(goal: Floats) -> str:
    return str(goal_keys(goal[None].copy())[0])


class GoalNotes(Saved):
    saved = ("exact", "terms", "region", "wasted", "closed_at")

    def __init__(self, space: Space) -> None:
        self.region = Region(space)
        self.wasted = 0
        """Expansions off the searches' routes since the last sweep."""
        self.closed_at = -1
        """The belief's version when its shifts last closed the only way."""
        self.drop_bounds()

    def drop_bounds(self) -> None:
        self.exact, self.swept = ValueTable(), Swept.none()
        """Lower bounds on the cost to go."""
        self.terms: Floats | None = None
        """The dearest terms on which any of them was found: numbers whose rise makes no way cheaper."""

    def require(self, terms: Floats) -> None:
        """Drop the bounds unless they hold on these terms."""
        if self.terms is not None and (self.terms > terms).any():
            self.drop_bounds()

    def found_on(self, terms: Floats) -> None:
        self.terms = terms if self.terms is None else np.maximum(self.terms, terms)

    @property
    def size(self) -> int:
        return len(self.exact) + len(self.region)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"swept": [self.swept.values, self.swept.onward]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.swept = Swept(*(column.copy() for column in state["swept"]))


class Notes:
    """The goals that were pursued last keep theirs, up to `most_values` states in all."""

    def __init__(self, space: Space, most_values: int) -> None:
        self.space, self.most_values = space, most_values
        self.goals: dict[str, GoalNotes] = {}
        self.cells: Floats | None = None
        """(D,) the size of those in which states are merged, once a search has needed it."""
        self.growths = 0
        """How often they have grown."""
        self.near_miss: list[float] | None = None
        """The state that the user has been told of."""

    def on(self, goal: Floats) -> GoalNotes:
        key = goal_key(goal)
        self.goals[key] = notes = self.goals.pop(key, None) or GoalNotes(self.space)
        if len(self.goals) > _MOST_GOALS:
            del self.goals[next(iter(self.goals))]
        return notes

    def trim(self) -> None:
        """After a trip, drop values until the bound holds, the latest goal's last."""
        for notes in self.goals.values():
            notes.swept = Swept.none()  # it would overrate the moves that have been tried since
        excess = sum(notes.size for notes in self.goals.values()) - self.most_values
        while excess > 0:
            excess -= self.goals.pop(next(iter(self.goals))).size

    def state_dict(self) -> dict[str, Any]:
        goals = {key: notes.state_dict() for key, notes in self.goals.items()}
        return {"goals": goals, "cells": self.cells, "growths": self.growths}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.goals = {key: GoalNotes(self.space) for key in state["goals"]}
        for key, notes in self.goals.items():
            notes.load_state_dict(state["goals"][key])
        self.cells, self.growths = state["cells"], state["growths"]
