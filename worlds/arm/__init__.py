"""An arm with a load, a calibration error and an object in its cell, all of which its model lacks."""

import raycmax.worlds.registry  # noqa: F401  (registers the environments)
from raycmax.worlds.arm.world import make_arm
from raycmax.worlds.options import ArmOptions

__all__ = ["ArmOptions", "make_arm"]
