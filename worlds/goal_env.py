"""What the built-in goal environments share."""

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import InputError

Observation = dict[str, Array]


def goal_space(states: spaces.Space[Any], goals: spaces.Space[Any] | None = None) -> spaces.Dict:
    """By default a goal is a state. Each entry gets a space of its own, since a space holds a generator."""
    goals = states if goals is None else goals
    return spaces.Dict(
        {"observation": states, "achieved_goal": deepcopy(goals), "desired_goal": deepcopy(goals)}
    )


def real_goal_space(states: int, goals: int) -> spaces.Dict:
    """For states and goals with that many unbounded axes."""
    return goal_space(*(spaces.Box(-np.inf, np.inf, (axes,), np.float64) for axes in (states, goals)))


def goal_observation(state: Array, goal: Array, achieved: Array | None = None) -> Observation:
    """Copies, which the caller may keep."""
    achieved = state if achieved is None else achieved
    return {"observation": state.copy(), "achieved_goal": achieved.copy(), "desired_goal": goal.copy()}


def require_action(env: gymnasium.Env[Any, Any], name: str, action: Any) -> None:
    space: Any = env.action_space
    if not space.contains(action):
        raise InputError(f"{name} has the actions 0 to {space.n - 1}, not {action!r}")


def checked_control(env: gymnasium.Env[Any, Any], name: str, action: Any) -> Floats:
    """(U,) within the `Box` of the actions, where an actuator would saturate."""
    space: Any = env.action_space
    control = np.asarray(action)
    if control.shape != space.shape or control.dtype.kind not in "iuf" or not np.isfinite(control).all():
        raise InputError(f"a control of {name} is {space.shape[0]} finite numbers, not {action!r:.80}")
    return np.asarray(control.clip(space.low, space.high), float)
