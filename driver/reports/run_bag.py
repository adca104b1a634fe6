"""A run as a ROS 2 bag, for Foxglove, Rerun and `ros2 bag play`. F is the number of the run's frames."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.common.text import StrPath, file_error
from raycmax.driver.reports.history import History, Layer
from raycmax.driver.reports.logged_run import OBSERVED, START, LoggedRun
from raycmax.driver.ros.bag import require_ros_libraries
from raycmax.driver.storage.floor_file import read_floor
from raycmax.driver.storage.run_folder import read_steps

_FRAME_NANOSECONDS, _FIRST_NANOSECOND = 10**8, 10**9
"""A run's log has no times. A stamp of 0 would mean "the latest" to tf."""
_NEWS = 0.02
"""The share of a cloud that changes before it is written again, so that the file follows the run's length."""


def export_bag(run: StrPath, file: StrPath) -> int:
    """Write a run's map, poses, plans, sensed points and learned obstacles to an .mcap file.

    Returns the number of poses: one before each step, and one at the end of each repetition.
    """
    folder, path = Path(run), Path(file)
    if path.suffix.lower() != ".mcap":
        raise file_error(path, None, "a bag's file ends in .mcap")
    require_ros_libraries("writing a bag")
    from raycmax.driver.ros.messages import writing_messages

    logged = LoggedRun.read(folder)
    poses, frames = _poses(logged), logged.steps + len(logged.repetitions) + 1
    history = History.read(folder, frames, logged.positions.shape[2], logged.in_workspace)
    # Without a workspace, a third axis may be a heading or a speed.
    axes = 3 if logged.in_workspace else 2
    ends = np.flatnonzero(np.diff(logged.repetition_of, append=-1))
    ends += logged.repetition_of[ends] + 1
    obstacles = [
        layer for kind, layer in history.layers.items() if kind in ("obstacle", "blocked", "incorrect")
    ]
    sensed = [layer for kind, layer in history.layers.items() if kind == "sensed"]
    clouds = {
        "/sensed": _clouds(sensed, 3, frames, ends),
        "/obstacles": _clouds(obstacles, axes, frames, ends),
    }
    with writing_messages(path, "map") as messages:
        messages.nanoseconds = _FIRST_NANOSECOND
        if floor := read_floor(folder):
            messages.grid(
                "/map", floor.pixels, np.select([floor.walls, floor.unknown], [np.int8(100), np.int8(-1)])
            )
        elif (free := logged.scenery.free) is not None:
            messages.grid("/map", logged.scenery.cells, np.int8(100) * ~np.asarray(free))
        chain: list[int] = []
        for frame in range(frames):
            messages.nanoseconds = _FIRST_NANOSECOND + frame * _FRAME_NANOSECONDS
            if frame in poses:
                messages.robot("/pose", poses[frame])
            # A plan that is being followed is not written again.
            first = int(history.plans.first[frame])
            if first not in chain[:2] and (first >= 0 or chain):
                chain = _chain(history.plans.onward, first)
                messages.path("/plan", _facing_ahead(_in_space(history.plans.points[chain], axes)))
            chain = chain[chain.index(first) :] if first in chain[:2] else chain
            for topic, cloud in clouds.items():
                if (points := next(cloud)) is not None:
                    messages.cloud(topic, points)
    return len(poses)


def _poses(logged: LoggedRun) -> dict[int, Floats]:
    """(4,) by frame. They are as they were measured, and face ahead unless the state is (x, y, yaw)."""
    poses: dict[int, Floats] = {}
    for index, record in enumerate(read_steps(logged.path)):
        if index == logged.steps:  # the run is going on
            break
        places, states = (
            logged.positions[index, [START, OBSERVED]],
            np.array([record.state, record.next_state], float),
        )
        matched = np.array(record.matched or states)
        planar = states.shape[1] >= 2 and np.array_equal(places[:, :2], matched[:, :2])
        places = _in_space(places, 3 if logged.in_workspace else 2)
        places[:, :2] = states[:, :2] if planar else places[:, :2]
        start, end = _facing_ahead(places)
        if np.array_equal(*places[:, :2]) and poses:  # it has not turned either
            start[3] = end[3] = next(reversed(poses.values()))[3]
        if planar and states.shape[1] == 3 and logged.scenery.free is not None and not logged.scenery.y_down:
            start[3], end[3] = states[:, 2]
        poses[index + record.repetition], poses[index + record.repetition + 1] = start, end
    return poses


def _in_space(points: Floats, axes: int) -> Floats:
    """(N, K) -> (N, 3), from the first `axes`."""
    return np.pad(points[:, :axes], ((0, 0), (0, 3 - min(axes, points.shape[1]))))


def _facing_ahead(places: Floats) -> Floats:
    """(N, 3) -> (N, 4)"""
    east, north, _ = np.diff(places, axis=0).T
    return np.column_stack(
        [places, np.resize(np.append(yaws := np.arctan2(north, east), yaws[-1:]), len(places))]
    )


def _chain(onward: Ints, first: int) -> list[int]:
    chain = []
    while first >= 0:
        chain.append(first)
        first = int(onward[first])
    return chain


def _clouds(layers: list[Layer], axes: int, frames: int, ends: Ints) -> Iterator[Floats | None]:
    """For each frame, (N, 3) the marks' far ends if they are to be written. At `ends`, any change is."""
    points = np.concatenate([np.empty((0, 3)), *(_in_space(layer.ends[:, 1], axes) for layer in layers)])
    since, until = np.concatenate([np.empty((0, 2), int), *(layer.spans for layer in layers)]).T
    changes = np.bincount(np.append(since, until), minlength=frames)
    unwritten, size, last = 0, 0, {*ends.tolist(), frames - 1}
    for frame in range(frames):
        unwritten += changes[frame]
        if unwritten > _NEWS * size * (frame not in last):
            yield (cloud := points[(since <= frame) & (frame < until)])
            unwritten, size = 0, len(cloud)
        else:
            yield None
