"""A weak motor swings a pendulum up, from ever new starts. The real one is 30% heavier than the model.

    raycmax run examples/swing_up.py:problem --workers 2

The model is a MuJoCo scene without a heuristic. The workers share its calls, and a residual learns the rest.
"""

from typing import Any

import gymnasium
import mujoco
import numpy as np
from numpy.typing import NDArray

import raycmax

State = NDArray[np.float64]
"""The angle from upright, and its rate."""

SCENE = """
<mujoco>
  <option timestep="0.001" integrator="RK4"/>
  <worldbody>
    <body>
      <joint name="hinge" axis="0 1 0" damping="0.01"/>
      <geom type="capsule" fromto="0 0 0 0 0 1" size="0.02" mass="{mass}"/>
    </body>
  </worldbody>
  <actuator><motor joint="hinge"/></actuator>
</mujoco>
"""
TORQUES = (-1.5, 0.0, 1.5)
UPRIGHT = np.zeros(2)


def scene(mass: float) -> mujoco.MjData:
    return mujoco.MjData(mujoco.MjModel.from_xml_string(SCENE.format(mass=mass)))


def read(data: mujoco.MjData) -> State:
    return np.array([data.qpos[0] % (2 * np.pi), data.qvel[0]])


def write(data: mujoco.MjData, state: State) -> None:
    data.qpos, data.qvel = state


def push(data: mujoco.MjData, action: int) -> None:
    data.ctrl = TORQUES[action]
    mujoco.mj_step(data.model, data, nstep=150)


def is_up(state: State, goal: State) -> bool:
    return bool(np.cos(state[0] - goal[0]) > np.cos(0.3) and abs(state[1] - goal[1]) < 1)


def model() -> raycmax.SimulatorModel:
    return raycmax.SimulatorModel(
        scene(mass=1.0), push, len(TORQUES), read=read, write=write, is_goal=is_up, periods=(2 * np.pi, 0)
    )


class RealPendulum(gymnasium.Env[State, Any]):
    def __init__(self) -> None:
        self.data, self.action_space = scene(mass=1.3), gymnasium.spaces.Discrete(len(TORQUES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[State, dict[str, Any]]:
        super().reset(seed=seed)
        write(self.data, self.np_random.uniform([np.pi / 2, -2], [3 * np.pi / 2, 2]))
        return read(self.data), {}

    def step(self, action: Any) -> tuple[State, float, bool, bool, dict[str, Any]]:
        push(self.data, action)
        return read(self.data), -1.0, is_up(read(self.data), UPRIGHT), False, {}


def problem(seed: int) -> raycmax.Problem:
    return raycmax.Problem(RealPendulum(), model, goal=UPRIGHT, settings={"repetitions": 18})
