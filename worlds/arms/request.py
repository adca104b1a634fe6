"""Reads a MoveIt motion plan request."""

import logging

from raycmax.common.text import StrPath, file_error
from raycmax.worlds.arms.messages import Constraints, Request, read_message

logger = logging.getLogger(__name__)


def read_request(path: StrPath) -> tuple[dict[str, float], dict[str, float]]:
    """The start's and the goal's positions by joint name. Of several goals, this takes the first."""
    request = read_message(path, Request)
    goal = request.goal_constraints[0]
    positions = {joint.joint_name: joint.position for joint in goal.joint_constraints}
    only_joints = goal == Constraints(joint_constraints=goal.joint_constraints)
    if not only_joints or not 0 < len(positions) == len(goal.joint_constraints):
        raise file_error(path, None, "give the goal as joint_constraints alone, with each joint once")
    if request.path_constraints != Constraints():
        logger.warning("%s: its path_constraints are ignored", path)
    if request.start_state.attached_collision_objects:
        logger.warning("%s: its attached_collision_objects are ignored; put them in the scene", path)
    return request.start_state.positions(), positions
