"""A trained temporal difference model as the heuristic of a planner's model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import ModelError
from raycmax.learner.policies.networks import tensor
from raycmax.learner.policies.tdm.model import TdmModel, merge
from raycmax.planner.model.wrapper import ModelWrapper


@dataclass(frozen=True)
class TdmGuidedModel(ModelWrapper):
    """`model`, with h = `step_cost` × (1 + the least τ whose predicted miss is within `tolerance`).

    It is no lower bound, so routes may be longer than the best. The model's own heuristic is its floor.
    """

    model: Any
    tdm: TdmModel
    tolerance: float
    step_cost: float
    step_length: float
    """How much nearer a step brings the goal. It carries the estimate on beyond the longest horizon."""
    observe: Callable[[Array], Array] | None = None

    def heuristic(self, states: Array, goals: Array) -> Floats:
        """(B, D), (B, G) -> (B,)."""
        spaces, horizons = self.tdm.spaces, self.tdm.settings.max_tau + 1
        seen = np.asarray(states if self.observe is None else self.observe(states), np.float32)
        achieved = (
            self.model.achieved_goal(states)
            if hasattr(self.model, "achieved_goal")
            else states[:, : spaces.goals]
        )
        if (seen.shape[1], goals.shape[1]) != (spaces.observations, spaces.goals):
            raise ModelError(
                f"the TDM was trained on {spaces.observations} observed numbers and goals of {spaces.goals}, "
                f"not {seen.shape[1]} and {goals.shape[1]}; pass observe=lambda states: ..."
            )
        pairs = (np.repeat(part, horizons, axis=0) * 1.0 for part in (np.hstack([seen, achieved]), goals))
        with torch.inference_mode():
            queries = merge(
                tensor(next(pairs)), tensor(next(pairs)), torch.arange(horizons).repeat(len(states))
            )
            misses = self.tdm.misses(queries).numpy().reshape(-1, horizons)
        near = misses <= self.tolerance
        steps = 1 + np.where(
            near.any(axis=1), near.argmax(axis=1), horizons - 1 + misses[:, -1] / self.step_length
        )
        estimates = np.maximum(self.step_cost * steps, self.model.heuristic(states, goals))
        return np.where(self.model.is_goal(states, goals), 0.0, estimates)
