"""The user's model as the planner sees it: results checked, optional members filled in."""

import inspect
import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, inlined
from raycmax.common.errors import InputError, ModelError
from raycmax.planner.model.arm.arm import Arm, arm_of
from raycmax.planner.model.controls import Bounds, ControlledModel, bounds_of, step_fault, takes_controls
from raycmax.planner.model.members import Members, called, member
from raycmax.planner.model.source import SuccessorSource
from raycmax.planner.model.space import Space

_log = logging.getLogger(__name__)

REQUIRED_METHODS = ("successors", "heuristic", "is_goal")


def build_model(source: Any) -> Any:
    """The model itself, from a model or from a function or class that builds one."""
    model = source() if builds_model(source) else source
    own = model.model if isinstance(model, ControlledModel) else model  # its bounds may have been edited
    model = ControlledModel(own) if takes_controls(own) else own
    for name in REQUIRED_METHODS:
        if not callable(member(model, name)):
            raise ModelError(
                f"the model ({type(own).__name__}) has no method {name}(); a model needs "
                f"{', '.join(REQUIRED_METHODS)}, or for continuous controls control_bounds and step "
                "in place of the first"
            )
    return model


def builds_model(source: Any) -> bool:
    is_model = hasattr(source, "successors") or hasattr(source, "control_bounds")
    return isinstance(source, type) or (callable(source) and not is_model)


def as_points(values: Any, name: str, dimensions: int, axes: int | None = None) -> Array:
    """A user's state or goal (`dimensions` 1), or a batch of them (2), as finite numbers."""
    try:
        points = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} must be an array of numbers, but its rows differ in length") from None
    if points.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array of numbers, not {values!r:.80}")
    if dimensions == 1:
        points = np.atleast_1d(points)
    if points.ndim != dimensions or points.shape[-1] == 0 or axes not in (None, points.shape[-1]):
        wanted = f"({axes or 'D'},)" if dimensions == 1 else f"(B, {axes or 'D'})"
        raise InputError(f"{name} must have shape {wanted}, not {points.shape}")
    if not np.isfinite(points).all():
        raise InputError(f"{name} holds NaN or infinity: {points.tolist()!r:.80}")
    return points


def are_integer_goals(goals: Array, integer_states: bool, state_axes: int) -> bool:
    """Whether the model gets these goals (..., G) as integers. With a state's axes, they follow it."""
    if goals.dtype.kind == "f":
        return integer_states and not (goals % 1).any()
    return integer_states or goals.shape[-1] != state_axes


def returned(
    values: Any, method: str, shape: tuple[int | str, ...], dtype: Any = np.float64, copy: bool | None = True
) -> Array:
    """A copy of what `model.method` returned, or with `copy=None` perhaps that very array.

    A letter in `shape` stands for any size.
    """
    if type(values) is np.ndarray and values.shape == shape and values.dtype == dtype and copy:
        return values.copy()
    try:
        array = np.array(values, dtype, order="C", copy=copy)
    except (TypeError, ValueError):
        raise ModelError(f"model.{method} must return an array of numbers, not {values!r:.80}") from None
    if array.shape != shape and not _fits(array.shape, shape):
        wanted = str(shape).replace("'", "")
        raise ModelError(
            f"model.{method} has shape {array.shape} for a batch of {shape[0]}; expected {wanted}"
        )
    if dtype is bool and np.asarray(values).dtype != bool and np.isnan(returned(values, method, shape)).any():
        raise ModelError(f"model.{method} gave NaN or None; it must give True or False")
    return array


def _fits(shape: tuple[int, ...], wanted: tuple[int | str, ...]) -> bool:
    return len(shape) == len(wanted) and all(
        isinstance(want, str) or want == got for want, got in zip(wanted, shape, strict=True)
    )


def successors_of(model: Any, states: Array, actions: int | str = "A") -> tuple[Floats, Floats, bool]:
    """Next states (B, A, D), costs (B, A), and whether the model gave the states as integers."""
    result = model.successors(states)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ModelError("model.successors must return a pair: next states (B, A, D) and costs (B, A)")
    next_states = returned(result[0], "successors' next states", (len(states), actions, states.shape[1]))
    costs = returned(result[1], "successors' costs", next_states.shape[:2])
    return next_states, costs, np.asarray(result[0]).dtype.kind in "biu"


@inlined
def _settle_estimates(heuristic: Floats, at_goal: Bools, threshold: float) -> int:
    """Widen the goal by the threshold and zero h there. Returns the first row with a bad h, or -1."""
    for row in range(len(heuristic)):
        if not heuristic[row] >= 0:
            return row
        at_goal[row] |= threshold > 0 and heuristic[row] <= threshold
        heuristic[row] = 0.0 if at_goal[row] else heuristic[row] - threshold
    return -1


@inlined
def _all_finite(numbers: Array) -> bool:
    bad = 0
    for index in range(len(numbers)):  # no early exit, so that it is vectorised
        bad += not abs(numbers[index]) < np.inf
    return not bad


@inlined
def _first_fault(next_states: Floats, costs: Floats, least_cost: float) -> int:
    """The flat index of the first bad edge, or -1. Blanks the states of forbidden edges."""
    for row in range(costs.shape[0]):
        for action in range(costs.shape[1]):
            sound = costs[row, action] >= least_cost
            for axis in range(next_states.shape[2]):
                if not np.isfinite(next_states[row, action, axis]):
                    sound &= costs[row, action] == np.inf
                    next_states[row, action, axis] = 0.0
            if not sound:
                return int(row * costs.shape[1] + action)
    return -1


def check_edges(model: Any, states: Array, next_states: Floats, costs: Floats, off_goal: bool) -> None:
    """Moves from a goal may be free, so zero is refused only for states known to be `off_goal`."""
    fault = _first_fault(next_states, costs, 1e-300 if off_goal else 0.0)
    if fault >= 0:
        row, action = divmod(fault, costs.shape[1])
        where, cost = f"for action {action} in state {states[row].tolist()}", costs[row, action]
        bounds = bounds_of(model)
        if bounds and cost:
            raise step_fault(states[row], bounds.controls(bounds.basics)[action], cost)
        if bounds:
            raise ModelError(
                f"model.step gave a cost of 0 in state {states[row].tolist()}; "
                "costs off the goal must be positive"
            )
        if cost > 0:
            raise ModelError(f"model.successors gave a next state with NaN or infinity {where}")
        fault_name = (
            "a NaN cost" if np.isnan(cost) else f"a negative cost ({cost})" if cost else "a cost of 0"
        )
        raise ModelError(
            f"model.successors gave {fault_name} {where}; costs must be positive, or inf for a forbidden move"
        )


def tests_validity(model: Any, state: Array) -> bool:
    """Whether `model.is_valid` is the optional member, and not a helper of the model's own by that name.

    Only its signature can tell that. One that takes the states and then fails is a fault.
    """
    if (method := member(model, "is_valid")) is None:
        return False
    try:
        inspect.signature(method).bind(state[None])
    except TypeError as error:
        _log.warning("model.is_valid is not used, since it does not take one batch of states: %s", error)
        return False
    except ValueError:  # compiled code need not have a signature
        pass
    return True


class CheckedModel:
    """Takes and returns float64 arrays. `threshold` widens the goal and is subtracted from h."""

    def __init__(
        self,
        model: Any,
        space: Space,
        threshold: float = 0.0,
        integer_goals: bool = False,
        tests_validity: bool = False,
    ) -> None:
        self.source = model if isinstance(model, SuccessorSource) else None
        self._model, self.tests_validity = model, tests_validity
        self.space = space
        self.threshold = float(threshold)
        self.integer_goals = integer_goals
        self.held: tuple[Array, ...] = ()
        self._feature_count: int | str = "F"
        self._tried = False

    @property
    def raw(self) -> Any:
        return self._model if self.source is None else self.source.model

    @cached_property
    def members(self) -> Members:
        return Members.of(self.raw)

    @cached_property
    def bounds(self) -> Bounds | None:
        """None if it has a finite list of actions."""
        return bounds_of(self.raw)

    @cached_property
    def arm(self) -> Arm | None:
        return arm_of(self.raw)

    def step(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        """As `ControlledModel.checked_step`."""
        result: tuple[Floats, Floats] = self.raw.checked_step(states, controls)
        return result

    def successors(self, states: Floats, off_goal: bool = False) -> tuple[Floats, Floats]:
        """(B, D) -> next states (B, A, D) and costs (B, A), which the caller may change."""
        next_states, costs, integer = successors_of(
            self._model, self.space.native(states), self.space.actions
        )
        check_edges(self.raw, states, next_states, costs, off_goal)
        if self.space.integer and not integer and (next_states % 1).any():
            raise ModelError(
                "model.successors gave integer states at first and fractions now; always use floats"
            )
        return next_states, costs

    @property
    def is_costly(self) -> bool:
        return self.source is not None and self.source.is_costly

    def fetch(self, states: Floats, upcoming: Callable[[], Floats] | None, deadline: float | None) -> bool:
        """See `SuccessorSource.fetch`. Only a costly model needs it."""
        if self.source is None or not self.source.is_costly:
            return True
        native = self.space.native
        return self.source.fetch(native(states), upcoming and (lambda: native(upcoming())), deadline)

    def _native(self, states: Floats, goals: Floats) -> tuple[Array, Array]:
        if (held := self.held) and held[0] is states and held[1] is goals:
            return held[2], held[3]
        return self.space.native(states), self.native_goals(goals)

    def hold(self, states: Floats, goals: Floats) -> None:
        """Convert a batch once for several calls. It must not change until `held` is cleared."""
        self.held = states, goals, self.space.native(states), self.native_goals(goals)

    def estimate(self, states: Floats, goals: Floats) -> tuple[Floats, Bools]:
        """(B, D), (B, G) -> the heuristic (B,), which is 0 at a goal, and the goal test (B,)."""
        shape = (len(states),)
        raw, (native, native_goals) = self.raw, self._native(states, goals)
        heuristic = returned(raw.heuristic(native, native_goals), "heuristic", shape)
        at_goal = returned(raw.is_goal(native, native_goals), "is_goal", shape, bool)
        if (row := _settle_estimates(heuristic, at_goal, self.threshold)) >= 0:
            raise ModelError(
                f"model.heuristic gave {heuristic[row]} for state {native[row].tolist()}; "
                "it must be neither negative nor NaN"
            )
        return heuristic, at_goal

    def _try_members(self, state: Floats) -> None:
        """So that a fault shows before the robot moves, and not when an obstacle first needs them."""
        batch = np.tile(state, (len(state) + 1, 1))  # not square, so that a transposed answer shows
        self.is_valid(batch)
        if self.members.workspace is not None:
            self.positions(batch)
        self._tried = True

    def at_goal(self, state: Floats, goal: Floats) -> bool:
        if not (self._tried or self.arm):
            self._try_members(state)
        return bool(self.are_goals(state[None], goal[None])[0])

    def are_goals(self, states: Floats, goals: Floats) -> Bools:
        """(B, D), (B, G) -> (B,) the goal test of `estimate`, without the heuristic where that can be."""
        if self.threshold:
            return self.estimate(states, goals)[1]
        return returned(self.raw.is_goal(*self._native(states, goals)), "is_goal", (len(states),), bool)

    def is_valid(self, states: Floats) -> Bools:
        """(..., D) -> (...), for states that the model did not predict itself."""
        if not self.tests_validity:
            return np.ones(states.shape[:-1], bool)
        flat = self.space.native(states).reshape(-1, self.space.axes)
        valid = returned(called(self.raw, "is_valid", flat), "is_valid", (len(flat),), bool)
        return valid.reshape(states.shape[:-1])

    def positions(self, states: Floats) -> Floats:
        """(..., D) -> (..., W) where the robot is: its `workspace`, else its goal, else the state itself."""
        name = "workspace" if self.members.workspace else "achieved_goal"
        if not getattr(self.members, name):
            return states
        flat = self.space.native(states).reshape(-1, self.space.axes)
        places = self._places(name, flat, "W")
        return places.reshape(*states.shape[:-1], places.shape[1])

    def _places(self, name: str, states: Array, axes: int | str) -> Floats:
        places = returned(called(self.raw, name, states), name, (len(states), axes))
        if not places.shape[1]:
            raise ModelError(f"model.{name} has shape {places.shape}; it needs at least one axis")
        if not np.isfinite(places).all():
            state = states[np.isfinite(places).all(axis=1).argmin()]
            raise ModelError(f"model.{name} gave NaN or infinity for state {state.tolist()}")
        return places

    def crosses(self, states: Floats, marked: Bools) -> Bools:
        """See `Raster`."""
        met = called(self.raw, "crosses", self.space.native(states), marked)
        return returned(met, "crosses", (len(states), self.space.actions), bool)

    def features(self, states: Floats, goals: Floats) -> Array:
        """(B, D), (B, G) -> (B, F) float32, which may be the model's own array."""
        if not self.members.features:
            return self._default_features(states, goals)
        given = self.raw.features(*self._native(states, goals))
        features = returned(given, "features", (len(states), self._feature_count), np.float32, None)
        self._feature_count = features.shape[1]
        if not _all_finite(features.ravel()):
            raise ModelError("model.features gave NaN or infinity")
        return features

    def _default_features(self, states: Floats, goals: Floats) -> Array:
        space = self.space
        columns = [space.embed(states)]
        if goals.shape[1] == space.axes:
            columns += [space.embed(goals), space.difference(goals, states) / space.scales]
        else:
            columns.append(goals)
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def achieved_goal(self, states: Floats, goal_axes: int) -> Floats:
        """(B, D) -> (B, G). By default a state's first G axes, which hindsight tests before it trusts."""
        if not self.members.achieved_goal:
            achieved = np.zeros((len(states), goal_axes))
            achieved[:, : states.shape[1]] = states[:, :goal_axes]
            return achieved
        return self._places("achieved_goal", self.space.native(states), goal_axes)

    def native_goals(self, goals: Floats) -> Array:
        return goals.astype(np.int64 if self.integer_goals else np.float64)
