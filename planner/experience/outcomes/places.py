"""The coordinates in which the model's errors are smooth."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.model.checked_model import CheckedModel, returned
from raycmax.planner.model.space import Space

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
        columns = [on_circles(space, states, space.scales)]
        if self.workspace_step:
            positions = _workspace(model, states.reshape(-1, space.axes)).reshape(*states.shape[:-1], -1)
            columns = [
                *(_STATE_WEIGHT * column for column in columns),
                positions / self.workspace_step,
            ]
        return np.ascontiguousarray(np.concatenate(columns, axis=-1))


@dataclass(frozen=True)
class Workspace:
    """Where the robot is, in typical steps: `model.workspace`, or else what the goal covers."""

    goal_axes: int
    step: float = 0.0
    """0 if there is no workspace, or nothing has moved in it."""

    @classmethod
    def measure(cls, model: CheckedModel, states: Floats, next_states: Floats, goal_axes: int) -> Self:
        try:
            start, end = cls(goal_axes, 1.0)(model, np.stack([states, next_states]))
        except Exception:  # it is optional, and a run's recorder reports the fault
            return cls(goal_axes)
        lengths = np.linalg.norm(end - start, axis=1)
        moving = lengths[lengths > 0.1 * lengths.max()]
        return cls(goal_axes, float(np.quantile(moving, 0.75)) if len(moving) else 0.0)

    @property
    def exists(self) -> bool:
        return self.step > 0

    def __call__(self, model: CheckedModel, states: Floats) -> Floats:
        """(..., D) -> (..., W)."""
        if not self.exists:
            return np.zeros((*states.shape[:-1], 1))
        flat = states.reshape(-1, model.space.axes)
        if hasattr(model.raw, "workspace"):
            positions = _workspace(model, flat)
        elif hasattr(model.raw, "achieved_goal"):
            positions = returned(model.raw.achieved_goal(flat.copy()), "achieved_goal", (len(flat), "G"))
        else:
            positions = flat[:, np.flatnonzero(model.space.periods[: self.goal_axes] == 0)]
        return np.ascontiguousarray(positions.reshape(*states.shape[:-1], positions.shape[1]) / self.step)


def on_circles(space: Space, states: Floats, steps: Floats) -> Floats:
    """(..., D) -> (..., E) in these `steps` (D,), with each axis that wraps laid on a circle."""
    points, wraps = states / steps, space.periods > 0
    if not space.wraps:
        return points
    radii = (space.periods / steps)[wraps] / (2 * np.pi)
    angles = points[..., wraps] / radii
    return np.concatenate([points[..., ~wraps], radii * np.sin(angles), radii * np.cos(angles)], axis=-1)


def _workspace(model: CheckedModel, states: Floats) -> Floats:
    return returned(model.raw.workspace(model.space.native(states)), "workspace", (len(states), "W"))
