"""Writes standard ROS 2 messages into an MCAP file, as `ros2 bag record` would."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from mcap.reader import SeekingReader
from mcap.writer import Writer
from rosbags.typesys import Stores, get_typestore

from raycmax.common.arrays import Array, Floats
from raycmax.common.files import replacing, require_writable
from raycmax.common.text import file_error
from raycmax.planner.model.raster import Raster

_LIBRARY = "raycmax"
_FOR_EVER = {"sec": 2**31 - 1, "nsec": 2**32 - 1}
_LATCHED = {
    **{"history": 1, "depth": 1, "reliability": 1, "durability": 1, "deadline": dict(_FOR_EVER)},
    **{"lifespan": dict(_FOR_EVER), "liveliness": 1, "liveliness_lease_duration": dict(_FOR_EVER)},
    "avoid_ros_namespace_conventions": False,
}
"""Reliable, and the last message is kept for a late subscriber, in the numbers that rosbag2 stores."""
_FLOAT32 = 7


class Messages:
    """A pose is (4,): x, y, z and yaw, in `frame`. Each message is stamped with `nanoseconds`."""

    def __init__(self, writer: Writer, frame: str) -> None:
        self._writer, self._frame, self.nanoseconds = writer, frame, 0
        self._store, self._channels = get_typestore(Stores.ROS2_HUMBLE), dict[str, int]()

    def robot(self, topic: str, pose: Floats) -> None:
        """Also as base_link on /tf."""
        stamped = self._stamped(pose)
        place = self._make("geometry_msgs/Vector3", *pose[:3])
        transform = self._make("geometry_msgs/Transform", place, stamped.pose.orientation)
        link = self._make("geometry_msgs/TransformStamped", self._header(), "base_link", transform)
        self._write("/tf", self._make("tf2_msgs/TFMessage", [link]), latched=False)
        self._write(topic, stamped)

    def path(self, topic: str, poses: Floats) -> None:
        self._write(
            topic, self._make("nav_msgs/Path", self._header(), [self._stamped(each) for each in poses])
        )

    def cloud(self, topic: str, points: Floats) -> None:
        """(N, 3)"""
        fields = [
            self._make("sensor_msgs/PointField", name, 4 * axis, _FLOAT32, 1)
            for axis, name in enumerate("xyz")
        ]
        data = np.ascontiguousarray(points, "<f4").ravel().view(np.uint8)
        layout = 1, len(points), fields, False, 12, len(data)
        self._write(topic, self._make("sensor_msgs/PointCloud2", self._header(), *layout, data, True))

    def grid(self, topic: str, pixels: Raster, occupancy: Array) -> None:
        """(H, W) from 0 to 100, or −1 for unknown."""
        header, (height, width) = self._header(), pixels.shape
        origin = self._stamped(np.array([*pixels.corner, 0, pixels.yaw])).pose
        frame = self._make("nav_msgs/MapMetaData", header.stamp, pixels.cell_size, width, height, origin)
        self._write(
            topic, self._make("nav_msgs/OccupancyGrid", header, frame, occupancy.astype(np.int8).ravel())
        )

    def _make(self, kind: str, *fields: Any) -> Any:
        return self._store.types[kind.replace("/", "/msg/")](*fields)

    def _header(self) -> Any:
        stamp = self._make("builtin_interfaces/Time", *divmod(self.nanoseconds, 10**9))
        return self._make("std_msgs/Header", stamp, self._frame)

    def _stamped(self, pose: Floats) -> Any:
        x, y, z, yaw = pose.tolist()
        turn = self._make("geometry_msgs/Quaternion", 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
        placed = self._make("geometry_msgs/Pose", self._make("geometry_msgs/Point", x, y, z), turn)
        return self._make("geometry_msgs/PoseStamped", self._header(), placed)

    def _write(self, topic: str, message: Any, latched: bool = True) -> None:
        kind, writer = message.__msgtype__, self._writer
        if topic not in self._channels:
            definition = self._store.generate_msgdef(kind, ros_version=2)[0]
            schema = writer.register_schema(kind, "ros2msg", definition.encode())
            offered = {"offered_qos_profiles": yaml.safe_dump([_LATCHED]) if latched else ""}
            self._channels[topic] = writer.register_channel(topic, "cdr", schema, offered)
        data = bytes(self._store.serialize_cdr(message, kind))
        writer.add_message(self._channels[topic], self.nanoseconds, data, self.nanoseconds)


@contextmanager
def writing_messages(path: Path, frame: str) -> Iterator[Messages]:
    """Only an earlier file of ours is replaced. Any other may be the one recording of a drive."""
    if path.exists() and not _is_ours(path):
        raise file_error(path, None, "it exists, and is no bag that raycmax wrote; choose another name")
    require_writable(path.parent)
    with replacing(path) as file:
        writer = Writer(file)
        writer.start("ros2", _LIBRARY)
        yield Messages(writer, frame)
        writer.finish()  # type: ignore[no-untyped-call]


def _is_ours(path: Path) -> bool:
    with suppress(Exception), path.open("rb") as file:  # whatever cannot be read is not
        return SeekingReader(file).get_header().library == _LIBRARY
    return False
