"""Keeping away from what the model forbids and from the goal's edge, as far as a prediction is uncertain."""

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.model.checked_model import CheckedModel

_DEVIATIONS = 2.5
_NEGLIGIBLE = 0.001
"""In steps."""
_ROUTE_ERRORS, _MOST_DEPTH = 30, 0.3
"""A route's errors grow to about this many of one step's. A plan aims that deep into the goal, up to so many
steps, since a swing that just fails costs a whole new one."""


def offsets_for(model: CheckedModel, spread: Floats, steps: Floats) -> Floats:
    """(M, D) both ways along each uncertain axis. Angles count only where there is nothing else."""
    uncertain = _DEVIATIONS * spread > _NEGLIGIBLE * steps
    straight = uncertain & (model.space.periods == 0)
    offsets = np.diag(_DEVIATIONS * spread)[straight if straight.any() else uncertain]
    return np.concatenate([offsets, -offsets])


def share_invalid(model: CheckedModel, states: Floats, next_states: Floats, offsets: Floats) -> Floats:
    """(B, A) the share of the offsets that make a move invalid, half way or at its end."""
    halves = next_states - model.space.difference(next_states, states[:, None]) / 2
    points = np.stack([halves, next_states])[:, None] + offsets[:, None, None]
    return np.asarray(1 - model.is_valid(points).all(axis=0).mean(axis=0))


def share_forbidden(model: CheckedModel, states: Floats, offsets: Floats) -> Floats:
    """The same for a model without `is_valid`, at the price of M more calls for each state."""
    costs = model.successors((states + offsets[:, None]).reshape(-1, states.shape[1]))[1]
    return np.asarray((costs == np.inf).reshape(len(offsets), len(states), -1).mean(axis=0))


def share_missing(model: CheckedModel, ends: Floats, goals: Floats, spread: Floats, steps: Floats) -> Floats:
    """(N,) for the `ends` (N, D) at their goals, the share of likely errors by which they would miss."""
    shares = np.zeros(len(ends))
    if len(ends) and (arriving := model.estimate(ends, goals)[1]).any():
        offsets = np.diag(np.minimum(_ROUTE_ERRORS * spread, _MOST_DEPTH * steps))
        near = ends[arriving] + np.concatenate([offsets, -offsets])[:, None]
        inside = model.estimate(near.reshape(-1, len(steps)), np.tile(goals[arriving], (len(near), 1)))[1]
        # Along an axis on which the goal is narrower than the errors, no end is better than another.
        shares[arriving] = np.not_equal(*inside.reshape(2, len(steps), -1)).mean(axis=0) / 2
    return shares
