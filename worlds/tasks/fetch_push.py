"""Gymnasium-Robotics' FetchPush. The model is two discs, without inertia or friction."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformAction

from raycmax.common.arrays import Bools, Floats
from raycmax.planner.model.adapters.mujoco_simulator import require_sound
from raycmax.planner.model.adapters.step_model import StepModel
from raycmax.worlds.primitives import MotionPrimitives
from raycmax.worlds.problem import Problem
from raycmax.worlds.tasks.controls import ControlModel, Counted, make_from, trips, without_primitives

STRIDE, CONTACT, GOAL_RADIUS = 0.03, 0.055, 0.05
TABLE, HALF_TABLE = np.array([1.3, 0.75]), np.array([0.2, 0.3])
DIRECTIONS = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]
_TICKS = 3


class Discs(ControlModel):
    """A state is the gripper's (x, y) and the block's, and a goal is the block's."""

    def advance(self, states: Floats, controls: Floats) -> Floats:
        gripper, block = states[:, :2], states[:, 2:]
        # The real block is square, and may already be nearer than a disc could be.
        contact = np.minimum(CONTACT, np.linalg.norm(block - gripper, axis=1, keepdims=True))
        for _ in range(_TICKS):
            gripper = gripper + STRIDE * controls / _TICKS
            gaps = np.linalg.norm(block - gripper, axis=1, keepdims=True)
            block = block + (block - gripper) * (contact / np.maximum(gaps, 1e-6) - 1).clip(0, 1)
        return np.hstack([gripper, block])

    def allows(self, states: Floats, reached: Floats) -> Bools:
        return ~nears_the_edge(states, reached)

    def achieved_goal(self, states: Floats) -> Floats:
        return states[:, 2:4]

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        """The steps to get behind the block and push it straight there."""
        way = goals - states[:, 2:4]
        length = np.linalg.norm(way, axis=1)
        behind = states[:, 2:4] - CONTACT * way / np.maximum(length, 1e-6)[:, None]
        metres = length - GOAL_RADIUS + np.linalg.norm(states[:, :2] - behind, axis=1)
        return np.where(length < GOAL_RADIUS, 0, metres / (STRIDE * np.sqrt(2)))

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        return np.asarray(np.linalg.norm(states[:, 2:4] - goals, axis=1) < GOAL_RADIUS)


def nears_the_edge(states: Floats, reached: Floats) -> Bools:
    before, after = (np.abs(at[..., 2:4] - TABLE) for at in (states, reached))
    return np.asarray(((after > HALF_TABLE) & (after > before + 0.002)).any(axis=-1))


def gripper_and_block(seen: Any) -> Floats:
    return np.asarray(seen["observation"][[0, 1, 3, 4]])


def _level_arm() -> MotionPrimitives:
    """The gripper keeps its height."""
    arm = make_from("gymnasium_robotics", "FetchPush-v4")
    level = TransformAction(arm, lambda move: np.append(move, (0, 0)), Box(-1, 1, (2,)))
    return MotionPrimitives(Counted(level), DIRECTIONS)


def make_fetch_push(seed: int, true_model: bool = False, continuous: bool = False) -> Problem:
    env = _level_arm()
    problem = Problem(
        env, Discs(env), gripper_and_block, lambda seen: seen["desired_goal"][:2], settings=trips(env)
    )
    if true_model:
        model = Twin() if continuous else simulator
        problem = replace(problem, model=model, state=lambda seen: _whole_state(env, seen))
    return without_primitives(problem) if continuous else problem


def _whole_state(env: Any, seen: Any) -> Floats:
    return np.concatenate([gripper_and_block(seen), env.unwrapped.data.qpos, env.unwrapped.data.qvel])


class Twin(Discs):
    """A second FetchPush as the model. Its states go on with all of MuJoCo's positions and velocities."""

    def __init__(self) -> None:
        super().__init__(arm := _level_arm())
        self.arm: Any = arm.env
        self.start = _whole_state(arm, arm.reset(seed=0)[0])

    def advance(self, states: Floats, controls: Floats) -> Floats:
        return np.array([self.simulate(*pair) for pair in zip(states, controls, strict=True)])

    def simulate(self, state: Floats, control: Floats) -> Floats:
        import mujoco

        scene, data = self.arm.unwrapped.model, self.arm.unwrapped.data
        data.qpos, data.qvel = np.split(state[4:], [scene.nq])
        mujoco.mj_forward(scene, data)
        reached = _whole_state(self.arm, self.arm.step(control)[0])
        require_sound(data)
        return reached


def simulator() -> StepModel:
    """The `Twin`, for the primitives."""
    twin = Twin()

    def step(state: Floats, action: int) -> tuple[Floats, float]:
        reached = twin.simulate(state, twin.controls[action])
        return reached, np.inf if nears_the_edge(state, reached) else 1.0

    return StepModel(
        step,
        len(DIRECTIONS),
        heuristic=lambda state, goal: twin.heuristic(state[None], goal[None])[0],
        is_goal=lambda state, goal: twin.is_goal(state[None], goal[None])[0],
        achieved_goal=lambda state: state[2:4],
        resolution=np.where(np.arange(len(twin.start)) < 4, STRIDE / 2, 1000),  # the rest follows from four
    )
