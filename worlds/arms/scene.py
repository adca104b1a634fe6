"""Adds a MoveIt planning scene to a robot."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from raycmax.common.errors import InputError
from raycmax.common.settings import unknown_name
from raycmax.common.text import StrPath
from raycmax.worlds.arms.assembly import Assembly, Pose, from_mujoco, pose_of, to_mujoco
from raycmax.worlds.arms.messages import Allowed, Attached, CollisionObject, Primitive, Scene, read_message
from raycmax.worlds.arms.reading import blame

Frames = dict[str, tuple[str, Pose]]  # as Assembly.anchor gives them

_DIMENSIONS = {"box": 3, "sphere": 1, "cylinder": 2, "cone": 2}  # numbered from 1 in this order
_ADDS = ("0", "\0", "AA==", "add", "2", "\2", "Ag==", "append")  # a byte has many spellings
_CONE_SIDES = 32
_SUNK = 0.05  # metres that a base may stand behind a plane, as in a floor


def add_scene(cell: Assembly, path: StrPath) -> dict[str, float]:
    """Returns the joints' positions."""
    scene = read_message(path, Scene)
    state = scene.robot_state
    with blame(path):
        if scene.world.octomap.get("data"):
            raise InputError("its octomap is not read; clear it, and give those obstacles as boxes or meshes")
        for transform, base in product(state.multi_dof_joint_state.transforms, cell.bases):
            old, new = from_mujoco(base.pos, base.quat), transform.matrix()
            base.pos, base.quat = to_mujoco(
                new @ old if cell.parents[base.name] is cell.world else old @ new
            ).values()
        frames = _frames(cell, scene)
        for item in scene.world.collision_objects:
            _add_object(cell, item, cell.world, frames)
        for attached in state.attached_collision_objects:
            attach(cell, attached, frames)
        _allow(cell, scene.allowed_collision_matrix)
    return {name: position for name, position in state.positions().items() if name in cell.joints}


def attach(cell: Assembly, attached: Attached, frames: Frames) -> None:
    link = cell.link(attached.link_name)
    body = _add_object(cell, attached.object, link, frames)
    cell.set_inertia(body, attached.weight, pose_of(np.mean([geom.pos for geom in body.geoms], axis=0)))
    for name in (attached.link_name, *attached.touch_links):
        cell.exclude(body, cell.link(name))


def _frames(cell: Assembly, scene: Scene) -> Frames:
    origin = "world", pose_of()
    frames = dict.fromkeys(("", "world", scene.robot_state.multi_dof_joint_state.header.lstrip("/")), origin)
    frames |= {name: cell.anchor(body) for name, body in cell.links.items()}
    steps = [
        (f.header.lstrip("/"), f.child_frame_id.lstrip("/"), f.transform)
        for f in scene.fixed_frame_transforms
    ]
    frames = {header: origin for header, child, _ in steps if header == child} | frames  # the planning frame
    # MoveIt, unlike tf, names the known frame as the child. Either way the pose is the other frame's.
    while step := next((step for step in steps if (step[0] in frames) != (step[1] in frames)), None):
        known, new = step[:2] if step[0] in frames else step[1::-1]
        frames[new] = frames[known][0], frames[known][1] @ step[2].matrix()
    return frames


def _add_object(cell: Assembly, item: CollisionObject, parent: Any, frames: Frames) -> Any:
    try:
        if item.operation.strip() not in _ADDS and item.operation.lower() not in _ADDS:
            raise InputError("it is removed or moved, not added; save the whole scene, not a change to it")
        pose = item.pose.matrix()
        if item.header:
            anchor, own = cell.anchor(parent)
            usable = {name: there for name, (to, there) in frames.items() if to == anchor and name}
            if (frame := item.header.lstrip("/")) not in usable:
                cause = unknown_name("frame", frame, usable)
                raise InputError(f"its frame_id must name a frame that is fixed to {parent.name!r}: {cause}")
            pose = np.linalg.inv(own) @ usable[frame] @ pose
        body = cell.add_body(item.id, parent, pose)
        for kind, size, place in _shapes(item):
            # In MuJoCo all behind a plane is solid, so it has to face the robot.
            if (
                kind == "plane"
                and np.linalg.solve(pose @ place, cell.anchor(cell.bases[0])[1])[2, 3] < -_SUNK
            ):
                place = place @ np.diag([1, -1, -1, 1])
            cell.add_shape(body, kind, size, place)
        if not body.geoms:
            raise InputError("it has no primitives, meshes or planes; add one")
    except InputError as error:
        raise InputError(f"the object {item.id!r}: {error}") from None
    return body


def _shapes(item: CollisionObject) -> Iterator[tuple[str, Any, Pose]]:
    shapes: list[tuple[str, Any, Pose]]
    for shapes, poses in (
        ([_primitive(primitive) for primitive in item.primitives], item.primitive_poses),
        ([("mesh", mesh.vertices, pose_of()) for mesh in item.meshes], item.mesh_poses),
        ([_plane(*plane) for plane in item.planes], item.plane_poses),
    ):
        if poses and len(poses) != len(shapes):
            raise InputError(f"it has {len(poses)} poses for {len(shapes)} shapes; give one for each")
        for index, (kind, size, pose) in enumerate(shapes):
            yield kind, size, poses[index].matrix() @ pose if poses else pose


def _primitive(primitive: Primitive) -> tuple[str, Any, Pose]:
    kind, size = primitive.type.lower(), np.array(primitive.dimensions)
    kind = dict(zip("1234", _DIMENSIONS, strict=True)).get(kind, kind)
    if kind not in _DIMENSIONS:
        raise unknown_name("shape", kind, _DIMENSIONS)
    if len(size) != _DIMENSIONS[kind] or size.min() < 0:
        raise InputError(f"a {kind} needs {_DIMENSIONS[kind]} dimensions, none negative, not {size.tolist()}")
    if kind == "cone":
        # The polygon lies around the circle, so that the hull holds all of the cone.
        radius, angles = size[1] / np.cos(np.pi / _CONE_SIDES), np.linspace(0, 2 * np.pi, _CONE_SIDES, False)
        rim = [(radius * np.cos(angle), radius * np.sin(angle), -size[0] / 2) for angle in angles]
        return "mesh", [*rim, (0, 0, size[0] / 2)], pose_of()
    return (
        kind,
        size[::-1] * (1, 0.5) if kind == "cylinder" else size / 2 if kind == "box" else size,
        pose_of(),
    )


def _plane(a: float, b: float, c: float, d: float) -> tuple[str, Any, Pose]:
    if (length := np.linalg.norm([a, b, c])) < 1e-6:
        raise InputError("a plane's first three coefficients are zero; give its normal")
    normal = np.array([a, b, c]) / length
    return "plane", (1, 1, 1), pose_of(-d / length * normal, Rotation.align_vectors(normal, [0, 0, 1])[0])


def _allow(cell: Assembly, matrix: Allowed) -> None:
    names, rows, bodies = matrix.entry_names, matrix.entry_values, cell.objects | cell.links
    square = {len(rows), *map(len, rows)} == {len(names)}
    if not square or len(matrix.default_entry_names) != len(matrix.default_entry_values):
        raise InputError("allowed_collision_matrix needs a row, a column or a default value for each name")
    defaults = dict(zip(matrix.default_entry_names, matrix.default_entry_values, strict=True))
    allowed = {(a, b): defaults.get(b, True) for a in defaults if defaults[a] and a in bodies for b in bodies}
    allowed |= {(a, b): rows[i][j] and rows[j][i] for (i, a), (j, b) in product(enumerate(names), repeat=2)}
    for (first, second), value in allowed.items():
        if value and first in bodies and second in bodies:
            cell.exclude(bodies[first], bodies[second])
