"""An arm's start and goal, as a user gives them."""

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError
from raycmax.common.text import StrPath, file_error
from raycmax.worlds.arms.model import ArmModel
from raycmax.worlds.arms.request import read_request


def requested(model: ArmModel, path: StrPath) -> Floats:
    """(2, J) from a MoveIt request. A joint that its goal leaves out stays where it starts."""
    start, goal = read_request(path)
    for joint in model.joints:
        if joint not in start:
            raise file_error(path, None, f"its start has no joint {joint!r}; choose the arm's with joints")
    for joint in goal.keys() - set(model.joints):
        raise file_error(
            path, None, f"its goal has the joint {joint!r}, but the arm has {', '.join(model.joints)}"
        )
    return np.array([[end[joint] for joint in model.joints] for end in (start, start | goal)])


def numbers_in(text: str, flag: str) -> Floats:
    try:
        return np.array(text.split(","), float)
    except ValueError:
        raise InputError(f"{flag} {text!r:.80}: it should be numbers with commas between them") from None
