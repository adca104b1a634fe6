"""Where the robot is, counted in its own steps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.model.checked_model import CheckedModel


@dataclass(frozen=True)
class Workspace:
    """`CheckedModel.positions` in typical steps. Of a plain state, the goal's straight axes count."""

    goal_axes: int
    step: float = 0.0
    """0 if there is no workspace, or nothing has moved in it."""

    @classmethod
    def measure(cls, model: CheckedModel, states: Floats, next_states: Floats, goal_axes: int) -> Self:
        """From N moves, each (N, D)."""
        start, end = cls(goal_axes, 1.0)(model, np.stack([states, next_states]))
        lengths = np.linalg.norm(end - start, axis=1)
        moving = lengths[lengths > 0.1 * lengths.max(initial=0)]
        return cls(goal_axes, float(np.quantile(moving, 0.75)) if len(moving) else 0.0)

    @property
    def exists(self) -> bool:
        return self.step > 0

    def __call__(self, model: CheckedModel, states: Floats) -> Floats:
        """(..., D) -> (..., W)."""
        if not self.exists:
            return np.zeros((*states.shape[:-1], 1))
        if (places := model.positions(states)) is states:
            places = states[..., np.flatnonzero(model.space.periods[: self.goal_axes] == 0)]
        return np.ascontiguousarray(places / self.step)
