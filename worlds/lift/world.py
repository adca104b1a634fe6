"""The `lift` world: an arm carries a load over a wall, and its model does not know that it is heavy."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from raycmax.worlds.goal_env import Observation, goal_observation, goal_space, require_action
from raycmax.worlds.lift.arm import Arm
from raycmax.worlds.lift.gripper_arm import GripperArm
from raycmax.worlds.lift.gripper_instance import GripperInstance, gripper_instance
from raycmax.worlds.lift.gripper_model import GripperModel
from raycmax.worlds.lift.instance import LiftInstance, lift_instance
from raycmax.worlds.lift.lattice import ACTIONS, CELLS, JOINTS
from raycmax.worlds.lift.model import LiftModel
from raycmax.worlds.options import LiftOptions
from raycmax.worlds.problem import Problem

_MAX_STEPS = 500


def make_lift(seed: int, hard: bool = False, gripper: bool = False) -> Problem:
    """The seed's instance. Its real optimum is 2 steps above the model's, or 4 to 12 if `hard`."""
    options = LiftOptions.parse({"hard": hard, "gripper": gripper})
    if options.gripper:
        return make_gripper_lift(seed)
    instance = lift_instance(seed, options.hard)
    return Problem(
        LiftEnv(instance),
        LiftModel(instance.wall_height),
        optimal_cost=float(instance.real_optimum),
        settings={"max_steps": _MAX_STEPS},
    )


def make_gripper_lift(seed: int) -> Problem:
    """The seed's instance on a lattice of gripper poses, with a load that sags. Its optimum is not known."""
    instance = gripper_instance(seed)
    return Problem(LiftEnv(instance), GripperModel(instance.wall_height), settings={"max_steps": _MAX_STEPS})


class LiftEnv(gymnasium.Env[Any, Any]):
    """The real arm. Every step costs 1, also one that stalls or that is refused because it would collide."""

    def __init__(self, instance: LiftInstance | GripperInstance) -> None:
        self.instance = instance
        self._model: LiftModel | GripperModel
        self._arm: Arm | GripperArm
        if isinstance(instance, GripperInstance):
            self._model = GripperModel(instance.wall_height)
            self._arm = GripperArm(self._model)
        else:
            self._model = LiftModel(instance.wall_height)
            self._arm = Arm(self._model)
        self._goal = np.array(instance.goal, dtype=np.int64)
        self._cell = np.array(instance.start, dtype=np.int64)
        self.action_space = spaces.Discrete(ACTIONS)
        self.observation_space = goal_space(
            spaces.MultiDiscrete([CELLS] * JOINTS), spaces.MultiDiscrete([CELLS] * len(self._goal))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # The simulator keeps nothing between moves, so a copy builds its own.
        return type(self), (self.instance,), {k: v for k, v in vars(self).items() if k != "_arm"}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell = np.array(self.instance.start, dtype=np.int64)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        require_action(self, "lift", action)
        targets, costs = self._model.successors(self._cell[np.newaxis])
        if np.isfinite(costs[0, action]):
            self._cell = self._arm.move(self._cell, targets[0, action])
        seen = self._observation()
        return seen, -1.0, np.array_equal(seen["achieved_goal"], self._goal), False, {}

    def _observation(self) -> Observation:
        return goal_observation(self._cell, self._goal, self._model.achieved_goal(self._cell))
