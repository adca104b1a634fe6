"""A task that cannot be done without memory."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from raycmax.common.errors import InputError


class Cue(gymnasium.Env[Any, Any]):
    """The first observation shows a side. `delay` blank ones later, choosing that side pays 1.

    An observation is the cue (−1, 0 or 1), and whether it is time to choose.
    """

    def __init__(self, delay: int = 5) -> None:
        if type(delay) is not int or delay < 0:
            raise InputError(f"delay must be a whole number, 0 or more, not {delay!r}")
        self.max_episode_steps = delay + 2
        self.observation_space, self.action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._side, self._left = int(self.np_random.integers(2)), self.max_episode_steps
        return np.array([2 * self._side - 1, 0], np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._left -= 1
        won = bool(not self._left and action == self._side)
        return (
            np.array([0, self._left == 1], np.float32),
            float(won),
            not self._left,
            False,
            {"is_success": won},
        )
