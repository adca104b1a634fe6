"""The cells in which a search merges states that do not repeat."""

from dataclasses import replace
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.saving import Saved
from raycmax.planner.experience.outcomes.measured import model_moves, typical_steps
from raycmax.planner.model.checked_model import CheckedModel

_FIRST_SHARE, _LARGEST_SHARE, _GROWTH = 0.25, 0.7, 1.4
"""Of a typical step."""
_FIRST_BUDGET = 8000
_SAMPLES = 128


class Cells(Saved):
    """Where nobody has said how large they are, they grow until a search of a fair size reaches the goal."""

    saved = ("size", "budget")

    def __init__(self, model: CheckedModel, nearby: Floats, given: tuple[float, ...] | None) -> None:
        self.model, space = model, model.space
        self.derived = given is None and getattr(model.raw, "resolution", None) is None
        self.size = space.resolution if given is None else np.broadcast_to(given, space.axes).astype(float)
        """(D,)"""
        if self.derived and not space.integer:
            self.size = _FIRST_SHARE * self._steps_from(nearby[:: 1 + len(nearby) // 8])
        self.budget = _FIRST_BUDGET
        """The expansions that a search gets before the cells grow."""

    def _steps_from(self, states: Floats) -> Floats:
        moves = model_moves(self.model.space, states, *self.model.successors(states))[0]
        return typical_steps(self.model.space, np.abs(moves).max(axis=1))

    def lattice(self, finer: int = 1) -> Floats:
        return replace(self.model.space, resolution=self.size / finer).lattice

    def grow(self, expanded: Floats) -> None:
        """After a search has spent the budget on these states (N, D), which show how far moves go there."""
        steps = self._steps_from(expanded[:: 1 + len(expanded) // _SAMPLES])
        self.size = np.clip(_GROWTH * self.size, _FIRST_SHARE * steps, _LARGEST_SHARE * steps)
        self.budget += self.budget // 2

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.derived:
            super().load_state_dict(state)
