"""Real steps as the sensors gave them, for a robot whose states do not repeat."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.saving import Saved
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.experience.step import Step
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.space import Space

_MOST_STEPS = 10_000
"""Beyond this the oldest quarter goes, so that a step's time stays flat."""


def model_moves(space: Space, states: Floats, next_states: Floats, costs: Floats) -> tuple[Floats, Floats]:
    """(B, A, D) each allowed action's displacement, else 0; and (B, D) their mean, the model's drift."""
    allowed = (costs < np.inf)[..., None]
    moves = space.difference(next_states, states[:, None]) * allowed
    return moves, moves.sum(axis=1) / np.maximum(allowed.sum(axis=1), 1)


def typical_steps(space: Space, reaches: Floats) -> Floats:
    """(N, D) the longest move along each axis from N states -> (D,) the length of a step."""
    steps = np.sqrt((reaches**2).mean(axis=0))
    return np.where(steps > 1e-6 * space.scales, steps, space.scales)


class MeasuredSteps(Saved):
    """`rows` is in the order of time, and is replaced rather than changed."""

    saved = ("rows",)

    def __init__(self, space: Space) -> None:
        axes = (space.axes,)
        fields: list[Any] = [
            ("state", "f8", axes),
            ("action", "i8"),
            ("cost", "f8"),
            ("cost_measured", "?"),
            ("next_state", "f8", axes),
            ("fell", "?"),
            ("arrived", "?"),  # which may have ended the move early
            ("follows", "?"),
            ("step", "i8"),
            ("pair", "i8"),  # its key in the experience
            ("model_move", "f8", axes),
            ("model_cost", "f8"),
            ("drift", "f8", axes),
            ("reach", "f8", axes),
        ]
        self.rows: Array = np.zeros(0, fields)

    @property
    def has_made_room(self) -> bool:
        """With the latest step."""
        return len(self.rows) == _MOST_STEPS - _MOST_STEPS // 4 + 1

    def add(self, model: CheckedModel, step: Step, number: int, pair: int) -> None:
        if len(self.rows) and self.rows["step"][-1] == number:  # learning from it was broken off
            return
        state, next_state = (step.state, step.next_state) if step.measured is None else step.measured
        row = np.zeros(1, self.rows.dtype)
        row["state"], row["action"], row["next_state"] = state, step.action, next_state
        row["cost"], row["cost_measured"] = step.cost, step.cost_measured
        row["fell"], row["follows"], row["step"], row["pair"] = step.fell, step.follows, number, pair
        row["arrived"] = step.goal is not None and model.at_goal(step.next_state, step.goal)
        kept = self.rows[_MOST_STEPS // 4 :] if len(self.rows) >= _MOST_STEPS else self.rows
        self.rows = np.concatenate([kept, _with_predictions(model, row)])

    def add_pairs(self, model: CheckedModel, experience: Experience) -> None:
        """Where only pairs were kept, the latest outcome of each stands for a step."""
        pairs = np.sort(experience.pairs.rows, order="step")[-_MOST_STEPS:]
        rows, latest = np.zeros(len(pairs), self.rows.dtype), (np.arange(len(pairs)), pairs["latest"])
        for name in ("state", "action", "cost_measured", "step"):
            rows[name] = pairs[name]
        rows["cost"], rows["next_state"] = pairs["costs"][latest], pairs["next_states"][latest]
        rows["fell"], rows["pair"] = pairs["falls"][latest], pairs["key"]
        self.rows = _with_predictions(model, rows)

    def keep_known(self, model: CheckedModel, experience: Experience) -> None:
        """Drop the steps whose pairs were forgotten, and ask the model, which may have changed, again."""
        self.rows = _with_predictions(model, self.rows[experience.pairs.find(self.rows["pair"].copy()) >= 0])


def _with_predictions(model: CheckedModel, rows: Array) -> Array:
    if len(rows):
        next_states, costs = model.successors(rows["state"])
        moves, rows["drift"] = model_moves(model.space, rows["state"], next_states, costs)
        taken = np.arange(len(rows)), rows["action"]
        rows["model_move"], rows["model_cost"], rows["reach"] = moves[taken], costs[taken], abs(moves).max(1)
    return rows
