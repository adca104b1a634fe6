"""Reads a URDF and its SRDF. MuJoCo's own reader lacks mimic joints, speeds, packages and COLLADA."""

import logging
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from reprlib import repr as brief
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from raycmax.common.errors import InputError
from raycmax.common.settings import unknown_name
from raycmax.common.text import StrPath, file_error
from raycmax.worlds.arms.assembly import LARGEST, Assembly, Pose, pose_of
from raycmax.worlds.arms.meshes import find_mesh, read_points
from raycmax.worlds.arms.reading import XACRO, blame, read_xml

logger = logging.getLogger(__name__)

_MOVING = ("revolute", "continuous", "prismatic")


def add_urdf(cell: Assembly, path: Path, robot: Element) -> None:
    links: dict[str, Element] = {}
    for link in robot.findall("link"):
        with blame(path, link):
            if links.setdefault(name := _text(link, ".", "name"), link) is not link:
                raise InputError(f"two links are called {name!r}; rename one")
            for tag in (part.tag for part in link if part.tag != "collision"):
                if get_close_matches(tag.lower(), ["collision"], cutoff=0.85):
                    raise unknown_name("tag", tag, ["collision"])
    above: dict[str, Element] = {}  # each link's joint
    below: dict[str, list[str]] = {name: [] for name in links}
    for joint in robot.findall("joint"):
        with blame(path, joint):
            parent, child = (_text(joint, end, "link") for end in ("parent", "child"))
            for name in {parent, child} - links.keys():
                raise unknown_name("link", name, links)
            if above.setdefault(child, joint) is not joint:
                raise InputError(f"the link {child!r} is the child of two joints; remove one")
            below[parent].append(child)
    roots = [name for name in links if name not in above]
    if not links:
        raise file_error(
            path, None, "it has no <link>; if xacro made it, expand the file that calls the macro"
        )
    if len(roots) != 1:
        raise file_error(
            path, None, f"exactly one link must be no joint's child, but these are: {brief(roots)}"
        )

    points = cache(lambda name: read_points(find_mesh(name, path)))
    waiting = [(roots[0], cell.world)]
    while waiting:
        name, parent_body = waiting.pop()
        with blame(path, above.get(name)):
            body = cell.add_body(name, parent_body, _origin(above.get(name, Element("root"))), link=True)
            if name in above:
                _add_joint(cell, body, above[name])
        with blame(path, links[name]):
            _set_inertia(cell, body, links[name])
        for collision in links[name].findall("collision"):
            with blame(path, collision):
                cell.add_shape(body, *_shape(collision, points), _origin(collision))
        waiting += [(child, body) for child in reversed(below[name])]
    if loose := [name for name in links if name not in cell.links]:
        raise file_error(path, None, f"the joints of the links {brief(loose)} form a loop; remove one")
    cell.bases = cell.bases or [cell.links[roots[0]]]
    for joint in robot.findall("joint[mimic]"):
        with blame(path, joint):
            if joint.get("type") in _MOVING:
                if (leader := _text(joint, "mimic", "joint")) not in cell.joints:
                    raise unknown_name("moving joint to mimic", leader, cell.joints)
                line = _numbers(joint, "mimic", "offset", "0"), _numbers(joint, "mimic", "multiplier", "1")
                cell.add_mimic(_text(joint, ".", "name"), leader, np.concatenate(line))


def _add_joint(cell: Assembly, body: Any, joint: Element) -> None:
    name, kind = _text(joint, ".", "name"), _text(joint, ".", "type")
    if kind == "floating" and not cell.bases and cell.anchor(body)[0] == "world":
        cell.bases.append(body)
    elif kind in _MOVING:
        axis = _numbers(joint, "axis", "xyz", "1 0 0", 3)
        if np.linalg.norm(axis) < 1e-9:
            raise InputError(f"the axis of the joint {name!r} is zero; give its direction")
        if kind != "continuous" and joint.find("limit") is None:
            raise InputError(f"the joint {name!r} has no <limit>; add one, or make it continuous")
        # Exporters write the largest float for "no limit".
        low, high, effort, speed = (
            _numbers(joint, "limit", key, "0", most=np.inf).clip(-LARGEST, LARGEST).item()
            for key in ("lower", "upper", "effort", "velocity")
        )
        limits = None if kind == "continuous" else (low, high)
        cell.add_joint(body, name, kind == "prismatic", limits, effort, axis=axis / np.linalg.norm(axis))
        if speed > 0:
            cell.speeds[name] = speed
    elif kind != "fixed":
        raise InputError(f"the joint {name!r} is {kind!r}; make it {', '.join(_MOVING)} or fixed")


def _set_inertia(cell: Assembly, body: Any, link: Element) -> None:
    def value(tag: str, key: str) -> float:
        try:
            return float(_text(link, f"inertial/{tag}", key))
        except ValueError:
            return 0.0

    tensor = [[value("inertia", "i" + min(a + b, b + a)) for a in "xyz"] for b in "xyz"]
    mass = _numbers(link, "inertial/mass", "value", "0").item()
    cell.set_inertia(body, mass, _origin(link, "inertial/origin"), tensor)


def _shape(collision: Element, points: Any) -> tuple[str, Any]:
    shapes = collision.findall("geometry/*")
    if len(shapes) != 1:
        raise InputError(f"a <collision> has {len(shapes)} shapes in its <geometry>; give it one")
    shape = shapes[0]
    match kind := shape.tag.removeprefix("drake:"):
        case "box":
            return kind, _numbers(shape, ".", "size", count=3) / 2
        case "sphere":
            return kind, _numbers(shape, ".", "radius")
        case "cylinder" | "capsule":
            return kind, [*_numbers(shape, ".", "radius"), *_numbers(shape, ".", "length") / 2]
        case "mesh":
            return kind, points(_text(shape, ".", "filename")) * _numbers(shape, ".", "scale", "1 1 1", 3)
    raise unknown_name("shape", kind, ("box", "sphere", "cylinder", "capsule", "mesh"))


def _origin(element: Element, tag: str = "origin") -> Pose:
    position, angles = (_numbers(element, tag, key, "0 0 0", 3) for key in ("xyz", "rpy"))
    return pose_of(position, Rotation.from_euler("xyz", angles))


def _text(element: Element, tag: str, key: str, default: str = "") -> str:
    found = element.find(tag)
    text = default if found is None else found.get(key, default)
    if "${" in text or "$(" in text:
        raise InputError(f"{key} is {brief(text)}, so {XACRO}")
    if not text:
        raise InputError(f'<{element.tag if tag == "." else tag} {key}="..."> is missing or empty; add it')
    return text


def _numbers(
    element: Element, tag: str, key: str, default: str = "", count: int = 1, most: float = LARGEST
) -> NDArray[np.float64]:
    text = _text(element, tag, key, default)
    try:
        if len(values := np.array(text.split(), float)) == count and (abs(values) <= most).all():
            return values
    except ValueError:
        pass
    wanted = "a number such as 0.5" if count == 1 else f"{count} numbers with spaces between them"
    raise InputError(f"{key} is {brief(text)}, but should be {wanted}, within ±{most:g}")


def add_srdf(cell: Assembly, path: StrPath) -> None:
    robot = read_xml(path, "robot")

    def named(tag: str, *keys: str) -> list[list[str]]:
        with blame(path):
            return [[_text(element, ".", key) for key in keys] for element in robot.findall(tag)]

    if robot.find("link") is not None and robot.find("joint") is not None:
        raise file_error(path, None, "this is a URDF; give it as the robot, and its SRDF here")
    enabled = {frozenset(pair) for pair in named("enable_collisions", "link1", "link2")}
    pairs = [[name, link] for (name,) in named("disable_default_collisions", "link") for link in cell.links]
    pairs = [pair for pair in pairs if frozenset(pair) not in enabled]
    pairs += named("disable_collisions", "link1", "link2")
    known = [pair for pair in pairs if set(pair) <= cell.links.keys()]
    # Makers share one SRDF among a robot's variants, and a pair that is skipped is only checked in vain.
    if unknown := sorted({name for pair in pairs for name in pair} - cell.links.keys()):
        cause = unknown_name("link", unknown[0], cell.links)
        if not known:
            raise file_error(
                path, None, f"none of its pairs is of this robot, so give the robot's own: {cause}"
            )
        logger.warning("%s: the pairs with %s are skipped: %s", path, brief(unknown), cause)
    with blame(path):
        for first, second in known:
            cell.exclude(cell.links[first], cell.links[second])
