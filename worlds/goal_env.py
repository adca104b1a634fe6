"""What the built-in goal environments share."""

from copy import deepcopy
from typing import Any

import gymnasium
from gymnasium import spaces

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError

Observation = dict[str, Array]


def goal_space(states: spaces.Space[Any], goals: spaces.Space[Any] | None = None) -> spaces.Dict:
    """By default a goal is a state. Each entry gets a space of its own, since a space holds a generator."""
    goals = states if goals is None else goals
    return spaces.Dict(
        {"observation": states, "achieved_goal": deepcopy(goals), "desired_goal": deepcopy(goals)}
    )


def goal_observation(state: Array, goal: Array, achieved: Array | None = None) -> Observation:
    """Copies, which the caller may keep."""
    achieved = state if achieved is None else achieved
    return {"observation": state.copy(), "achieved_goal": achieved.copy(), "desired_goal": goal.copy()}


def require_action(env: gymnasium.Env[Any, Any], name: str, action: Any) -> None:
    space: Any = env.action_space
    if not space.contains(action):
        raise InputError(f"{name} has the actions 0 to {space.n - 1}, not {action!r}")
