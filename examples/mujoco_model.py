"""A MuJoCo simulator as the model: a gantry whose real workspace has a post that the scene lacks.

It needs the extra: `pip install ".[mujoco]"`.
"""

import mujoco
import numpy as np
from numpy.typing import NDArray

import raycmax

Point = NDArray[np.float64]

SCENE = """
<mujoco>
  <option timestep="0.01" integrator="implicitfast" gravity="0 0 0"/>
  <worldbody>
    <body>
      <joint name="x" type="slide" axis="1 0 0" range="0 0.6"/>
      <joint name="y" type="slide" axis="0 1 0" range="-0.3 0.3"/>
      <geom size="0.045" mass="1"/>
    </body>
    <geom type="box" pos="0.2 0.1 0" size="0.05 0.15 0.1"/>
    {extra}
  </worldbody>
  <actuator>
    <position joint="x" kp="400" kv="40"/>
    <position joint="y" kp="400" kv="40"/>
  </actuator>
</mujoco>
"""
POST = '<geom type="box" pos="0.4 -0.05 0" size="0.05 0.1 0.1"/>'
STEP = 0.1
MOVES = STEP * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
START, GOAL = np.array([0.0, 0.0]), np.array([0.6, 0.0])


def scene(extra: str = "") -> mujoco.MjData:
    return mujoco.MjData(mujoco.MjModel.from_xml_string(SCENE.format(extra=extra)))


def read(data: mujoco.MjData) -> Point:
    """The nearest point of the lattice, so that two ways to one place end in one state."""
    return np.asarray(np.round(data.qpos / STEP) * STEP)


def write(data: mujoco.MjData, state: Point) -> None:
    data.qpos, data.qvel = state, 0


def move(data: mujoco.MjData, action: int) -> None:
    """The same controller drives the model and the real gantry."""
    data.ctrl = read(data) + MOVES[action]
    mujoco.mj_step(data.model, data, nstep=40)


def main() -> None:
    model = raycmax.SimulatorModel(
        scene(),
        move,
        len(MOVES),
        read=read,
        write=write,
        heuristic=lambda state, goal: np.abs(goal - state).sum() / STEP,
        resolution=STEP,
    )
    raycmax.check_model(model, START, GOAL, samples=20)
    gantry, costs = scene(POST), []
    with raycmax.Agent(model, values="table") as agent:
        for _ in range(6):
            write(gantry, START)
            while (action := agent.act(state := read(gantry), GOAL)) is not None:
                move(gantry, action)
                agent.observe(state, action, 1.0, read(gantry))
            costs.append(agent.end_repetition().cost)
    print("costs:", costs)
    print(f"{model.cache.misses} states simulated, {model.cache.hits} answered by the cache")


if __name__ == "__main__":
    main()
