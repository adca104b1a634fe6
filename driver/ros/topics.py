"""Which of a bag's topics are the one robot's. Robots differ by namespace, and share their frames' names."""

import re
from typing import NamedTuple

from raycmax.driver.ros.bag import Bag
from raycmax.driver.ros.settings import BagSettings

TF_KINDS = ("TFMessage", "tfMessage")
POSE_KINDS = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped")
_WISHES = re.compile(r"goal|initial_?pose|waypoint|setpoint|target|carrot")
"""In the name of a topic that says where the robot should be."""


class Topics(NamedTuple):
    tf: str | None
    tf_static: str | None
    scans: str | None
    poses: str | None
    """The one that was named."""
    tracks: list[str]
    """Those that could say where the robot was, if tf does not."""


def choose_topics(bag: Bag, settings: BagSettings) -> Topics:
    transforms = bag.topics_of(TF_KINDS)
    # Other topics of this type, such as a simulator's ground truth, are no part of the tree.
    trees = [each for each in transforms if _name(each) in ("tf", "tf_static")] or transforms
    moving = [each for each in trees if not each.endswith("_static")]
    scans = (
        None if settings.scans in (None, "none") else bag.named(settings.scans or "", ["LaserScan"], "scans")
    )
    tf = poses = None
    if settings.poses and settings.poses.lstrip("/") != "tf":
        poses = bag.named(settings.poses, (*POSE_KINDS, *TF_KINDS), "poses")
        if _is_a_wish(bag, poses):
            raise bag.error(f"{poses} holds goals, which do not say where the robot was; record /tf")
        tf, poses = (poses, None) if poses in transforms else (None, poses)
    elif settings.poses == "/tf" and "/tf" in moving:
        tf = "/tf"

    spaces = {_space(each) for each in trees}

    def robot_of(topic: str) -> str | None:
        return max((each for each in spaces if topic.lstrip("/").startswith(each)), key=len, default=None)

    def own(topics: list[str], robot: str | None) -> list[str]:
        return [
            each for each in topics if robot is None or len(moving) < 2 or robot_of(each) in (robot, None)
        ]

    robot = robot_of(tf or poses or "") if tf or poses else None
    if scans and not own([scans], robot):
        raise bag.error(f"{scans} and {tf or poses} belong to different robots")
    if settings.scans is None:
        found = own(bag.topics_of(["LaserScan"]), robot)
        beside = [each for each in found if poses and _space(poses) and _space(each) == _space(poses)]
        scans = bag.only(beside or found, "scans")
    if robot is None and scans:
        robot = robot_of(scans)
    tf = tf or bag.only(own(moving, robot), "poses")
    space = _space(tf) if tf else robot
    statics = [each for each in trees if each.endswith("_static")]
    # Often only one of the two is remapped into the robot's namespace.
    shared = [each for each in statics if _space(each) not in map(_space, moving)]
    static = [each for each in statics if _space(each) == space] or (shared if len(shared) == 1 else [])
    tracks = [each for each in own(bag.topics_of(POSE_KINDS), space) if not _is_a_wish(bag, each)]
    return Topics(tf, next(iter(static), None), scans, poses, tracks)


def _is_a_wish(bag: Bag, topic: str) -> bool:
    return bag.kind(topic).startswith("Pose") and bool(_WISHES.search(topic.lower()))


def _name(topic: str) -> str:
    return topic.rpartition("/")[2]


def _space(topic: str) -> str:
    """As in "r1/", or "" for none."""
    return topic.lstrip("/").removesuffix(_name(topic))
