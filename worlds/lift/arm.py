"""The real arm: MuJoCo physics with torque limits, one lattice move at a time."""

from importlib.resources import files
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.common.extras import import_mujoco
from raycmax.planner.model.adapters.mujoco_simulator import require_sound
from raycmax.worlds.lift.model import LiftModel, angles_of, cells_of

_PHYSICS_STEPS = 60  # 0.6 s for each move


class Simulator:
    """The scene with a wall of the given height, with or without the load's weight."""

    def __init__(self, wall_height: float, loaded: bool) -> None:
        self._mujoco = mujoco = import_mujoco("lift")
        spec = mujoco.MjSpec.from_string(files(__package__).joinpath("scene.xml").read_text("utf-8"))
        wall = spec.geom("wall")
        wall.pos[2] = wall.size[2] = wall_height / 2
        if not loaded:
            spec.geom("load").mass = 0.0
        self.physics: Any = spec.compile()
        self.data: Any = mujoco.MjData(self.physics)

    def servo(self, angles: Floats, target: Floats) -> None:
        """From rest at `angles` (7,) towards `target` (7,), for the time of one move."""
        # A full reset also clears the solver's warm start, so no move depends on the one before.
        self._mujoco.mj_resetData(self.physics, self.data)
        self.data.qpos[:] = angles
        self.data.ctrl[:] = target
        self._mujoco.mj_step(self.physics, self.data, nstep=_PHYSICS_STEPS)
        require_sound(self.data)


class Arm(Simulator):
    """Simulates moves among the model's obstacles. Without the load (`loaded=False`) nothing stalls."""

    def __init__(self, model: LiftModel, *, loaded: bool = True) -> None:
        super().__init__(model.wall_height, loaded)
        self._model = model

    def move(self, cell: Ints, target: Ints) -> Ints:
        """Servo from rest at the centre of `cell` (7,) towards `target` (7,); return the cell reached."""
        self.servo(angles_of(cell), angles_of(target))
        reached = cells_of(self.data.qpos)
        return reached if self._model.is_free(reached[np.newaxis])[0] else cell.copy()
