"""Reads a robot, its scene and what it holds into one MuJoCo spec."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from raycmax.common.errors import InputError
from raycmax.common.text import StrPath, file_error, read_text
from raycmax.worlds.arms.assembly import LARGEST, Assembly
from raycmax.worlds.arms.messages import Attached, Name, Point
from raycmax.worlds.arms.mjcf import add_mjcf, compile_quietly, files_of, written_joints
from raycmax.worlds.arms.reading import MAX_KIBIBYTES, blame, read_xml
from raycmax.worlds.arms.request import read_request
from raycmax.worlds.arms.scene import add_scene, attach
from raycmax.worlds.arms.urdf import add_srdf, add_urdf

__all__ = ["Cell", "Held", "read_cell", "read_request"]

logger = logging.getLogger(__name__)

_Side = Annotated[float, Field(gt=0, le=LARGEST)]
_HELD: dict[str, tuple[Any, str]] = {
    "link": (Name, "a link's name"),
    "size": (tuple[_Side, _Side, _Side], "three positive side lengths"),
    "position": (Point, "three numbers"),
    "mass": (Annotated[float, Field(ge=0, le=LARGEST)], "a number that is not negative"),
    "touch_links": (tuple[Name, ...], "a list of links' names"),
}


@dataclass(frozen=True)
class Held:
    """A box that is fixed to a link. Its body is called "held"."""

    link: str
    size: Sequence[float]
    """Whole side lengths, along the link's axes."""
    position: Sequence[float] = (0.0, 0.0, 0.0)
    """Of its centre, in the link's frame."""
    mass: float = 0.0
    touch_links: Sequence[str] = ()
    """The other links that it may touch, such as fingers."""

    def __post_init__(self) -> None:
        for name, (kind, wanted) in _HELD.items():
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, TypeAdapter(kind).validate_python(value))
            except ValidationError:
                raise InputError(f"the held object's {name} is {value!r}, but should be {wanted}") from None


@dataclass(frozen=True)
class Cell:
    spec: Any
    """A `mujoco.MjSpec` of bodies, joints, collision geoms, sites, joint equalities and excludes."""
    links: tuple[str, ...]
    """The robot's bodies, each after its parent."""
    speeds: Mapping[str, float]
    """The joints' velocity limits, where the file gives them."""
    positions: Mapping[str, float]
    """The joints' positions, where the scene gives them."""


def read_cell(
    robot: StrPath, srdf: StrPath | None = None, scene: StrPath | None = None, held: Held | None = None
) -> Cell:
    """`robot` is URDF or MJCF, and `scene` is a MoveIt planning scene in YAML, or MJCF."""
    if not isinstance(held, Held | None):
        raise InputError(f"held is {held!r:.200}, but should be a Held(link, size)")
    cell, robot, root = Assembly(), Path(robot), read_xml(robot, "robot", "mujoco")
    mjcf = None
    if scene is not None and read_text(scene, MAX_KIBIBYTES).lstrip().startswith("<"):
        mjcf, scene = Path(scene), None
    if root.tag == "robot":
        add_urdf(cell, robot, root)
    elif mjcf and robot.resolve() in files_of(mjcf):
        add_mjcf(cell, mjcf, written_joints(robot))
        robot, mjcf = mjcf, None
    else:
        add_mjcf(cell, robot, set())
    if not cell.joints:
        raise file_error(robot, None, "it has no joint that turns or slides; give an arm's file")
    if not any(body.geoms for body in cell.links.values()):
        logger.warning("%s: no link has a collision shape, so the robot never collides", robot)
    if srdf is not None:
        add_srdf(cell, srdf)
    if mjcf:
        if cell.joints <= written_joints(mjcf):
            raise file_error(mjcf, None, "it has the robot's joints too; give it as the robot, with no scene")
        add_mjcf(cell, mjcf, None)
    positions = {} if scene is None else add_scene(cell, scene)
    if held is not None:
        box: dict[str, Any] = {"id": "held", "pose": {"position": held.position}}
        box["primitives"] = [{"type": "box", "dimensions": held.size}]
        values = {"link_name": held.link, "object": box, "touch_links": held.touch_links, "weight": held.mass}
        with blame(robot):
            attach(cell, Attached.model_validate(values), {})
    compile_quietly(cell.mujoco, Path(mjcf or scene or robot), cell.spec.compile)
    return Cell(cell.spec, tuple(body.name for body in cell.links.values()), cell.speeds, positions)
