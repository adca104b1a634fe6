"""The coordinates in which the risk of a discrepancy is smooth."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.model.checked_model import CheckedModel, returned

_STATE_WEIGHT = 0.65
"""What a step of the state still counts where there is a workspace, which may leave out axes that matter."""


@dataclass(frozen=True)
class Places:
    """States in steps, with axes that wrap laid on circles, and the model's `workspace` if it has one.

    Errors come from physical places: a wrist that turns leaves the load where it was.
    """

    workspace_step: float = 0.0
    """The length of a large move in the workspace; 0 if there is none."""
    workspace_axes: int = 0

    @classmethod
    def measure(cls, model: CheckedModel, state: Floats) -> Self:
        if not hasattr(model.raw, "workspace"):
            return cls()
        next_states, costs = model.successors(state[None])
        try:
            points = _workspace(model, np.concatenate([state[None], next_states[np.isfinite(costs)]]))
        except Exception:  # it is optional, and a run's recorder reports the fault
            return cls()
        step = float(np.linalg.norm(points - points[0], axis=1).max())
        return cls(step, points.shape[1]) if 0 < step < np.inf else cls()

    def count_axes(self, model: CheckedModel) -> int:
        return model.space.axes + int((model.space.periods > 0).sum()) + self.workspace_axes

    def __call__(self, model: CheckedModel, states: Floats) -> Floats:
        """(..., D) -> (..., E)."""
        space = model.space
        columns = [points := states / space.scales]
        if space.wraps:
            wraps = space.periods > 0
            radii = (space.periods / space.scales)[wraps] / (2 * np.pi)
            angles = points[..., wraps] / radii
            columns = [points[..., ~wraps], radii * np.sin(angles), radii * np.cos(angles)]
        if self.workspace_step:
            positions = _workspace(model, states.reshape(-1, space.axes)).reshape(*states.shape[:-1], -1)
            columns = [
                *(_STATE_WEIGHT * column for column in columns),
                positions / self.workspace_step,
            ]
        return np.ascontiguousarray(np.concatenate(columns, axis=-1))


def _workspace(model: CheckedModel, states: Floats) -> Floats:
    return returned(model.raw.workspace(model.space.native(states)), "workspace", (len(states), "W"))
