"""A weak motor swings a pendulum up. The real one is 30% heavier than the model.

    raycmax run examples/swing_up.py:problem --workers 2

The model is a slow MuJoCo scene without a heuristic, and a decision may expand only 30 states, which is too
few to see the goal. So the workers search further, and the learner fits the values that they find.
"""

from functools import partial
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
  <option timestep="{timestep}" integrator="RK4"/>
  <worldbody>
    <body>
      <joint name="hinge" axis="0 1 0" damping="0.01"/>
      <geom type="capsule" fromto="0 0 0 0 0 1" size="0.02" mass="{mass}"/>
    </body>
  </worldbody>
  <actuator><motor joint="hinge"/></actuator>
</mujoco>
"""
TORQUES, SECONDS = (-2.0, 0.0, 2.0), 0.21
UPRIGHT, HANGING = np.zeros(2), np.array([np.pi, 0])


def scene(mass: float, timestep: float) -> mujoco.MjData:
    return mujoco.MjData(mujoco.MjModel.from_xml_string(SCENE.format(mass=mass, timestep=timestep)))


def read(data: mujoco.MjData) -> State:
    return np.array([data.qpos[0] % (2 * np.pi), data.qvel[0]])


def write(data: mujoco.MjData, state: State) -> None:
    data.qpos, data.qvel = state


def push(data: mujoco.MjData, action: int) -> None:
    data.ctrl = TORQUES[action]
    mujoco.mj_step(data.model, data, nstep=round(SECONDS / data.model.opt.timestep))


def is_up(state: State, goal: State) -> bool:
    return bool(np.cos(state[0] - goal[0]) > np.cos(0.3) and abs(state[1] - goal[1]) < 1)


def model(timestep: float) -> raycmax.SimulatorModel:
    return raycmax.SimulatorModel(
        scene(1.0, timestep),
        push,
        len(TORQUES),
        read=read,
        write=write,
        is_goal=is_up,
        periods=(2 * np.pi, 0),
    )


class RealPendulum(gymnasium.Env[State, Any]):
    def __init__(self, timestep: float) -> None:
        self.data, self.action_space = scene(1.3, timestep), gymnasium.spaces.Discrete(len(TORQUES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[State, dict[str, Any]]:
        super().reset(seed=seed)
        write(self.data, HANGING)
        return read(self.data), {}

    def step(self, action: Any) -> tuple[State, float, bool, bool, dict[str, Any]]:
        push(self.data, action)
        return read(self.data), -1.0, is_up(read(self.data), UPRIGHT), False, {}


def problem(seed: int, timestep: float = 0.0006) -> raycmax.Problem:
    """So fine a `timestep` makes the model as slow as a larger robot's."""
    settings = {"repetitions": 6, "expansions": 30, "max_steps": 200}
    return raycmax.Problem(RealPendulum(timestep), partial(model, timestep), goal=UPRIGHT, settings=settings)
