"""Checks of what users hand to an agent."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import InputError
from raycmax.planner.model.checked_model import as_points
from raycmax.planner.model.controls import Bounds


def checked_action(action: Any, actions: int) -> int:
    index = action.item() if isinstance(action, np.ndarray) and action.size == 1 else action
    if not isinstance(index, Integral) or not 0 <= int(index) < actions:
        raise InputError(f"action must be an index from 0 to {actions - 1}, not {action!r}")
    return int(index)


def checked_control(control: Any, bounds: Bounds) -> Floats:
    """One beyond the bounds is kept as it is, since the robot has carried it out."""
    return as_points(control, "the control", 1, len(bounds)).astype(np.float64)


def checked_cost(cost: Any) -> float | None:
    if cost is None:
        return None
    number = cost.item() if isinstance(cost, np.ndarray) and cost.size == 1 else cost
    if not isinstance(number, Real) or not np.isfinite(float(number)):
        raise InputError(f"cost must be a finite number, or None for the model's, not {cost!r}")
    if float(number) < 0:
        raise InputError(f"cost must be positive, but {number} is negative; is it a reward?")
    return float(number)


def checked_flag(flag: Any, name: str) -> bool:
    """Truth alone will not do: any list is true, such as a goal that was passed in the flag's place."""
    if flag is None or isinstance(flag, bool):
        return bool(flag)
    with suppress(TypeError, ValueError):
        value = np.asarray(flag)
        kinds = "b" if isinstance(flag, Sequence) else "biuf"
        if value.size == 1 and value.dtype.kind in kinds and value.item() in (0, 1):
            return bool(value.item())
    raise InputError(f"{name} must be True or False, not {flag!r:.80}")


def same_buffer(one: Any, other: Any) -> bool:
    """Whether writing to one changes the other."""
    arrays = isinstance(one, np.ndarray) and isinstance(other, np.ndarray)
    return one is other or (arrays and np.shares_memory(one, other))


def checked_mask(allowed: ArrayLike | None, actions: int | None) -> Bools | None:
    if allowed is None:
        return None
    if actions is None:
        raise InputError(
            "allowed picks from a finite list of actions, but the model has continuous controls; "
            "let its step give a forbidden control the cost inf, or narrow its control_bounds"
        )
    mask = as_points(allowed, "allowed", 1, actions)
    if not np.isin(mask, (0, 1)).all():
        raise InputError(f"allowed must hold one True or False for each action, not {mask.tolist()}")
    return None if mask.all() else mask.astype(bool)


def as_batch(points: Any, name: str) -> Array:
    """(B, D), or one point (D,) -> (B, D)."""
    nested = isinstance(points, Sequence | np.ndarray) and (not len(points) or np.ndim(points[0]) > 0)
    return as_points(points, name, 2) if nested else as_points(points, name, 1)[None]


def goals_for(states: Array, goals: Any, caller: str) -> Array:
    """(B, D), and (B, G) or one goal (G,) -> (B, G)."""
    targets = as_batch(goals, "goals")
    if not len(states) or len(targets) not in (1, len(states)):
        raise InputError(
            f"{caller} needs one goal, or one for each state, not {len(targets)} for {len(states)} states"
        )
    return targets if len(targets) == len(states) else np.repeat(targets, len(states), axis=0)
