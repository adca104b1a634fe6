"""A finger that pushes a block among obstacles that its model lacks."""

import raycmax.worlds.registry  # noqa: F401  (registers the environments)
from raycmax.worlds.options import PushOptions
from raycmax.worlds.push.model import PushModel
from raycmax.worlds.push.world import PushEnv, make_push

__all__ = ["PushEnv", "PushModel", "PushOptions", "make_push"]
