"""A goal that lies between the model's states, which would otherwise only show as aimless driving."""

import logging

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.agents.strategy import AgentContext

logger = logging.getLogger(__name__)

_WITHIN = 0.75
"""In steps on every axis. A state in the next cell may just be behind a wall."""


def warn_of_near_miss(context: AgentContext, expanded: Floats, goal: Floats) -> bool:
    """After a long search that expanded these states (N, D) and found no goal. Returns whether it warned."""
    space = context.frame.space
    if len(goal) > space.axes or not len(expanded) or hasattr(context.model.raw, "achieved_goal"):
        return False
    wanted = np.concatenate([np.tile(goal, (len(expanded), 1)), expanded[:, len(goal) :]], axis=1)
    gaps = (np.abs(space.difference(expanded, wanted)) / space.scales).max(axis=1)
    if gaps.min() > _WITHIN:
        return False
    logger.warning(
        "no move was found that ends at the goal %s; the nearest state is %s. If that is near enough, give "
        "the model a resolution, a tolerance or an is_goal that says so",
        goal.tolist(),
        expanded[gaps.argmin()].round(9).tolist(),
    )
    return True
