"""The real arm: MuJoCo physics with torque limits, one lattice move at a time."""

from importlib.resources import files

import numpy as np

from raycmax.common.arrays import Ints
from raycmax.common.extras import import_mujoco
from raycmax.worlds.lift.model import LiftModel, angles_of, cells_of

_PHYSICS_STEPS = 60  # 0.6 s for each move


class Arm:
    """Simulates moves among the model's obstacles. Without the load (`loaded=False`) nothing stalls."""

    def __init__(self, model: LiftModel, *, loaded: bool = True) -> None:
        self._mujoco = mujoco = import_mujoco("lift")
        self._model = model
        spec = mujoco.MjSpec.from_string(files(__package__).joinpath("scene.xml").read_text("utf-8"))
        wall = spec.geom("wall")
        wall.pos[2] = wall.size[2] = model.wall_height / 2
        if not loaded:
            spec.geom("load").mass = 0.0
        self.physics = spec.compile()
        self.data = mujoco.MjData(self.physics)

    def move(self, cell: Ints, target: Ints) -> Ints:
        """Servo from rest at the centre of `cell` (7,) towards `target` (7,); return the cell reached."""
        # A full reset also clears the solver's warm start, so no move depends on the one before.
        self._mujoco.mj_resetData(self.physics, self.data)
        self.data.qpos[:] = angles_of(cell)
        self.data.ctrl[:] = angles_of(target)
        self._mujoco.mj_step(self.physics, self.data, nstep=_PHYSICS_STEPS)
        reached = cells_of(self.data.qpos)
        return reached if self._model.is_free(reached[np.newaxis])[0] else cell.copy()
