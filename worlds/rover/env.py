"""The real side of the `rover` world."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from raycmax.common.arrays import Floats
from raycmax.worlds.goal_env import Observation, goal_observation, goal_space, require_action
from raycmax.worlds.rover.model import PRIMITIVES, RoverModel

Task = tuple[Floats, Floats]
"""A start (3,) and a goal (2,)."""


class RoverEnv(gymnasium.Env[Any, Any]):
    """Every step costs 1. The robot stops where it touches something, and `info["collision"]` says so.

    It has arrived when its measured pose is at the goal, since that is all that a robot can know.
    """

    def __init__(
        self, truth: RoverModel, tasks: Callable[[np.random.Generator], Task], pose_noise: float
    ) -> None:
        self.truth, self.tasks, self.pose_noise = truth, tasks, pose_noise
        self.action_space = spaces.Discrete(len(PRIMITIVES))
        self.observation_space = goal_space(
            *(spaces.Box(-np.inf, np.inf, (axes,), np.float64) for axes in (3, 2))
        )
        self._task_rng = np.random.default_rng(0)
        self.pose, self.goal = tasks(self._task_rng)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:  # apart from the noise, so that every agent is given the same tasks
            self._task_rng = np.random.default_rng([seed, 1])
        self.pose, self.goal = self.tasks(self._task_rng)
        return self._measure(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        require_action(self, "rover", action)
        path = self.truth.paths(self.pose[None])[0, action]
        clear = int(np.cumprod(self.truth.is_valid(path)).sum())
        self.pose = path[clear - 1] if clear else self.pose
        seen = self._measure()
        arrived = bool(self.truth.is_goal(seen["observation"][None], self.goal[None])[0])
        return seen, -1.0, arrived, False, {"collision": clear < len(path)}

    def _measure(self) -> Observation:
        seen = self.pose + self.np_random.normal(0, self.pose_noise, 3)
        return goal_observation(seen, self.goal, seen[:2])
