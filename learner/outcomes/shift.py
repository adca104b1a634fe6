"""The dynamics residual of a lattice: the way in which an action usually errs, as in a wind."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.shifts import Shifts


class _Constants(NamedTuple):
    least_pairs: int = 3
    least_share: float = 0.7
    """Of an action's pairs, right ones included, that must share an error for it to hold everywhere."""
    longest: float = 2.0
    """In steps. A longer shift might carry a guess far through a wall."""
    latest: int = 1000


SHIFT = _Constants()


def fit_shifts(model: CheckedModel, pairs: Array, others: Floats | None = None) -> Shifts | None:
    """From rows of a `pair_table`. A shifted state may not exist, so the model needs `is_valid` or `snap`.

    Where all of the `others` (N, A, D) err alike, so does this robot, until it has tried.
    """
    if not (model.tests_validity or model.members.snap):
        return None
    space, actions = model.space, pairs["action"]
    start, predicted, reached = (space.keys(pairs[name]) for name in ("state", "predicted", "next_state"))
    moved = ((reached != start) | (reached == predicted)) & (pairs["cost"] < np.inf)
    errors = space.difference(pairs["next_state"], pairs["predicted"])
    wrong = np.count_nonzero(kinds := np.round(errors / space.scales, 1), axis=1) > 0
    shifts = Shifts(
        np.zeros((space.actions, space.axes)), np.ones(space.actions), *np.zeros((2, space.actions), bool)
    )
    for action in range(space.actions) if (wrong & moved).any() else ():
        own = actions == action
        # An action that was seldom tried is taken to err as all do, if they all do.
        pool = moved & (own if (own & moved).sum() >= SHIFT.least_pairs else True)
        for holds, voters, least in (
            (
                shifts.everywhere,
                pool,
                max(SHIFT.least_pairs, SHIFT.least_share * min(pool.sum(), SHIFT.latest)),
            ),
            (shifts.where_wrong, own & wrong & moved, min((own & wrong).sum(), SHIFT.latest) / 2),
        ):
            rows = np.flatnonzero(voters)[-SHIFT.latest :]
            if len(rows := rows[wrong[rows]]) < max(least, 1):
                continue
            _, firsts, counts = np.unique(kinds[rows], axis=0, return_index=True, return_counts=True)
            usual = rows[firsts[counts.argmax()]]
            if counts.max() >= least and np.abs(kinds[usual]).max() <= SHIFT.longest:
                shifts.errors[action], holds[action] = errors[usual], True
                shifts.cost_factors[action] = pairs["cost"][usual] / pairs["predicted_cost"][usual]
                break
    if others is not None:
        untried = np.bincount(actions[moved], minlength=space.actions) == 0
        alike = untried & space.close(others, others[0]).all(axis=0) & others[0].any(axis=1)
        shifts.errors[alike], shifts.everywhere[alike] = others[0, alike], True
    return shifts if shifts.errors.any() else None
