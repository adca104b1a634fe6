"""A model made of plain functions that take one state at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import InputError, ModelError
from raycmax.common.settings import unknown_name
from raycmax.planner.model.adapters.successor_cache import DEFAULT_MEGABYTES, CachingModel, SuccessorCache
from raycmax.planner.model.controls import Bounds, bounds_of

StepFunction = Callable[[Array, Any], Any]
"""`step(state, action)` -> the next state at a cost of 1, `(next state, cost)`, or None if forbidden."""

_ROUNDING = 1e-5
"""How near a goal counts where nothing is declared, in `scales` or else in the state's units."""


class ModelOptions(TypedDict, total=False):
    """The optional members of a `Model`. Each function takes one state (D,), and one goal (G,)."""

    heuristic: Callable[[Array, Array], float]
    is_goal: Callable[[Array, Array], Any]
    features: Callable[[Array, Array], ArrayLike]
    achieved_goal: Callable[[Array], ArrayLike]
    snap: Callable[[Array], ArrayLike]
    is_valid: Callable[[Array], Any]
    workspace: Callable[[Array], ArrayLike]
    scales: ArrayLike
    periods: ArrayLike
    resolution: ArrayLike
    tolerance: ArrayLike
    cache_megabytes: float


class StepModel(CachingModel):
    """Batches a `step(state, action)` function with `actions` actions, and caches what it returns.

    With `control_bounds` (low, high) in place of `actions`, the function gets a control (U,) for the action,
    and the model has a batched `step` in place of `successors`. Nothing is cached then.

    The heuristic is 0 by default, which is never wrong but makes searches wide. By default a state is at the
    goal if its `achieved_goal`, or else its first G axes, lie within the tolerance or half the resolution.
    """

    def __init__(
        self,
        step: StepFunction,
        actions: int | None = None,
        *,
        control_bounds: tuple[ArrayLike, ArrayLike] | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        if not callable(step):
            raise InputError(f"step must be a function step(state, action), not {step!r:.80}")
        if (actions is None) == (control_bounds is None):
            raise InputError("give either actions, the number of actions, or control_bounds=(low, high)")
        if actions is not None and (not isinstance(actions, int | np.integer) or actions < 1):
            raise InputError(f"actions must be the number of actions, 1 or more, not {actions!r:.80}")
        given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        for name in options.keys() - ModelOptions.__optional_keys__:
            raise unknown_name("option", name, ModelOptions.__optional_keys__)
        self.step, self.actions = step, int(actions or 0)
        if control_bounds is not None:
            self.control_bounds = control_bounds
            Bounds.of(self)
            self.step = partial(_each_step, step)
            given |= {"successors": None, "cache_megabytes": 0}  # a control never recurs
        self.cache = SuccessorCache(given.pop("cache_megabytes", DEFAULT_MEGABYTES))
        self._heuristic, self._is_goal = given.pop("heuristic", None), given.pop("is_goal", None)
        if "is_valid" in given:
            given["is_valid"] = partial(_each_is_valid, given["is_valid"])
        # The planner tells by a member's absence that it should use its own default.
        for name, value in given.items():
            batched = name in ("features", "achieved_goal", "snap", "workspace")
            setattr(self, name, partial(_row_by_row, name, value) if batched else value)

    def _compute(self, states: Array) -> tuple[Array, Floats]:
        return self.try_actions(states, range(self.actions))

    def try_actions(self, states: Array, actions: range) -> tuple[Array, Floats]:
        """`successors` for some of the actions, without the cache."""
        next_states, costs = [], np.full((len(states), len(actions)), np.inf)
        for row, state in enumerate(states):
            for column, action in enumerate(actions):
                reached, costs[row, column] = take_step(self.step, state, action)
                next_states.append(reached)
        return np.array(next_states).reshape(*costs.shape, states.shape[1]), costs

    def heuristic(self, states: Array, goals: Array) -> Array:
        """(B, D), (B, G) -> (B,)."""
        if self._heuristic is None:
            return np.zeros(len(states))
        return _one_each("heuristic", self._heuristic, states, goals)

    def is_goal(self, states: Array, goals: Array) -> Bools:
        """(B, D), (B, G) -> (B,) bool."""
        if self._is_goal is not None:
            return _one_each("is_goal", self._is_goal, states, goals)
        axes = goals.shape[1]
        achieved = self.achieved_goal(states) if hasattr(self, "achieved_goal") else states[:, :axes]
        if achieved.shape != goals.shape:
            raise ModelError(
                f"a goal of {axes} numbers cannot be compared with {achieved.shape[1]} of the state; "
                "pass is_goal=lambda state, goal: ..."
            )
        periods, resolution, tolerance, scales = (
            self._of_goal_axes(name, states.shape[1], axes)
            for name in ("periods", "resolution", "tolerance", "scales")
        )
        errors = np.abs(achieved - goals.astype(np.float64))
        errors = np.abs(errors - periods * np.round(errors / np.where(periods > 0, periods, np.inf)))
        slack = np.maximum(tolerance, resolution / 2)
        slack = np.where(slack > 0, slack, _ROUNDING * np.where(scales > 0, scales, 1))
        return np.asarray((errors <= slack).all(axis=1))

    def _of_goal_axes(self, name: str, state_axes: int, goal_axes: int) -> Floats:
        """(G,) a per-axis member, with 0 where it says nothing."""
        values = np.nan_to_num(np.array(getattr(self, name, 0), np.float64, ndmin=1), posinf=0)
        if len(values) > 1 and hasattr(self, "achieved_goal") and goal_axes != state_axes:
            raise ModelError(
                f"{name} is given for each axis of the state, but the goal has axes of its own; "
                "pass is_goal=lambda state, goal: ..."
            )
        return values[:goal_axes]


def tries_actions_apart(model: Any) -> bool:
    """Whether `model.try_actions` speaks for it, so that workers can share the actions of one state."""
    return isinstance(model, StepModel) and all(
        getattr(getattr(model, name), "__func__", None) is getattr(StepModel, name)
        for name in ("successors", "_compute")
    )


def relies_on_default(model: Any, name: str) -> bool:
    """Whether its `heuristic` or `is_goal` is that of a `StepModel` which was given none, wrapped or not."""
    method: Any = getattr(model, name)
    inherited = getattr(method, "__func__", None) is getattr(StepModel, name)
    return inherited and getattr(method.__self__, f"_{name}") is None


def require_fitting_defaults(model: Any, state: Array, goal_threshold: float) -> None:
    """Refuse a `StepModel` whose defaults would take states off the goal for goals."""
    if goal_threshold and relies_on_default(model, "heuristic"):
        raise ModelError(
            "goal_threshold is measured by the heuristic, and without one every state would count as the "
            "goal; give the model a heuristic, or a tolerance in place of the threshold"
        )
    if bounds_of(model) and relies_on_default(model, "is_goal") and not goal_threshold:
        if not any(hasattr(model, name) for name in ("resolution", "tolerance")):
            raise ModelError(
                "continuous controls never end exactly on a goal; say how near is near enough with "
                "is_goal=lambda state, goal: ..., or with a tolerance"
            )
        return
    has_units = any(hasattr(model, name) for name in ("scales", "resolution", "tolerance"))
    if relies_on_default(model, "is_goal") and not has_units:
        longest = np.abs(model.successors(state[None])[0][0] - state).max()
        if 0 < longest <= 2 * _ROUNDING:
            raise ModelError(
                f"the moves ({longest:.3g} at most) are too short for the default goal test, which allows "
                f"{_ROUNDING:g}; give the model its scales, resolution or is_goal"
            )


def take_step(step: StepFunction, state: Array, action: Any) -> tuple[Array, float]:
    """The next state (D,) and the cost, whichever form `step` gives them in."""
    result = step(state.copy(), action)
    if result is None:
        return state, np.inf
    try:
        # (x, y) is a state, whereas ([x, y], cost) and, with one axis, (x, cost) are pairs.
        paired = isinstance(result, tuple | list) and len(result) == 2
        reached, cost = result if paired and (len(state) == 1 or np.ndim(result[0])) else (result, 1.0)
        next_state = np.array(reached, ndmin=1)
        if next_state.shape == state.shape and next_state.dtype.kind in "biuf":
            return next_state, float(cost)
    except (TypeError, ValueError):
        pass
    raise ModelError(
        f"step gave {result!r:.80} for {move_of(state, action)}; it must return "
        f"the next state ({len(state)} numbers), (next state, cost), or None for a forbidden move"
    )


def move_of(state: Array, action: Any) -> str:
    """For messages."""
    named = f"control {action.tolist()}" if isinstance(action, np.ndarray) else f"action {action}"
    return f"{named} in state {state.tolist()}"


def _each_step(step: StepFunction, states: Array, controls: Array) -> tuple[Floats, Floats]:
    """(B, D), (B, U) -> (B, D), (B,)"""
    reached, costs = np.array(states, np.float64), np.empty(len(states))
    for row, control in enumerate(np.array(controls, np.float64)):
        reached[row], costs[row] = take_step(step, reached[row], control)
    return reached, costs


def _row_by_row(name: str, function: Callable[..., Any], *batches: Array) -> Array:
    """(B, ·) for each argument -> (B, N)."""
    results = [np.ravel(function(*map(np.array, row))) for row in zip(*batches, strict=True)]
    if len({len(result) for result in results}) > 1:
        raise ModelError(f"{name} must return equally many numbers for every state")
    return np.array(results) if results else np.empty((0, batches[0].shape[1]))


def _each_is_valid(function: Callable[[Array], Any], states: Array) -> Bools:
    flat = states.reshape(-1, states.shape[-1])
    return np.array([function(state) for state in flat.copy()], bool).reshape(states.shape[:-1])


def _one_each(name: str, function: Callable[..., Any], states: Array, goals: Array) -> Array:
    results = _row_by_row(name, function, states, goals)
    if results.size != len(states):
        raise ModelError(f"{name} must return one value for a state, not {results[0].tolist()!r:.80}")
    return results.ravel()
