"""Writes a route for ROS tools."""

import math
from pathlib import Path
from typing import Any

import yaml

from raycmax.common.files import replacing, require_writable
from raycmax.common.text import StrPath, file_error
from raycmax.driver.ros.keepout import describes_map
from raycmax.driver.route import Route


def export_route(route: Route, file: StrPath, frame: str = "map") -> None:
    """Write `route.poses()`: to .yaml as a nav_msgs/Path message in `frame`, or to .csv as x, y and yaw."""
    path, poses = Path(file), route.poses().round(6).tolist()
    if path.suffix.lower() == ".csv":
        text = "x,y,yaw\n" + "".join(f"{x},{y},{yaw}\n" for x, y, yaw in poses)
    elif path.suffix.lower() not in (".yaml", ".yml"):
        raise file_error(path, None, "a route's file ends in .yaml or .csv")
    elif describes_map(path):
        raise file_error(path, None, "this is a map or a mask; choose another name")
    else:
        message = {"header": {"frame_id": frame}, "poses": [_stamped(frame, *pose) for pose in poses]}
        text = yaml.safe_dump(message, sort_keys=False, default_flow_style=None)
    require_writable(path.parent)
    with replacing(path) as opened:
        opened.write(text.encode())


def _stamped(frame: str, x: float, y: float, yaw: float) -> dict[str, Any]:
    orientation = {"x": 0.0, "y": 0.0, "z": math.sin(yaw / 2), "w": math.cos(yaw / 2)}
    pose = {"position": {"x": x, "y": y, "z": 0.0}, "orientation": orientation}
    return {"header": {"frame_id": frame}, "pose": pose}
