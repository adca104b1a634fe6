"""Keeping away from what the model forbids and from the goal's edge, as far as a prediction is uncertain."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.model import Moves, Prices


class _Constants(NamedTuple):
    """Lengths are in steps."""

    deviations: float = 2.5
    """How many of them a plan keeps from what is forbidden."""
    near: float = 2.5
    """How far from the robot a margin is worth further calls of the model."""
    most_axes: int = 8
    """With more, all are moved at once, in this many patterns of signs."""
    route_errors: float = 30.0
    """A route's errors grow to about this many of one step's, so a plan aims that deep into the goal."""
    most_depth: float = 0.3
    """The deepest that it aims."""
    miss: float = 8.0
    """In typical moves, for missing the goal: a swing that just fails costs a whole new one."""


MARGIN = _Constants()


@dataclass(frozen=True)
class Margin:
    offsets: Floats
    """(M, D) by which a predicted state should still be valid."""
    depths: Floats
    """(D,) by which the last one should still be a goal."""
    steps: Floats

    @classmethod
    def of(cls, model: CheckedModel, spread: Floats, steps: Floats) -> Self | None:
        """Both ways along each uncertain axis. Angles count only where there is nothing else."""
        uncertain = MARGIN.deviations * spread > 1e-3 * steps
        straight = uncertain & (model.space.periods == 0)
        offsets = np.diag(MARGIN.deviations * spread)[straight if straight.any() else uncertain]
        if len(offsets) > MARGIN.most_axes:
            from scipy.linalg import hadamard

            offsets = hadamard(MARGIN.most_axes)[:, np.arange(len(offsets)) % MARGIN.most_axes] @ offsets
        depths = np.minimum(MARGIN.route_errors * spread, MARGIN.most_depth * steps)
        return cls(np.concatenate([offsets, -offsets]), depths, steps) if len(offsets) else None

    def charge(
        self, model: CheckedModel, moves: Moves, goals: Floats, prices: Prices, robot: Floats | None
    ) -> None:
        """Add to the costs the prices of grazing what is forbidden, and of missing the goal."""
        states, next_states, costs = moves
        if model.tests_validity:
            halves = next_states - model.space.difference(next_states, states[:, None]) / 2
            valid = model.is_valid(np.array([halves, next_states])[:, None] + self.offsets[:, None, None])
            if not valid.all():
                costs += prices.collision * (1 - valid.all(axis=0).mean(axis=0))
        elif robot is not None and not (prices.hurried and model.is_costly):
            gaps = np.linalg.norm(model.space.difference(states, robot) / self.steps, axis=1)
            if (near := gaps < (1e-9 if prices.frugal else MARGIN.near)).any():
                costs[near] += prices.collision * self._share_forbidden(model, states[near])
        if not (prices.shallow or prices.hurried):
            allowed = np.nonzero(costs < np.inf)
            misses = self._share_missing(model, next_states[allowed], goals[allowed[0]])
            costs[allowed] += MARGIN.miss * model.space.unit_cost * misses

    def _share_forbidden(self, model: CheckedModel, states: Floats) -> Floats:
        """(B, A) for a model without `is_valid`, at the price of M more calls for each state."""
        costs = model.successors((states + self.offsets[:, None]).reshape(-1, states.shape[1]))[1]
        return np.asarray((costs == np.inf).reshape(len(self.offsets), len(states), -1).mean(axis=0))

    def _share_missing(self, model: CheckedModel, ends: Floats, goals: Floats) -> Floats:
        """(N,) for the `ends` (N, D) at their goals, the share of likely errors by which they would miss."""
        shares, axes = np.zeros(len(ends)), len(self.steps)
        if len(ends) and (arriving := model.are_goals(ends, goals)).any():
            near = ends[arriving] + np.concatenate([np.diag(self.depths), -np.diag(self.depths)])[:, None]
            inside = model.are_goals(near.reshape(-1, axes), np.tile(goals[arriving], (len(near), 1)))
            # Along an axis on which the goal is narrower than the errors, no end is better than another.
            shares[arriving] = np.not_equal(*inside.reshape(2, axes, -1)).mean(axis=0) / 2
        return shares
