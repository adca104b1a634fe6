"""Measure a model around a first state, so that no default depends on its units."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import ModelError, OutOfReach
from raycmax.planner.model.arm.arm import Arm, arm_of
from raycmax.planner.model.checked_model import CheckedModel, check_edges, returned, successors_of
from raycmax.planner.model.members import member
from raycmax.planner.model.space import Space

_PROBE_DEPTH = 3
_PROBE_WIDTH = 8
_FINE = 1e-6
"""The resolution of float states that declare none, in steps: it only absorbs rounding errors."""
_FINE_IN_FLOAT32 = 1e-2
"""The same where the sensors or the model keep only seven digits, which must last for 10,000 steps."""


def snapped(model: Any, states: Array, guessing: bool = True) -> Array:
    """(B, D) -> (B, D) valid states, in the number type that `model.snap` gives.

    A guess takes the nearest state however far that is. For a measured pose, see `reach.placed`.
    """
    if member(model, "snap") is None:
        return states
    try:
        result = model.snap(states.copy())
    except OutOfReach as error:
        if not guessing:
            raise
        result = error.nearest
        if np.shape(result) != states.shape:  # raised by a model within this one, about its own arguments
            rows = np.split(states, len(states))
            result = np.concatenate([snapped(model, row) for row in rows]) if len(rows) > 1 else states
    checked = returned(result, "snap", states.shape)
    if not np.isfinite(checked).all():
        raise ModelError("model.snap gave NaN or infinity")
    return checked.astype(np.int64) if np.asarray(result).dtype.kind in "biu" else checked


def calibrate(model: Any, state: Array, tolerance: float | None = None) -> Space:
    """The model's space, from what it declares and from a few moves around `state` (D,)."""
    if arm := arm_of(model):
        return _arm_space(model, arm, state, tolerance)
    state = snapped(model, state[None])[0]
    integer = state.dtype.kind in "biu"
    axes = len(state)
    periods = _per_axis(model, "periods", axes, zero_allowed=True)
    periods = np.zeros(axes) if periods is None else periods
    layer = state[None].astype(np.int64 if integer else np.float64)
    moves, costs = [], []
    for _ in range(_PROBE_DEPTH):
        next_states, layer_costs, gave_integers = _first_successors(model, layer)
        integer &= gave_integers
        allowed = np.isfinite(layer_costs)
        moves.append((next_states - layer[:, None])[allowed])
        costs.append(layer_costs[allowed & (layer_costs > 0)])
        reached = np.unique(next_states[allowed], axis=0)
        if not len(reached):
            break
        layer = reached[:: -(-len(reached) // _PROBE_WIDTH)].astype(np.int64 if integer else np.float64)

    scales = _per_axis(model, "scales", axes)
    if scales is None:
        scales = _typical_steps(np.concatenate(moves), periods)
    resolution = _per_axis(model, "resolution", axes)
    if resolution is None and integer:
        resolution = np.ones(axes)
    if resolution is None:
        predicted = np.asarray(model.successors(state[None].astype(np.float64))[0])
        fine = _FINE_IN_FLOAT32 if np.float32 in (state.dtype, predicted.dtype) else _FINE
        resolution = fine * 10 ** np.floor(np.log10(scales))
    declared = _per_axis(model, "tolerance", axes, zero_allowed=True)
    if tolerance is not None:
        declared = np.full(axes, tolerance)
    all_costs = np.concatenate(costs)
    return Space(
        actions=layer_costs.shape[1],
        integer=integer,
        scales=scales,
        periods=periods,
        resolution=resolution,
        tolerance=resolution / 2 if declared is None else declared,
        unit_cost=float(np.quantile(all_costs, 0.5, method="lower")) if len(all_costs) else 1.0,
    )


def _arm_space(model: Any, arm: Arm, state: Array, tolerance: float | None) -> Space:
    """Its units are known, also where it can hardly move."""
    actions, steps = _first_successors(model, state[None])[1].shape[1], np.full(len(state), model.max_step)
    periods = np.pad(2 * np.pi * arm.continuous, (0, len(state) - len(arm)))
    allowed = _FINE * steps / 2 if tolerance is None else np.full(len(state), tolerance)
    return Space(actions, False, steps, periods, _FINE * steps, allowed, model.max_step)


def nearby_states(model: CheckedModel, state: Floats) -> Floats:
    """(N, D) the state, its successors, and those of a few of them."""
    layers = [state[None]]
    for _ in range(2):
        next_states, costs = model.successors(layers[-1][:: -(-len(layers[-1]) // _PROBE_WIDTH)])
        if (costs < np.inf).any():
            layers.append(next_states[costs < np.inf])
    return np.concatenate(layers)


def _first_successors(model: Any, states: Array) -> tuple[Floats, Floats, bool]:
    next_states, costs, integer = successors_of(model, states.copy())
    if costs.shape[1] == 0:
        raise ModelError("model.successors gave no actions")
    check_edges(model, states, next_states, costs, off_goal=False)
    return next_states, costs, integer


def _typical_steps(moves: Floats, periods: Floats) -> Floats:
    """(N, D) -> (D,) the median move along each axis, among those that move it."""
    steps, longest = np.ones(len(periods)), np.abs(moves).max(initial=0)
    for axis, period in enumerate(periods):
        lengths = np.abs(moves[:, axis])
        if period:
            lengths = np.minimum(lengths % period, -lengths % period)
        # All that moves an axis may be the rounding error of a sine, or a simulator's for a body at rest.
        moving = lengths[lengths > 1e-9 * max(period, longest)]
        if len(moving):
            steps[axis] = np.quantile(moving, 0.5, method="lower")
    return steps


def _per_axis(model: Any, name: str, axes: int, zero_allowed: bool = False) -> Floats | None:
    given = member(model, name)
    if given is None:
        return None
    try:
        values = np.broadcast_to(np.asarray(given, np.float64), (axes,)).copy()
    except (TypeError, ValueError):
        raise ModelError(f"model.{name} must be one number or {axes}, one per axis, not {given!r}") from None
    if name == "periods":
        values[np.isinf(values) | np.equal(given, np.array(None))] = 0  # ways to say "does not wrap"
    if not (np.isfinite(values) & (values >= 0 if zero_allowed else values > 0)).all():
        raise ModelError(f"model.{name} must be {'0 or more' if zero_allowed else 'positive'}, not {given!r}")
    return values
