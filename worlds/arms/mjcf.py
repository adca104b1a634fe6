"""Reads MJCF. MuJoCo compiles the file, and what a planner needs is copied from the result."""

import logging
import os
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from raycmax.common.errors import InputError
from raycmax.common.text import file_error
from raycmax.worlds.arms.assembly import LARGEST, Assembly, from_mujoco, pose_of
from raycmax.worlds.arms.reading import blame, read_xml

logger = logging.getLogger(__name__)

_MAX_FILES = 100
_MAX_ELEMENTS = 50_000
_SHAPES = ("plane", "sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
_SPECK = 1e-3 * np.eye(4, 3).ravel()


def files_of(path: Path) -> list[Path]:
    """This file and all that it includes, checked for what would hang MuJoCo or be lost."""
    files = [path.resolve()]

    def count(element: Element, file: Path) -> float:
        if element.tag in ("flex", "flexcomp", "composite"):
            with blame(file, element):
                raise InputError(f"a <{element.tag}> is not rigid; replace it with geoms")
        if element.tag in ("include", "model") and (name := element.get("file")):
            found = next(filter(os.path.isfile, (path.parent / name, file.parent / name)), None)
            with blame(file, element):
                if found is None:
                    raise InputError(f"the file {name!r} is missing; its path starts at {path.name}'s folder")
                if len(files) >= _MAX_FILES:
                    raise InputError(f"it includes itself, or more files than the limit of {_MAX_FILES}")
            files.append(found.resolve())
            return count(read_xml(found), found)
        try:
            copies = abs(float(element.get("count", 1))) if element.tag == "replicate" else 1
        except ValueError:
            copies = 1  # MuJoCo names the fault
        return copies * (1 + sum(count(child, file) for child in element))

    try:
        if count(read_xml(path, "mujoco"), path) <= _MAX_ELEMENTS:
            return files
    except RecursionError:
        raise file_error(path, None, "its elements are nested too deeply") from None
    raise file_error(path, None, f"it has more elements than the limit of {_MAX_ELEMENTS}")


def written_joints(path: Path) -> set[str]:
    """Read as text, since a file that is meant to be included may not compile alone."""
    joints = (joint for file in files_of(path) for joint in read_xml(file).iterfind(".//body/joint"))
    return {joint.get("name", "") for joint in joints} - {""}


def compile_quietly(mujoco: Any, path: Path, make: Callable[[], Any]) -> Any:
    """Without a handler, MuJoCo prints its warnings and writes a log into the working folder."""
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        with warnings.catch_warnings(action="ignore"):
            return make()
    except (ValueError, RuntimeError, MemoryError, mujoco.FatalError, mujoco.UnexpectedError) as error:
        cause = " ".join(str(error).split())
        cure = "; a mesh's path starts at the compiler's meshdir" if "opening file" in cause else ""
        raise file_error(path, None, f"MuJoCo refuses it: {cause}{cure}") from None
    finally:
        mujoco.set_mju_user_warning(handler)


def _compiled(mujoco: Any, path: Path) -> Any:
    """The compiled model, for which no texture or visual mesh has to exist."""

    def make() -> Any:
        spec = mujoco.MjSpec.from_file(str(path))
        paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
        solid = {g.meshname for g in spec.geoms if g.contype or g.conaffinity or g.name in paired}
        for mesh in (mesh for mesh in spec.meshes if mesh.file):
            name = mesh.name or Path(mesh.file).stem
            if name not in solid and not os.path.isfile(path.parent / spec.meshdir / mesh.file):
                mesh.name, mesh.file, mesh.content_type, mesh.uservert = name, "", "", _SPECK
                mesh.scale = 1, 1, 1
        for texture in spec.textures:
            texture.name = texture.name or Path(texture.file).stem
            texture.file, texture.cubefiles, texture.width, texture.height = "", [""] * 6, 1, 1
            texture.builtin, texture.nchannel = mujoco.mjtBuiltin.mjBUILTIN_FLAT, 3
        compiler = spec.compiler
        compiler.fusestatic, compiler.balanceinertia, compiler.usethread = False, True, False
        compiler.boundmass, compiler.boundinertia = max(compiler.boundmass, 1e-10), 1e-14
        spec.nkey = 0
        compiler.LRopt.mode = 0  # it would simulate the muscles
        compiler.discardvisual = False
        # MuJoCo then builds no hulls, which for a flat mesh would fail and print pages.
        masks = {}
        for index, geom in enumerate(spec.geoms):
            geom.name = geom.name or f"geom {index}"
            masks[geom.name], geom.contype, geom.conaffinity = (geom.contype, geom.conaffinity), 0, 0
        model = spec.compile()
        for name, mask in masks.items():
            model.geom(name).contype, model.geom(name).conaffinity = mask
        return model

    files_of(path)
    if path.suffix != ".xml":
        raise file_error(path, None, "MuJoCo needs an MJCF file's name to end in .xml; rename it")
    return compile_quietly(mujoco, path, make)


def add_mjcf(cell: Assembly, path: Path, robot: set[str] | None) -> None:
    """The robot is the trees with the joints named in `robot`, or if there are none, all that have joints.

    With None there is no robot. The rest is fixed where it stands.
    """
    mujoco, model = cell.mujoco, _compiled(cell.mujoco, path)
    trees, chosen = model.body_rootid[model.jnt_bodyid], []
    if robot is not None:
        moving = {
            j: model.joint(j).name for j in np.flatnonzero(model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE))
        }
        prefixed = [j for j in moving if moving[j].endswith(tuple(robot))]  # by <attach>
        chosen = [j for j in prefixed if moving[j] in robot] or prefixed or list(moving)
    is_link = np.isin(model.body_rootid, trees[chosen])
    numbers = (
        "body_pos",
        "body_quat",
        "body_ipos",
        "body_iquat",
        "geom_pos",
        "geom_quat",
        "jnt_pos",
        "jnt_axis",
    )
    with blame(path):
        if not all((abs(getattr(model, name)) <= LARGEST).all() for name in (*numbers, "qpos0", "eq_data")):
            raise InputError(f"a position, direction or coefficient is not a number within ±{LARGEST:g}")
        bodies, names = [cell.world], {-1: ""}
        for index in range(1, model.nbody):
            old = model.body(index)
            parent, pose = bodies[old.parentid[0]], from_mujoco(old.pos, old.quat)
            bodies.append(body := cell.add_body(old.name or f"body {index}", parent, pose, is_link[index]))
            if is_link[index]:
                cell.bases += [body] if parent is cell.world else []
                for joint in np.flatnonzero(model.jnt_bodyid == index).tolist():
                    names[joint] = _add_joint(cell, body, model, joint)
                cell.set_inertia(body, old.mass[0], from_mujoco(old.ipos, old.iquat), np.diag(old.inertia))
                for site in map(model.site, np.flatnonzero(model.site_bodyid == index)):
                    body.add_site(name=site.name, pos=site.pos, quat=site.quat)
        _add_geoms(cell, model, bodies, is_link)
        for index in np.flatnonzero(model.eq_active0).tolist() if chosen else ():
            first, second = model.eq_obj1id[index], model.eq_obj2id[index]
            if model.eq_type[index] != int(mujoco.mjtEq.mjEQ_JOINT):
                logger.warning("%s: equality %d is ignored, as it is not between joints", path, index)
            elif first in names and second in names:
                if model.eq_data[index, 2:5].any():
                    raise InputError(f"{names[first]!r} follows a curve; keep two numbers of its polycoef")
                cell.add_mimic(names[first], names[second], model.eq_data[index])


def _add_joint(cell: Assembly, body: Any, model: Any, index: int) -> str:
    old, kinds = model.joint(index), cell.mujoco.mjtJoint
    name, kind = old.name or f"joint {index}", kinds(old.type[0])
    if kind == kinds.mjJNT_BALL:
        raise InputError(f"the joint {name!r} is a ball; replace it with three hinges")
    if kind != kinds.mjJNT_FREE:
        drives = (model.actuator_trntype == 0) & (model.actuator_trnid[:, 0] == index)
        effort = abs(model.jnt_actfrcrange[index]).max() * model.jnt_actfrclimited[index]
        if not effort and model.actuator_forcelimited[drives].all():
            effort = abs(model.actuator_forcerange[drives]).max(axis=1) @ abs(model.actuator_gear[drives, 0])
        limits = old.range.clip(-LARGEST, LARGEST) if old.limited[0] else None
        same = {"pos": old.pos, "axis": old.axis, "ref": old.qpos0[0], "armature": old.armature[0]}
        cell.add_joint(body, name, kind == kinds.mjJNT_SLIDE, limits, effort, **same)
    return str(name)


def _add_geoms(cell: Assembly, model: Any, bodies: list[Any], is_link: Any) -> None:
    """Every geom gets the default contact masks, and what the file's masks kept apart is excluded."""
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    solid[model.pair_geom1] = solid[model.pair_geom2] = True
    owners: dict[str, tuple[int, Any]] = {}
    masks: dict[str, Any] = {}
    for index in np.flatnonzero(solid):
        old = model.geom(index)
        name, owner = old.name, old.bodyid[0]
        kind = cell.mujoco.mjtGeom(old.type[0]).name.removeprefix("mjGEOM_").lower()
        if kind not in _SHAPES:
            raise InputError(f"the geom {name!r} is of type {kind}; replace it with boxes or meshes")
        size = old.size
        if kind == "mesh":
            size = model.mesh_vert[model.mesh_vertadr[old.dataid[0]] :][: model.mesh_vertnum[old.dataid[0]]]
        body = bodies[owner] if owner else cell.add_body(name, cell.world, pose_of())
        cell.add_shape(body, kind, size, from_mujoco(old.pos, old.quat))
        owners[body.name] = int(owner), body
        masks[body.name] = masks.get(body.name, 0) | np.concatenate([old.contype, old.conaffinity])
    paired = set(map(frozenset, model.geom_bodyid[np.c_[model.pair_geom1, model.pair_geom2]]))
    excluded = {frozenset(divmod(both, 1 << 16)) for both in model.exclude_signature}
    for one, other in product([name for name in owners if is_link[owners[name][0]]], owners):
        pair = frozenset((owners[one][0], owners[other][0]))
        if pair not in paired and (pair in excluded or not (masks[one] & masks[other][::-1]).any()):
            cell.exclude(owners[one][1], owners[other][1])
