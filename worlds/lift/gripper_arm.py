"""The real arm on the lattice of gripper poses. At long reach its load sags."""

from raycmax.common.angles import short_way
from raycmax.common.arrays import Ints
from raycmax.worlds.lift.arm import Simulator
from raycmax.worlds.lift.gripper_kinematics import joint_angles, nearest_cell
from raycmax.worlds.lift.gripper_model import GripperModel

_SHOULDER_TORQUE = 44.0
"""In N·m: twice what the outstretched arm needs without its load."""


class GripperArm(Simulator):
    """The scene's arm with a weaker shoulder, and without the friction that would hold it up."""

    def __init__(self, model: GripperModel, *, loaded: bool = True) -> None:
        super().__init__(model.wall_height, loaded)
        self._model = model
        self.physics.dof_frictionloss[:] = 0.0
        self.physics.jnt_actfrcrange[self.physics.joint("shoulder").id] = -_SHOULDER_TORQUE, _SHOULDER_TORQUE

    def move(self, cell: Ints, target: Ints) -> Ints:
        """Servo from rest at the centre of `cell` (7,) towards `target` (7,); return the cell reached.

        An arm that sags off the lattice counts as on its edge. One that sags into an obstacle stays put.
        """
        angles = joint_angles(cell)
        turns = short_way(joint_angles(target) - angles)
        self.servo(angles, angles + turns)
        reached = self.sensed_cell()
        return reached if self._model.can_pass(cell, reached) else cell.copy()

    def sensed_cell(self) -> Ints:
        """(7,) the cell nearest to where the joints now are."""
        self._mujoco.mj_kinematics(self.physics, self.data)
        load = self.data.geom("load")
        return nearest_cell(load.xpos, load.xmat.reshape(3, 3), self.data.joint("upper_roll").qpos[0])
