"""A MuJoCo arm with a load that its model lacks."""

import raycmax.worlds.registry  # noqa: F401  (registers the environments)
from raycmax.worlds.lift.gripper_model import GripperModel
from raycmax.worlds.lift.model import LiftModel
from raycmax.worlds.lift.world import LiftEnv, make_gripper_lift, make_lift
from raycmax.worlds.options import LiftOptions

__all__ = ["GripperModel", "LiftEnv", "LiftModel", "LiftOptions", "make_gripper_lift", "make_lift"]
