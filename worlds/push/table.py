"""A finger and a block on a table, in MuJoCo, one lattice move at a time."""

from importlib.resources import files
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.common.extras import import_mujoco
from raycmax.planner.model.adapters.mujoco_simulator import require_sound

CELLS = 30
CELL_METRES = 0.02
MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
REACH = 2
"""In cells, from the block's centre to a finger that touches it. The block stays this far from the edges."""
LOWEST = np.array([0, 0, REACH, REACH])
HIGHEST = CELLS - 1 - LOWEST

_PHYSICS_STEPS = 30  # 0.15 s for each move


class Table:
    """`obstacles` is (N, 5): each box's centre and half sizes in cells, and its yaw."""

    def __init__(self, obstacles: Floats) -> None:
        self.obstacles = obstacles
        self._mujoco = mujoco = import_mujoco("push")
        spec = mujoco.MjSpec.from_string(files(__package__).joinpath("scene.xml").read_text("utf-8"))
        for x, y, half_length, half_width, yaw in obstacles:
            spec.worldbody.add_geom(
                type=mujoco.mjtGeom.mjGEOM_BOX,
                pos=CELL_METRES * np.array([x, y, 0]),
                size=CELL_METRES * np.array([half_length, half_width, 5]),
                quat=[np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)],
            )
        self.physics = spec.compile()
        self.data = mujoco.MjData(self.physics)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.obstacles,)

    def move(self, states: Ints, actions: Ints) -> tuple[Ints, Floats]:
        """(N, 4), (N,) -> the cells reached from rest (N, 4), and costs (N,).

        A move that would take the finger or the block out of bounds stays put and costs inf.
        """
        mujoco, data, ends = self._mujoco, self.data, np.empty(states.shape)
        starts, targets = CELL_METRES * states, CELL_METRES * (states[:, :2] + MOVES[actions])
        for row in range(len(states)):
            # A full reset also clears the solver's warm start, so no move depends on the one before.
            mujoco.mj_resetData(self.physics, data)
            data.qpos, data.ctrl = starts[row], targets[row]
            mujoco.mj_step(self.physics, data, _PHYSICS_STEPS)
            require_sound(data)
            ends[row] = data.qpos
        reached = np.rint(ends / CELL_METRES).astype(np.int64)
        inside = ((reached >= LOWEST) & (reached <= HIGHEST)).all(axis=1)
        return np.where(inside[:, None], reached, states), np.where(inside, 1.0, np.inf)
