"""Reads starts and goals on a lattice: as X,Y,YAW, from the map's own file, or from a scenario."""

import logging
from typing import Any

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.common.errors import InputError
from raycmax.common.text import StrPath
from raycmax.worlds.maps.grid_model import spell
from raycmax.worlds.maps.lattice.model import LatticeModel
from raycmax.worlds.maps.queries import read_queries
from raycmax.worlds.options import parse_pose

logger = logging.getLogger(__name__)


def read_lattice_queries(
    model: LatticeModel,
    scen: StrPath | None = None,
    rows: str | None = None,
    start: Any = None,
    goal: Any = None,
) -> tuple[Floats, Floats, Bools]:
    """The starts (N, 3) as states, the goals (N, 2 or 3), and whether the robot fits at both (N,).

    Where it does not, a pose that the user gave is an error, and one from a file is a query with no path.
    A start without a yaw has 0, and a goal without one takes any.
    """
    if scen is not None or rows is not None:
        points, goals = read_queries(model.plane, scen, rows, start, goal)
        starts = np.column_stack([points, np.zeros(len(points))])
    elif model.task is None and (start is None or goal is None):
        raise InputError("give either scen, or both start and goal")
    else:
        own: Any = model.task
        starts = (own[0] if start is None else _fitting_pose(model, "start", start))[None]
        goals = (own[1] if goal is None else _fitting_pose(model, "goal", goal))[None]
    possible = model.has_room(starts) & model.has_room(goals, as_goals=True)
    if len(wrong := np.flatnonzero(~possible)):
        fault = _fault(model, "start", starts[wrong[0]]) or _fault(model, "goal", goals[wrong[0]])
        logger.warning(
            "%s: %s, so it has no path (%d such in all)", scen or model.map.name, fault, len(wrong)
        )
    return model.states_of(model.cells_of(starts)), goals.astype(np.float64), possible


def _fault(model: LatticeModel, role: str, pose: Floats) -> str | None:
    if role == "goal":
        return model.goal_fault(pose)
    fault = model.fault_at(pose, suggest=True)
    return fault and f"the start {spell(pose)} {fault}"


def _fitting_pose(model: LatticeModel, role: str, given: Any) -> Floats:
    try:
        pose = np.array(parse_pose(given))
    except InputError as error:
        raise InputError(f"setting {role} = {given!r}: {error}") from None
    if role == "goal":
        pose = pose[: len(given.split(",") if isinstance(given, str) else given)]
    if fault := _fault(model, role, pose):
        raise InputError(fault)
    return pose
