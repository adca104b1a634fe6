"""Flip bits until they match a goal (Andrychowicz et al., 2017)."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.worlds.goal_env import Observation, goal_observation, goal_space


class BitFlip(gymnasium.Env[Any, Any]):
    """Action i flips bit i. An episode ends at the goal, or after as many steps as there are bits."""

    def __init__(self, bits: int = 15) -> None:
        if type(bits) is not int or bits < 1:
            raise InputError(f"bits must be a whole number, 1 or more, not {bits!r}")
        self.max_episode_steps, self.action_space = bits, spaces.Discrete(bits)
        self.observation_space = goal_space(spaces.MultiBinary(bits))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._bits, self._goal = self.np_random.integers(2, size=(2, self.max_episode_steps), dtype=np.int8)
        self._bits[0] ^= (self._bits == self._goal).all()
        self._steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._bits[action] ^= 1
        self._steps += 1
        won = bool((self._bits == self._goal).all())
        return self._observation(), won - 1.0, won, self._steps >= len(self._bits), {"is_success": won}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        return (achieved_goal == desired_goal).all(axis=-1)

    def _observation(self) -> Observation:
        return goal_observation(self._bits, self._goal)
