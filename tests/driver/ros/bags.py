"""Bags as the rosbags library writes them, of a robot in a room with a box that its map lacks."""

import math
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.worlds.files import write_ros_map

pytest.importorskip("rosbags")

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

FORMATS = ("ros1", "sqlite3", "mcap")
BOX = (3.02, 1.52), (3.48, 2.48)
EPOCH = 1_700_000_000
_TYPES = {
    "Odometry": "nav_msgs",
    "PoseStamped": "geometry_msgs",
    "PoseWithCovarianceStamped": "geometry_msgs",
    "LaserScan": "sensor_msgs",
    "TFMessage": "tf2_msgs",
}


def write_room(folder, **changes):
    """6 × 4 m in cells of 10 cm."""
    return write_ros_map(folder, np.pad(np.full((38, 58), 254), 1), "room", resolution=0.1, **changes)


def ranges_to_box(x, y, angles):
    way = np.column_stack([np.cos(angles), np.sin(angles)]) + 1e-12
    sides = (np.array(BOX)[:, None] - (x, y)) / way
    enters, leaves = sides.min(axis=0).max(axis=1), sides.max(axis=0).min(axis=1)
    return np.where((enters > 0) & (enters < leaves), enters, np.inf)


def off_box(points):
    """How far each point is from the box's outline."""
    beyond = np.maximum(BOX[0] - points, points - BOX[1])
    return np.abs(beyond.max(axis=1))


@cache
def _store(ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if ros1:
        store.register(
            get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
        )
    return store


class Recording:
    def __init__(self, form="sqlite3"):
        self.form, self.messages = form, []
        self.store = _store(form == "ros1")

    def make(self, name, *fields, package="geometry_msgs", **named):
        return self.store.types[f"{_TYPES.get(name, package)}/msg/{name}"](*fields, **named)

    def header(self, time, frame):
        stamp = self.make(
            "Time", *divmod(EPOCH * 10**9 + round(time * 1e9), 10**9), package="builtin_interfaces"
        )
        serial = {"seq": 0} if self.form == "ros1" else {}
        return self.make("Header", package="std_msgs", stamp=stamp, frame_id=frame, **serial)

    def turn(self, yaw, flipped=False):
        cosine, sine = math.cos(yaw / 2), math.sin(yaw / 2)
        return self.make("Quaternion", *((cosine, sine, 0, 0) if flipped else (0, 0, sine, cosine)))

    def pose(self, time, x, y, yaw, kind="Odometry", topic="/odom", frame="map"):
        pose, fields = self.make("Pose", self.make("Point", x, y, 0), self.turn(yaw)), {}
        if kind != "PoseStamped":
            pose = self.make("PoseWithCovariance", pose, np.zeros(36))
        if kind == "Odometry":
            twist = self.make("Twist", *[self.make("Vector3", 0, 0, 0)] * 2)
            fields = {
                "child_frame_id": "base_link",
                "twist": self.make("TwistWithCovariance", twist, np.zeros(36)),
            }
        self.messages.append((time, topic, self.make(kind, self.header(time, frame), pose=pose, **fields)))

    def tf(self, time, parent, child, x, y, yaw, topic="/tf", flipped=False):
        moved = self.make("Transform", self.make("Vector3", x, y, 0), self.turn(yaw, flipped))
        stamped = self.make("TransformStamped", self.header(time, parent), child, moved)
        self.messages.append((time, topic, self.make("TFMessage", [stamped])))

    def link(self, received, time, parent, child, matrix, topic="/tf"):
        turn = self.make("Quaternion", *Rotation.from_matrix(matrix[:3, :3]).as_quat())
        moved = self.make("Transform", self.make("Vector3", *matrix[:3, 3]), turn)
        stamped = self.make("TransformStamped", self.header(time, parent), child, moved)
        self.messages.append((received, topic, self.make("TFMessage", [stamped])))

    def scan(self, time, ranges, topic="/scan", frame="base_link", received=None, sweep=0):
        step, none = math.tau / len(ranges), np.zeros(0, np.float32)
        limits = -math.pi, math.pi - step, step, sweep / len(ranges), sweep, 0.1, 8
        message = self.make("LaserScan", self.header(time, frame), *limits, np.float32(ranges), none)
        self.messages.append((time if received is None else received, topic, message))

    def scan_box(self, time, x, y, yaw, flipped=False, **where):
        angles = np.linspace(-math.pi, math.pi, 360, endpoint=False)
        self.scan(time, ranges_to_box(x, y, yaw + (-angles if flipped else angles)), **where)

    def drive(self, **how):
        """2 m along y = 1.05, past the box."""
        for tick in range(41):
            self.pose(tick / 10, 1.05 + tick / 20, 1.05, 0, **how)
            self.scan_box(tick / 10, 1.05 + tick / 20, 1.05, 0)
        return self

    def sort(self):
        self.messages.sort(key=lambda entry: entry[0])
        return self

    def write(self, folder, compression=None):
        if self.form == "ros1":
            writer, encode = rosbag1.Writer(path := folder / "drive.bag"), self.store.serialize_ros1
        else:
            plugin, encode = rosbag2.StoragePlugin[self.form.upper()], self.store.serialize_cdr
            writer = rosbag2.Writer(path := folder / "drive", version=9, storage_plugin=plugin)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        connections = {}
        with writer:
            for time, topic, message in self.sort().messages:
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=self.store)
                writer.write(connections[topic], round((EPOCH + time + 0.3) * 1e9), encode(message, kind))
        return path
