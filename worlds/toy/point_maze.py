"""A point with inertia, in the open or among walls. An observation is its velocity and its place."""

import cmath
from collections.abc import Sequence
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import Field

from raycmax.common.arrays import Array
from raycmax.common.settings import Settings

Wall = tuple[float, float, float, float]
"""The least x and y, and the greatest."""

TOP_SPEED, GOAL_RADIUS = 0.1, 0.4
START, GOAL = (0.0, 0.0), (0.0, 2.0)
FENCE: tuple[Wall, ...] = ((-2, -2, -1, 4), (3, -2, 4, 4), (-2, -2, 4, -1), (-2, 3, 4, 4))
"""Round the square from −1 to 3."""
PARTITION: Wall = (-1, 0.85, 1, 1.15)
"""Between the start and the goal."""
_INERTIA, _START_NOISE = 0.5, 0.05


class PointMazeOptions(Settings):
    task: Literal["speed", "goal"] = "goal"
    """Earn speed in the open, less the control cost; or pay 1 a step until the goal behind the partition."""
    control_cost: float = Field(default=0.01, ge=0)
    """For the squared action."""
    rotation: float = 0.0
    """The angle by which every action is turned."""
    start_noise: float = Field(default=_START_NOISE, ge=0)


def moved(state: Array, control: Array, walls: Sequence[Wall], rotation: float = 0.0) -> Array:
    """(4,), (2,) -> (4,). A wall stops the motion along each axis that would enter it."""
    push = complex(*control) * cmath.rect(1, rotation)
    velocity = _INERTIA * complex(*state[:2]) + (1 - _INERTIA) * TOP_SPEED * push / max(1, abs(push))
    speeds, place = [velocity.real, velocity.imag], state[2:].tolist()
    for axis in range(2):
        x, y = place[0] + speeds[0] * (axis == 0), place[1] + speeds[1] * (axis == 1)
        if any(left < x < right and low < y < high for left, low, right, high in walls):
            speeds[axis] = 0.0
        else:
            place = [x, y]
    return np.array(speeds + place)


class PointMaze(gymnasium.Env[Any, Any]):
    """`reset(options={"place": (x, y)})` starts it elsewhere."""

    def __init__(self, **options: Any) -> None:
        self.options = PointMazeOptions.parse(options)
        self.walls = (*FENCE, PARTITION) if self.options.task == "goal" else ()
        self.max_episode_steps = 400 if self.walls else 40
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
        self.action_space = spaces.Box(-1, 1, (2,))
        self.learner_defaults = {"body_features": (0, 1), "position_features": (2, 3)}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        place = (options or {}).get("place") or START + self.np_random.normal(0, self.options.start_noise, 2)
        self._state = np.array([0.0, 0.0, *place])
        return self._state.copy(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._state = moved(self._state, action, self.walls, self.options.rotation)
        seen = self._state.copy()
        if not self.walls:
            effort = self.options.control_cost * abs(complex(*action)) ** 2
            return seen, abs(complex(*seen[:2])) - effort, False, False, {}
        won = abs(complex(*seen[2:]) - complex(*GOAL)) <= GOAL_RADIUS
        return seen, -1.0, won, False, {"is_success": won}
