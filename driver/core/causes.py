"""Names the cause when it is the pose or the goal that leaves no way on."""

import logging

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import OutOfReach, Stuck
from raycmax.planner.experience.sensed import Sensed
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.reach import placed

logger = logging.getLogger(__name__)


def require_within_reach(model: CheckedModel, state: Floats) -> None:
    """`Stuck` rather than bad input, since a run goes on with its next repetition."""
    try:
        placed(model.raw, model.space, model.space.native(state))
    except OutOfReach as error:
        raise Stuck(str(error)) from None


def blame_pose_or_goal(model: CheckedModel, sensed: Sensed | None, state: Floats, goal: Floats) -> None:
    """After a search has failed, raise `Stuck` with the cause if that is one of these."""
    if model.arm:  # its solver names the parts that touch
        return
    require_within_reach(model, state)
    if fault := _goal_fault(model, goal) or _start_fault(model, state) or _taken(model, sensed, state, goal):
        raise Stuck(fault) from None


def warn_of_goal(model: CheckedModel, goal: Floats) -> None:
    """A short lookahead never finds out that a goal is out of reach, and would wander without a word."""
    if fault := _goal_fault(model, goal):
        logger.warning("%s", fault)


def _goal_fault(model: CheckedModel, goal: Floats) -> str | None:
    explain = model.members.goal_fault
    return explain(model.native_goals(goal)) if explain and not model.threshold else None


def _start_fault(model: CheckedModel, state: Floats) -> str | None:
    if (model.successors(state[None])[1] < np.inf).any():
        return None
    fault = "is a dead end" if model.is_valid(state) else "is not a valid state"
    return f"the start {model.space.native(state).tolist()} {fault}: the model allows no move from it"


def _taken(model: CheckedModel, sensed: Sensed | None, state: Floats, goal: Floats) -> str | None:
    """For a goal that gives a state's first axes."""
    there = np.concatenate([goal, state[len(goal) :]])
    if len(there) > len(state) or not model.at_goal(there, goal):
        return None
    named = f"the goal {model.native_goals(goal).tolist()}"
    if sensed and sensed.covers(model, there[None])[0]:
        return f"a sensed point lies on {named}, or within the margin that the robot keeps from it"
    return None if len(goal) < len(state) or model.is_valid(there) else f"{named} is not a valid state"
