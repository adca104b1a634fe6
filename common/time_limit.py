"""An environment's time limit, where it has no `spec` that would tell."""

from typing import Any

from gymnasium import Wrapper
from gymnasium.wrappers import TimeLimit


def wrapped_time_limit(env: Any) -> int | None:
    """The tightest of its `TimeLimit` wrappers."""
    limits = []
    while isinstance(env, Wrapper):
        if isinstance(env, TimeLimit):
            limits.append(int(env._max_episode_steps))
        env = env.env
    return min(limits, default=None)
