"""The current goal, and the costs that are scaled to the distance of the goals."""

from dataclasses import replace
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.saving import Saved
from raycmax.driver.settings import AgentSettings
from raycmax.planner.model.checked_model import CheckedModel, are_integer_goals, tests_validity
from raycmax.planner.model.space import Space
from raycmax.planner.search.lookahead import Frame

# The papers' constants, in typical moves. They suit routes of up to `_CLIP` moves, and grow with longer ones.
_CLIP = 20
_PENALTY = 100
_TABLE_PENALTY = 1e6


class CostScaling(Saved):
    saved = ("goal", "integer_goals", "horizon", "cost_scale")

    def __init__(self, raw_model: Any, space: Space, origin: Floats, settings: AgentSettings) -> None:
        self._tests_validity = tests_validity(raw_model, space.native(origin))
        self.raw_model, self.space, self.settings = raw_model, space, settings
        self.goal: Floats | None = None
        self.integer_goals = space.integer
        self.horizon = 0.0
        """The largest heuristic that a goal had when it was given."""
        self.cost_scale: float | None = None
        """The unit in which residuals are fitted. The first goal fixes it."""
        self._scale()

    @property
    def _span(self) -> float:
        """The cost that stands for one of the papers' moves."""
        return max(self.space.unit_cost, self.horizon / _CLIP)

    def _scale(self) -> None:
        settings, span = self.settings, self._span
        clip = settings.clip or _CLIP * span
        penalty = _PENALTY * max(span, clip / _CLIP) if settings.values == "neural" else _TABLE_PENALTY * span
        self.frame = Frame(
            self.space,
            settings.goal_threshold,
            self.integer_goals,
            settings.penalty or penalty,
            clip,
            self._tests_validity,
        )
        self.model = self.frame.checked(self.raw_model)

    def follow_model(self, origin: Floats) -> None:
        """It has been changed or replaced."""
        self._tests_validity = tests_validity(self.raw_model, self.space.native(origin))
        self._scale()

    def _are_integer(self, goals: Array) -> bool:
        return are_integer_goals(goals, self.space.integer, self.space.axes)

    def frame_for(self, goals: Array) -> Frame:
        """The frame for goals (..., G) other than the current one, which may be of another number type."""
        integer = self._are_integer(goals)
        return self.frame if integer == self.integer_goals else replace(self.frame, integer_goals=integer)

    def model_for(self, goals: Array) -> CheckedModel:
        return self.model if (frame := self.frame_for(goals)) is self.frame else frame.checked(self.raw_model)

    def scale_to(self, state: Floats, goal: Array) -> None:
        """Raise the costs if `goal` is further from `state` than any goal was before."""
        self.integer_goals = self._are_integer(goal) and (self.goal is None or self.integer_goals)
        self._scale()
        heuristic = float(self.model.estimate(state[None], goal[None].astype(np.float64))[0][0])
        self.horizon = max(self.horizon, heuristic if heuristic < np.inf else 0.0)
        self._scale()
        self.cost_scale = self.cost_scale or min(self.frame.clip / _CLIP, self._span)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._scale()
