"""`plan --robot`."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.errors import InputError, Stuck
from raycmax.common.text import file_error
from raycmax.driver.agent import Agent
from raycmax.driver.ros.route_file import export_route
from raycmax.worlds.arms.model import ArmModel
from raycmax.worlds.arms.queries import numbers_in, requested


def plan_arm(
    robot: Path,
    start: str | None,
    goal: str | None,
    as_json: bool,
    request: Path | None = None,
    joints: str | None = None,
    out: Path | None = None,
    **options: Any,
) -> None:
    """`options` are those of `ArmModel.from_file`. A start or a goal takes the place of the request's."""
    if not (request or (start and goal)):
        raise InputError("give --start and --goal, or a --request")
    for file in (robot, request, options.get("scene"), options.get("srdf")):
        if out and file and out.resolve() == file.resolve():
            raise file_error(out, None, "this file is being read; choose another name for --out")
    model = ArmModel.from_file(
        robot, joints=joints and [name.strip() for name in joints.split(",")], **options
    )
    begin, end = requested(model, request) if request else np.zeros((2, len(model.joints)))
    begin = numbers_in(start, "--start") if start else begin
    end = numbers_in(goal, "--goal") if goal else model.tip_poses(end[None])[0] if model.tip else end
    try:
        with Agent(model) as agent:
            route = agent.route(begin, end)
    except Stuck as cause:
        print(cause, file=sys.stderr)
        print(json.dumps({"costs": [None]}) if as_json else "no path")
        return
    if out:
        export_route(route, out)
    length = float(np.linalg.norm(route.actions, axis=1).sum())
    found = {"costs": [length], "joints": model.joints, "states": route.states.tolist()}
    print(json.dumps(found) if as_json else f"{length:.8g}")
