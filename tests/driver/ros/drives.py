"""A simulated robot with a lidar in a hall of 10 × 5 m, which has a crate that its map lacks."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from raycmax import GridModel
from raycmax.driver.ros.learning import read_lesson
from raycmax.driver.ros.settings import BagSettings
from tests.driver.ros.bags import Recording
from tests.worlds.files import write_ros_map

WALLS, CRATE = [[0.05, 0.05], [9.95, 4.95]], [[4.6, 3.2], [5.4, 3.8]]
ANGLES = np.linspace(-math.pi, math.pi, 360, endpoint=False)


def write_hall(folder):
    return write_ros_map(folder, np.pad(np.full((98, 198), 254), 1), "hall", resolution=0.05)


def write_field(folder):
    """The hall's place on a map whose walls are all out of range."""
    pixels = np.pad(np.full((298, 398), 254), 1)
    return write_ros_map(folder, pixels, "field", resolution=0.1, origin=[-15, -12, 0])


def square(x, y, side):
    return [[x - side / 2, y - side / 2], [x + side / 2, y + side / 2]]


def ranges_to(boxes, origins, ways):
    """(N,) along each way (N, 2), to the nearest side of any box, from without or within."""
    ranges = np.full(len(ways), np.inf)
    for box in boxes:
        sides = (np.array(box)[:, None] - origins) / (ways + 1e-12)
        enters, leaves = sides.min(axis=0).max(axis=1), sides.max(axis=0).min(axis=1)
        ranges = np.where(
            (enters < leaves) & (leaves > 0), np.minimum(ranges, np.where(enters > 0, enters, leaves)), ranges
        )
    return ranges


def off(points, *boxes):
    """How far each point is from the nearest outline."""
    points = np.reshape(points, (-1, 2))
    return np.min([np.abs(np.maximum(box[0] - points, points - box[1]).max(axis=1)) for box in boxes], axis=0)


def transform(x=0.0, y=0.0, yaw=0.0, z=0.0, pitch=0.0, roll=0.0):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("ZYX", [yaw, pitch, roll]).as_matrix(), (x, y, z)
    return matrix


def weaving(time):
    return transform(1.5 + 0.6 * time, 1.6 + 0.3 * math.sin(time), math.atan(0.5 * math.cos(time)))


@dataclass
class Drive:
    """The functions are of the time. By default all is well."""

    seconds: float = 10
    pose: object = weaving
    boxes: object = lambda time: [WALLS, CRATE]
    error: object = lambda time: np.eye(4)
    """What the localiser gets wrong, or None while it is silent."""
    ranges: object = lambda time, ranges: ranges
    mount: np.ndarray = field(default_factory=lambda: transform(0.15, z=0.25))
    sweep: float = 0.0
    scan_skew: float = 0.0
    scan_delay: float = 0.0
    robot: str = ""
    start: float = 0.0
    """Of the times of receipt. The stamps start at 0."""

    def record(self, bag=None):
        bag = bag or Recording()
        bag.link(self.start, 0, "base_link", "laser", self.mount, f"{self.robot}/tf_static")
        for time in np.arange(round(10 * self.seconds) + 1) / 10:
            received, tf = self.start + time, f"{self.robot}/tf"
            if (error := self.error(time)) is not None:
                bag.link(received, time, "map", "odom", error, tf)
            bag.link(received, time, "odom", "base_link", self.pose(time), tf)
            if time + self.sweep <= self.seconds:
                ranges = self.ranges(time, self._scan(time))
                how = {"received": received + self.sweep + self.scan_delay, "sweep": self.sweep}
                bag.scan(time + self.scan_skew, ranges, f"{self.robot}/scan", "laser", **how)
        return bag

    def _scan(self, time):
        moments = time + self.sweep * np.arange(0, 360, 1 if self.sweep else 360) / 360
        scanners = np.array([self.pose(moment) @ self.mount for moment in moments])
        ways = scanners[:, :3, 0] * np.cos(ANGLES)[:, None] + scanners[:, :3, 1] * np.sin(ANGLES)[:, None]
        ranges = ranges_to(self.boxes(time), scanners[:, :2, 3], ways[:, :2])
        ranges = np.minimum(
            ranges, np.where(ways[:, 2] < -1e-9, scanners[:, 2, 3] / (1e-12 - ways[:, 2]), np.inf)
        )
        return np.where(ranges < 8, ranges, np.inf)


def learn(folder, bag, model=None, **settings):
    bag = bag.record() if isinstance(bag, Drive) else bag
    model = model or GridModel.from_file(write_hall(folder))
    return read_lesson(bag.write(folder), model, BagSettings.parse(settings))


def assert_crate_alone(lesson, within=0.03):
    assert off(lesson.blocked, WALLS, CRATE).max() < within
    assert (off(lesson.blocked, CRATE) < within).sum() > 15


def skipped_for(lesson, words):
    return sum(count for reason, count in lesson.summary.reasons.items() if words in reason)
