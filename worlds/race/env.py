"""The real side of the `race` world."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from raycmax.worlds.goal_env import Observation, checked_control, goal_observation, real_goal_space
from raycmax.worlds.race.car import AXES, SingleTrackCar

STANDING_LAP = 0.995
"""The share of the centre line at which published laps from rest end."""


class RaceEnv(gymnasium.Env[Any, Any]):
    """Every step costs 1. A lap ends at the goal, or with a crash when a corner of the body is in a wall."""

    def __init__(self, car: SingleTrackCar, shown: int, flying: bool) -> None:
        """The first `shown` axes of the state are observed."""
        self.car, self.shown, self.flying = car, shown, flying
        self.action_space = spaces.Box(*car.control_bounds, dtype=np.float64)
        self.observation_space = real_goal_space(shown, 1)
        self.goal = np.array([car.circuit.length * (1 if flying else STANDING_LAP)])
        self.start = np.array(
            [*car.circuit.line[0], car.circuit.headings[0] % (2 * np.pi), *[0] * (AXES - 3)]
        )
        self.state, self._arrived = self.start, False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """With `flying`, a car that has finished its lap rolls on, unless a seed is given."""
        super().reset(seed=seed)
        if self.flying and self._arrived and seed is None:
            self.state[4] -= self.car.circuit.length
        else:
            self.state = self.start
        self._arrived = False
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        states = self.car.step(self.state[None], checked_control(self, "race", action)[None])[0]
        self.state, crashed = states[0], not self.car.is_valid(states)[0]
        self._arrived = not crashed and bool(self.car.is_goal(states, self.goal[None])[0])
        info = {"is_success": self._arrived, "collision": crashed}
        return self._observe(), -1.0, crashed or self._arrived, False, info

    def _observe(self) -> Observation:
        return goal_observation(self.state[: self.shown], self.goal, self.state[4:5])
