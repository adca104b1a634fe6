"""A model of continuous controls, in the form that the rest of the planner asks for."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Array, Floats, lean
from raycmax.common.errors import ModelError
from raycmax.planner.model.members import member
from raycmax.planner.model.wrapper import ModelWrapper

_MOST_COMBINED = 3
"""With more controls than this, the basic ones move one at a time."""


@dataclass(frozen=True, eq=False)
class Bounds:
    """Of U controls. Inside the planner a control is a *command*, from −1 to 1 on each axis."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, model: Any) -> Self:
        given = member(model, "control_bounds")
        try:
            low, high = (np.array(side, np.float64, ndmin=1) for side in given)
        except (TypeError, ValueError):
            raise ModelError(
                f"model.control_bounds must be a pair (low, high), each (U,), not {given!r:.80}"
            ) from None
        if low.ndim != 1 or low.shape != high.shape or not len(low):
            raise ModelError(f"model.control_bounds has shapes {low.shape} and {high.shape}; both need (U,)")
        if not (np.isfinite([low, high]).all() and (low <= high).all()):
            raise ModelError(
                f"model.control_bounds must be finite, with low <= high, not {low.tolist()}, {high.tolist()}"
            )
        return cls(low, high)

    def __len__(self) -> int:
        return len(self.low)

    def controls(self, commands: Floats) -> Floats:
        """(..., U) -> (..., U)"""
        rows = np.array(commands, np.float64, order="C").reshape(-1, len(self.low))
        write_controls(rows, self.ends, rows)
        return rows.reshape(commands.shape)

    @cached_property
    def ends(self) -> Floats:
        """(2, U)"""
        return np.array([self.low, self.high])

    def commands(self, controls: Floats) -> Floats:
        """(..., U) -> (..., U)"""
        return np.asarray((2 * controls - self.low - self.high) / np.maximum(self.high - self.low, 1e-300))

    @cached_property
    def basics(self) -> Floats:
        """(A, U) the commands in the middle and at the ends."""
        if len(self) <= _MOST_COMBINED:
            return np.array(list(product((0.0, -1.0, 1.0), repeat=len(self))))
        return np.vstack([np.zeros(len(self)), np.eye(len(self)), -np.eye(len(self))])


@lean
def write_controls(commands: Floats, ends: Floats, controls: Floats) -> None:
    """Rounding takes no command that is within its range out of the bounds."""
    for axis in range(commands.shape[1]):
        low, high = ends[0, axis], ends[1, axis]
        for row in range(len(commands)):
            command = commands[row, axis]
            end, side = (high, 1.0) if command > 0 else (low, -1.0)
            controls[row, axis] = end + (command - side) * (high - low) / 2


def takes_controls(model: Any) -> bool:
    return member(model, "successors") is None and member(model, "control_bounds") is not None


class ControlledModel(ModelWrapper):
    """Adds `successors` under the basic controls, by which the model is measured, timed and recognised."""

    def __init__(self, model: Any) -> None:
        if not callable(member(model, "step")):
            raise ModelError(
                f"the model ({type(model).__name__}) has control_bounds, but no method step(states, controls)"
            )
        self.model, self.checked_bounds = model, Bounds.of(model)

    def __setattr__(self, name: str, value: Any) -> None:
        """Users get this as `Agent.model`, and what they set on it is meant for their own object."""
        if name in ("model", "checked_bounds"):
            super().__setattr__(name, value)
        else:
            setattr(self.model, name, value)

    def checked_step(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        """(B, D), (B, U) -> (B, D), (B,), which may be the model's own arrays. Only shapes are checked."""
        result = self.model.step(states.copy(), controls.copy())
        try:
            reached, costs = result if isinstance(result, tuple | list) else ()
            reached, costs = np.ascontiguousarray(reached, np.float64), np.asarray(costs, np.float64)
        except (TypeError, ValueError):
            raise ModelError("model.step must return a pair: next states (B, D) and costs (B,)") from None
        if reached.shape != states.shape or costs.shape != states.shape[:1]:
            raise ModelError(
                f"model.step gave next states of shape {reached.shape} and costs of shape {costs.shape}; "
                f"expected {states.shape} and {states.shape[:1]}"
            )
        return reached, costs

    def successors(self, states: Array) -> tuple[Floats, Floats]:
        controls = self.checked_bounds.controls(self.checked_bounds.basics)
        shape = len(states), len(controls)
        reached, costs = self.checked_step(
            states.astype(np.float64).repeat(shape[1], axis=0), np.tile(controls, (shape[0], 1))
        )
        return reached.reshape(*shape, states.shape[1]), costs.reshape(shape)


def bounds_of(model: Any) -> Bounds | None:
    """None for a built model with a finite list of actions."""
    bounds = member(model, "checked_bounds")
    return bounds if isinstance(bounds, Bounds) else None


def step_fault(state: Floats, control: Floats, cost: float) -> ModelError:
    """For a move whose cost or next state cannot be planned with."""
    where = f"for control {control.tolist()} in state {state.tolist()}"
    if cost >= 0:
        return ModelError(f"model.step gave a next state with NaN or infinity {where}")
    return ModelError(
        f"model.step gave a cost of {cost} {where}; costs must be positive, or inf for a forbidden move"
    )
