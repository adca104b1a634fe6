"""FetchPush with its own MuJoCo scene as a slow model, and a block that is heavier than the scene says."""

from typing import Any

import mujoco
import numpy as np
from gymnasium.wrappers import TransformReward

import raycmax
from raycmax.common.arrays import Array
from raycmax.worlds.tasks.controls import make_from
from raycmax.worlds.tasks.fetch_push import (
    DIRECTIONS,
    STRIDE,
    gripper_and_block,
    make_fetch_push,
    nears_the_edge,
)

MOVES = STRIDE * np.array(DIRECTIONS)
_LONGEST_PUSH = 0.028
"""In metres. The arm makes two thirds of the move that it is told."""


def fetch_simulator() -> raycmax.SimulatorModel:
    """A state is the gripper's (x, y) and the block's, both at rest."""
    env = make_from("gymnasium_robotics", "FetchPush-v4").unwrapped
    env.reset(seed=0)
    scene, hand, discs = env.model, env.model.body("robot0:gripper_link").id, make_fetch_push(0).model
    arm = np.arange(
        scene.joint("robot0:shoulder_pan_joint").dofadr[0],
        scene.joint("robot0:wrist_roll_joint").dofadr[0] + 1,
    )

    def read(data: Any) -> Array:
        return np.append(data.site("robot0:grip").xpos[:2], data.site("object0").xpos[:2])

    def write(data: Any, state: Array) -> None:
        """Newton's method brings the gripper there, with its height and its bearing kept."""
        jacobian, turn, bearing = np.zeros((6, scene.nv)), np.zeros(3), data.xquat[hand].copy()
        wanted = data.xpos[hand] + np.append(state[:2] - read(data)[:2], 0)
        for _ in range(6):
            mujoco.mj_jacBody(scene, data, jacobian[:3], jacobian[3:], hand)
            mujoco.mju_subQuat(turn, bearing, data.xquat[hand])
            error = np.append(wanted - data.xpos[hand], data.xmat[hand].reshape(3, 3) @ turn)
            data.qpos[arm] += np.linalg.lstsq(jacobian[:, arm], error, rcond=1e-2)[0]
            mujoco.mj_kinematics(scene, data)
            mujoco.mj_comPos(scene, data)
        data.joint("object0:joint").qpos[:2] = state[2:]

    def step(data: Any, action: int) -> float:
        before = read(data)
        for move in (MOVES[action], (0, 0), (0, 0)):
            data.mocap_pos[0], data.mocap_quat[0] = data.xpos[hand] + np.append(move, 0), data.xquat[hand]
            data.mocap_quat[0] += (1, 0, 1, 0)
            mujoco.mj_step(scene, data, env.n_substeps)
        return np.inf if nears_the_edge(before, read(data)) else 1.0

    return raycmax.SimulatorModel(
        env.data,
        step,
        len(MOVES),
        read=read,
        write=write,
        heuristic=lambda state, goal: discs.heuristic(state[None], goal[None])[0] * 0.043 / _LONGEST_PUSH,
        is_goal=lambda state, goal: discs.is_goal(state[None], goal[None])[0],
        achieved_goal=lambda state: state[2:],
        resolution=STRIDE / 2,
    )


def heavy_fetch_push(seed: int) -> raycmax.Problem:
    """The real block weighs twice as much. A move is one command and two steps of rest."""
    real = make_from("gymnasium_robotics", "FetchPush-v4").unwrapped
    real.model.body("object0").mass[:] *= 2
    real.model.body("object0").inertia[:] *= 2
    pushes = [[[*move / 0.05, 0, 0], [0] * 4, [0] * 4] for move in MOVES]
    return raycmax.Problem(
        TransformReward(raycmax.MotionPrimitives(real, pushes), lambda _: -1.0),
        fetch_simulator,
        gripper_and_block,
        lambda seen: seen["desired_goal"][:2],
        settings={"max_steps": 150, "repetitions": 10},
    )
