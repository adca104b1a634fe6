"""The dynamics residual of a lattice: the way in which an action usually errs, as in a wind or on ice."""

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.checked_model import CheckedModel

_LEAST_PAIRS, _LEAST_SHARE = 3, 0.7
"""Of an action's pairs, right ones included, that must share an error for it to hold everywhere."""
_LONGEST = 2.0
"""In steps. A longer shift might carry a guess far through a wall."""
_LATEST = 1000


def usual_shifts(
    model: CheckedModel, actions: Ints, errors: Floats, cost_factors: Floats, stalled: Bools
) -> Array | None:
    """From N pairs, a record for each action: its `error` (D,) and `cost_factor`, and whether those hold
    `everywhere` or only `where_wrong`.

    A shifted state may not exist, so the model needs `is_valid` or `snap`.
    """
    if not (model.tests_validity or hasattr(model.raw, "snap")):
        return None
    space = model.space
    fields = [
        ("error", "f8", (space.axes,)),
        ("cost_factor", "f8"),
        ("everywhere", "?"),
        ("where_wrong", "?"),
    ]
    shifts, kinds = np.zeros(space.actions, fields), np.round(errors / space.scales, 1)
    wrong = np.count_nonzero(kinds, axis=1) > 0
    for action in range(space.actions) if (wrong & ~stalled).any() else ():
        own = actions == action
        # An action that was seldom tried is taken to err as all do, if they all do.
        pool = ~stalled & (own if (own & ~stalled).sum() >= _LEAST_PAIRS else True)
        for name, voters, least in (
            ("everywhere", pool, max(_LEAST_PAIRS, _LEAST_SHARE * min(pool.sum(), _LATEST))),
            ("where_wrong", own & wrong & ~stalled, min((own & wrong).sum(), _LATEST) / 2),
        ):
            rows = np.flatnonzero(voters)[-_LATEST:]
            if len(rows := rows[wrong[rows]]) < max(least, 1):
                continue
            _, firsts, counts = np.unique(kinds[rows], axis=0, return_index=True, return_counts=True)
            usual = rows[firsts[counts.argmax()]]
            if counts.max() >= least and np.abs(kinds[usual]).max() <= _LONGEST:
                shifts["error"][action], shifts["cost_factor"][action] = errors[usual], cost_factors[usual]
                shifts[name][action] = True
                break
    return shifts if shifts["error"].any() else None


def shifted(model: CheckedModel, next_states: Floats, shifts: Floats, wanted: Bools) -> None:
    """Shift the `wanted` ones (...) of the states (..., D) in place, where that gives a valid state."""
    if wanted.any():
        guesses = snapped(model.raw, model.space.native((next_states + shifts)[wanted])).astype(np.float64)
        next_states[wanted] = np.where(model.is_valid(guesses)[:, None], guesses, next_states[wanted])
