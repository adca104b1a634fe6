"""Writes a route for ROS tools."""

import csv
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from raycmax.common.files import replacing, require_writable
from raycmax.common.text import StrPath, file_error
from raycmax.driver.joint_trajectory import JointTrajectory
from raycmax.driver.ros.bag import require_ros_libraries
from raycmax.driver.ros.keepout import describes_map
from raycmax.driver.route import Route


def export_route(route: Route | JointTrajectory, file: StrPath, frame: str = "map") -> None:
    """Write `route.poses()`: as a nav_msgs/Path in `frame` to .yaml or to /plan in .mcap, or to .csv.

    An arm's goes to .yaml as a trajectory_msgs/JointTrajectory, or to .csv.
    """
    if isinstance(route, JointTrajectory) or route.speeds:
        trajectory = route if isinstance(route, JointTrajectory) else route.joint_trajectory()
        _write(Path(file), _trajectory_text(trajectory, Path(file)))
        return
    path, poses = Path(file), route.poses().round(6).tolist()
    if path.suffix.lower() == ".mcap":
        require_ros_libraries("writing a bag")
        from raycmax.driver.ros.messages import writing_messages

        with writing_messages(path, frame) as messages:
            messages.path("/plan", np.insert(poses, 2, 0, axis=1))
        return
    if path.suffix.lower() == ".csv":
        text = "x,y,yaw\n" + "".join(f"{x},{y},{yaw}\n" for x, y, yaw in poses)
    elif path.suffix.lower() not in (".yaml", ".yml"):
        raise file_error(path, None, "a route's file ends in .yaml, .mcap or .csv")
    else:
        message = {"header": {"frame_id": frame}, "poses": [_stamped(frame, *pose) for pose in poses]}
        text = yaml.safe_dump(message, sort_keys=False, default_flow_style=None)
    _write(path, text)


def _trajectory_text(trajectory: JointTrajectory, path: Path) -> str:
    if path.suffix.lower() == ".csv":
        rows = np.column_stack([trajectory.times, trajectory.positions]).round(6).tolist()
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
            [["time", *trajectory.joints], *rows]
        )
        return text.getvalue()
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise file_error(path, None, "a joint trajectory's file ends in .yaml or .csv")
    points = [
        {
            "positions": positions.round(6).tolist(),
            "velocities": velocities.round(6).tolist(),
            "time_from_start": dict(zip(("sec", "nanosec"), divmod(round(time * 1e9), 10**9), strict=True)),
        }
        for time, positions, velocities in zip(
            trajectory.times, trajectory.positions, trajectory.velocities, strict=True
        )
    ]
    message = {"joint_names": list(trajectory.joints), "points": points}
    return yaml.safe_dump(message, sort_keys=False, default_flow_style=None)


def _write(path: Path, text: str) -> None:
    if path.suffix.lower() != ".csv" and describes_map(path):
        raise file_error(path, None, "this is a map or a mask; choose another name")
    require_writable(path.parent)
    with replacing(path) as opened:
        opened.write(text.encode())


def _stamped(frame: str, x: float, y: float, yaw: float) -> dict[str, Any]:
    orientation = {"x": 0.0, "y": 0.0, "z": math.sin(yaw / 2), "w": math.cos(yaw / 2)}
    pose = {"position": {"x": x, "y": y, "z": 0.0}, "orientation": orientation}
    return {"header": {"frame_id": frame}, "pose": pose}
