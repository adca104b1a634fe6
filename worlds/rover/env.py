"""The real side of the `rover` world."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from raycmax.common.arrays import Bools, Floats
from raycmax.worlds.goal_env import Observation, goal_observation, goal_space, require_action
from raycmax.worlds.maps.lidar import Lidar
from raycmax.worlds.rover.model import PRIMITIVES

Task = tuple[Floats, Floats]
"""A start (3,) and a goal (2,)."""


class RoverEnv(gymnasium.Env[Any, Any]):
    """Every step costs 1. The robot stops where it touches something, and `info["collision"]` says so.

    It has arrived when its measured pose is at the goal, since that is all that a robot can know. With a
    lidar, which `solid` (H, W) stops, `info` also has the points `blocked` and `free`.
    """

    def __init__(
        self,
        truth: Any,
        tasks: Callable[[np.random.Generator], Task],
        pose_noise: float,
        lidar: Lidar | None = None,
        solid: Bools | None = None,
    ) -> None:
        """`truth` is a `RoverModel` of the real dynamics and map."""
        self.truth, self.tasks, self.pose_noise = truth, tasks, pose_noise
        self.lidar, self.solid = lidar, solid
        self.action_space = spaces.Discrete(len(PRIMITIVES))
        self.observation_space = goal_space(
            *(spaces.Box(-np.inf, np.inf, (axes,), np.float64) for axes in (3, 2))
        )
        self._task_rng = np.random.default_rng(0)
        self.pose, self.goal = tasks(self._task_rng)
        self.measured = self.pose

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:  # apart from the noise, so that every agent is given the same tasks
            self._task_rng = np.random.default_rng([seed, 1])
            if self.lidar:
                self.lidar.restart()
        self.pose, self.goal = self.tasks(self._task_rng)
        return self._measure(), self._scan()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        require_action(self, "rover", action)
        return self.follow(*self._move(int(action)))

    def follow(self, path: Floats, cost: float) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """A step through the poses (T, 3), as far as they are free."""
        clear = int(np.cumprod(self.truth.is_valid(path)).sum())
        self.pose = path[clear - 1] if clear else self.pose
        seen = self._measure()
        return seen, -cost, self._arrived(), False, {"collision": clear < len(path), **self._scan()}

    def _move(self, action: int) -> tuple[Floats, float]:
        """(T, 3) the poses that the action leads through, were nothing in the way, and its cost."""
        return self.truth.paths(self.pose[None])[0, action], 1.0

    def _arrived(self) -> bool:
        return bool(self.truth.is_goal(self.measured[None], self.goal[None])[0])

    def _scan(self) -> dict[str, Any]:
        if self.lidar is None or self.solid is None:
            return {}
        return self.lidar.scan(self.solid, self.pose[:2], self.measured[:2], self.measured[2] - self.pose[2])

    def _measure(self) -> Observation:
        self.measured = seen = self.pose + self.np_random.normal(0, self.pose_noise, 3)
        return goal_observation(seen, self.goal, seen[:2])
