"""Names the cause when it is the pose or the goal that leaves no way on."""

import logging

from raycmax.common.arrays import Floats
from raycmax.common.errors import OutOfReach, Stuck
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.reach import placed

logger = logging.getLogger(__name__)


def require_within_reach(model: CheckedModel, state: Floats) -> None:
    """`Stuck` rather than bad input, since a run goes on with its next repetition."""
    try:
        placed(model.raw, model.space, model.space.native(state))
    except OutOfReach as error:
        raise Stuck(str(error)) from None


def blame_pose_or_goal(model: CheckedModel, state: Floats, goal: Floats) -> None:
    """After a search has failed, raise `Stuck` with the cause if that is one of these."""
    require_within_reach(model, state)
    if fault := _goal_fault(model, goal):
        raise Stuck(fault) from None


def warn_of_goal(model: CheckedModel, goal: Floats) -> None:
    """A short lookahead never finds out that a goal is out of reach, and would wander without a word."""
    if fault := _goal_fault(model, goal):
        logger.warning("%s", fault)


def _goal_fault(model: CheckedModel, goal: Floats) -> str | None:
    explain = model.members.goal_fault
    return explain(model.native_goals(goal)) if explain and not model.threshold else None
