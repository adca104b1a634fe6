"""The real side of the `drone` world, which rotorpy simulates."""

from typing import Any

import gymnasium
import numpy as np
from rotorpy.vehicles.hummingbird_params import quad_params
from rotorpy.vehicles.multirotor import Multirotor

from raycmax.common.arrays import Floats
from raycmax.worlds.drone.model import SECONDS
from raycmax.worlds.drone.quadrotor import BODY, GRAVITY, MASS, TICKS, Quadrotor
from raycmax.worlds.goal_env import Observation, checked_control, goal_observation, real_goal_space

_PARTS, _SPLITS = ("x", "v", "q", "w", "rotor_speeds"), (3, 6, 10, 13)


class DroneEnv(gymnasium.Env[Any, Any]):
    """Every step costs 1. A trip ends at the goal, or with a crash when the drone touches anything."""

    def __init__(self, truth: Quadrotor, start: Floats, goal: Floats, shown: int | None) -> None:
        """The first `shown` axes of the state are observed, or all."""
        self.truth, self.goal, self.shown = truth, goal, shown
        self.state = self.start = truth.hovering(start)
        self.vehicle = Multirotor(
            quad_params | {"mass": truth.mass}, control_abstraction="cmd_acc", aero=truth.drag
        )
        self.action_space = gymnasium.spaces.Box(*truth.control_bounds, dtype=np.float64)
        self.observation_space = real_goal_space(len(self.start[:shown]), 3)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.start
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        commands = np.append(self.state[BODY:], checked_control(self, "drone", action))
        # rotorpy multiplies by the real mass, but the inner loop believes the nominal one.
        command = {"cmd_acc": np.add(commands[:3], (0, 0, GRAVITY)) * MASS / self.truth.mass}
        body = dict(zip(_PARTS, np.split(self.state[:BODY], _SPLITS), strict=True), wind=self.truth.wind)
        crashed = False
        for _ in range(TICKS):
            body = self.vehicle.step(body, command, SECONDS / TICKS)
            crashed |= not self.truth.is_valid(body["x"])
        self.state = np.concatenate([*(body[part] for part in _PARTS), commands[3:]])
        arrived = not crashed and bool(self.truth.is_goal(self.state[None], self.goal[None])[0])
        return self._observe(), -1.0, crashed or arrived, False, {"is_success": arrived, "collision": crashed}

    def _observe(self) -> Observation:
        return goal_observation(self.state[: self.shown], self.goal, self.state[:3])
