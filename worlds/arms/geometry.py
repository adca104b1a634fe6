"""From a MuJoCo model of an arm in its cell to the arrays that the planner reads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.errors import InputError
from raycmax.common.extras import import_mujoco
from raycmax.common.settings import unknown_name
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.model.arm.chain import LINK
from raycmax.planner.model.arm.clearance import PART, WATCH, Solid, pair_gaps
from raycmax.planner.model.arm.convex import SHAPE
from raycmax.planner.model.arm.cover import spread_ways

_PLANE = 50.0
"""Half the side of the box that stands for one."""
_FEW, _SKIN = 500, 0.0002
"""A hull of more vertices loses those that stand out by less than so many metres."""
_SAMPLES, _USUAL_GAP = 64, 0.04
"""States in which the links are compared. Two that are usually nearer than this get less of a margin."""


class Drive(NamedTuple):
    """A joint stands at `offset` plus `gear` times its leader's position."""

    leader: int
    gear: float = 1.0
    offset: float = 0.0


def drives_of(physics: Any) -> list[Drive]:
    """For each joint. One that mimics no other leads itself."""
    mujoco, follows = import_mujoco("arm"), {}
    zeros = physics.qpos0[physics.jnt_qposadr]
    for index in np.flatnonzero((physics.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & (physics.eq_obj2id >= 0)):
        (joint, leader), (offset, gear) = (
            (physics.eq_obj1id[index], physics.eq_obj2id[index]),
            physics.eq_data[index, :2],
        )
        follows[int(joint)] = Drive(int(leader), gear, zeros[joint] + offset - gear * zeros[leader])
    drives = [Drive(joint) for joint in range(physics.njnt)]
    for _ in follows:
        steps = [follows.get(drive.leader, Drive(drive.leader)) for drive in drives]
        drives = [
            Drive(step.leader, drive.gear * step.gear, drive.offset + drive.gear * step.offset)
            for drive, step in zip(drives, steps, strict=True)
        ]
    return drives


def limits_of(physics: Any) -> Floats:
    """(2, N) of all joints."""
    return np.where(physics.jnt_limited, physics.jnt_range.T, [[-np.inf], [np.inf]])


def resting(physics: Any, positions: Mapping[str, float]) -> Any:
    """MuJoCo's data, with each joint at the given position or else its zero, within its limits."""
    mujoco = import_mujoco("arm")
    data = mujoco.MjData(physics)
    own = [positions.get(physics.joint(joint).name, zero) for joint, zero in enumerate(physics.qpos0)]
    own = np.clip(own, *limits_of(physics)).tolist()
    data.qpos[:] = [drive.offset + drive.gear * own[drive.leader] for drive in drives_of(physics)]
    mujoco.mj_kinematics(physics, data)
    return data


def build_arm(
    physics: Any, data: Any, robot: Sequence[str], joints: Sequence[str] | None, tip: str | None
) -> Arm:
    """`robot` names its bodies. The joints that are not chosen stay as they are in `data`."""
    drives = drives_of(physics)
    chosen = _chosen(physics, drives, joints)
    links, frames, link_of = _chain(physics, data, drives, chosen)
    back = np.linalg.inv(frames).astype(float)
    moments = np.zeros((len(links), 4))
    centres = np.einsum("bij,bj->bi", back[link_of], np.column_stack([data.xipos, np.ones(physics.nbody)]))
    np.add.at(moments, link_of, centres * physics.body_mass[:, None])
    moments[:, :3] /= moments[:, 3:] + 1e-12
    body, pose = _tip(physics, data, robot, tip, link_of)
    if not link_of[body]:
        raise InputError(f"none of the joints moves the tip {tip!r}; name a link at the end of the arm")
    solid, bodies = _solid(physics, data, links, back, link_of)
    limits = limits_of(physics)[:, chosen]
    slides = physics.jnt_type[chosen] == int(import_mujoco("arm").mjtJoint.mjJNT_SLIDE)
    names = tuple(physics.joint(joint).name or f"joint {joint}" for joint in chosen)
    for joint in np.flatnonzero(slides & np.isinf(limits[0])):
        raise InputError(
            f"the sliding joint {names[joint]!r} has no limits; give it some, or leave it out of joints"
        )
    solid = _with_reaches(solid, limits)
    parts = [
        physics.body(body).name if body else physics.geom(geom).name or "the world" for body, geom in bodies
    ]
    arm = Arm(
        names,
        limits,
        solid,
        tuple(parts),
        moments,
        link_of[body],
        (back[link_of[body]] @ pose)[:3],
        bool(tip),
    )
    own = np.array([body > 0 and physics.body(body).name in robot for body, _ in bodies], bool)
    carriers = solid.shapes["link"][solid.parts["first"]]
    pairs = [
        (one, other)
        for one in range(solid.moving_parts)
        for other in range(one + 1, len(bodies))
        if carriers[one] != carriers[other] and _may_collide(physics, bodies[one][1], bodies[other][1])
    ]
    return _watching(arm, np.array(pairs, np.int64).reshape(-1, 2), own)


def _chosen(physics: Any, drives: list[Drive], joints: Sequence[str] | None) -> list[int]:
    free = [joint for joint, drive in enumerate(drives) if drive.leader == joint]
    if joints is None and free:
        return free
    numbers = {physics.joint(joint).name: joint for joint in range(physics.njnt)}
    if not free:
        raise InputError("the robot has no movable joint")
    if not joints or isinstance(joints, str) or len(set(joints)) < len(joints):
        raise InputError(f"joints must be a list of different names, not {joints!r:.200}")
    for name in joints:
        if name not in numbers:
            raise unknown_name("movable joint", name, numbers)
        if numbers[name] not in free:
            leader = physics.joint(drives[numbers[name]].leader).name
            raise InputError(f"the joint {name!r} mimics {leader!r}; name that one in its place")
    return [numbers[name] for name in joints]


def _pose(rotation: Floats, place: Floats) -> Floats:
    return np.vstack([np.column_stack([rotation.reshape(3, 3), place]), [0, 0, 0, 1]])


def _chain(
    physics: Any, data: Any, drives: list[Drive], chosen: list[int]
) -> tuple[Array, Floats, list[int]]:
    """The links, (L, 4, 4) their poses in `data`, and the link of each body."""
    slide = int(import_mujoco("arm").mjtJoint.mjJNT_SLIDE)
    links, frames, link_of = [(0, np.eye(3, 4), False, 0, 0.0, 0.0, 0.0)], [np.eye(4)], [0]
    for body in range(1, physics.nbody):
        link = link_of[physics.body_parentid[body]]
        for joint in np.flatnonzero(physics.jnt_bodyid == body):
            if (drive := drives[joint]).leader in chosen:
                axis = data.xaxis[joint]
                across = np.linalg.svd(axis[None])[2][1]
                frames.append(
                    _pose(np.column_stack([across, np.cross(axis, across), axis]), data.xanchor[joint])
                )
                pose, slides = np.linalg.solve(frames[link], frames[-1])[:3], physics.jnt_type[joint] == slide
                links.append(
                    (link, pose, slides, chosen.index(drive.leader), drive.gear, data.qpos[drive.leader], 0.0)
                )
                link = len(links) - 1
        link_of.append(link)
    return np.array(links, LINK), np.array(frames), link_of


def last_body(physics: Any, moves: Bools | None = None) -> Any:
    """That at the end of the longest chain, counting the bodies that have joints, or else those that
    `moves`."""
    depths = [0]
    for parent, counts in zip(
        physics.body_parentid[1:], (physics.body_jntnum > 0 if moves is None else moves)[1:], strict=True
    ):
        depths.append(depths[parent] + counts)
    return physics.body(max(range(physics.nbody), key=lambda body: (depths[body], body)))


def _tip(
    physics: Any, data: Any, robot: Sequence[str], tip: str | None, link_of: list[int]
) -> tuple[int, Floats]:
    """Its body and its pose. By default it is the last body of the longest chain."""
    sites = {physics.site(site).name: site for site in range(physics.nsite)}
    if tip is None:
        body = last_body(
            physics, np.diff([link_of, np.take(link_of, physics.body_parentid)], axis=0)[0] != 0
        ).id
    elif tip and tip in robot:
        body = physics.body(tip).id
    elif tip and tip in sites:
        return physics.site_bodyid[sites[tip]], _pose(data.site_xmat[sites[tip]], data.site_xpos[sites[tip]])
    else:
        raise unknown_name("link", tip, [*robot, *filter(None, sites)])
    return body, _pose(data.xmat[body], data.xpos[body])


def _shape(physics: Any, geom: int, pose: Floats, link: int, vertices: list[Floats]) -> Array:
    """(1,) with any vertices added to the others."""
    kind = import_mujoco("arm").mjtGeom(physics.geom_type[geom]).name.removeprefix("mjGEOM_").lower()
    (x, y, z), shape = physics.geom_size[geom], np.zeros(1, SHAPE)
    sizes = {
        "sphere": (0, 0, 0, 0, x),
        "capsule": (0, 0, y, 0, x),
        "cylinder": (0, 0, y, x, 0),
        "box": (x, y, z, 0, 0),
        "plane": (_PLANE, _PLANE, _PLANE, 0, 0),
    }
    centre = np.array([0, 0, -_PLANE * (kind == "plane")])
    if kind in sizes:
        *shape["half"][0], shape["disc"], shape["radius"] = sizes[kind]
        shape["bound"] = np.linalg.norm(shape["half"]) + shape["disc"] + shape["radius"]
    elif kind in ("mesh", "ellipsoid"):
        if kind == "mesh":
            first, count = (
                physics.mesh_vertadr[physics.geom_dataid[geom]],
                physics.mesh_vertnum[physics.geom_dataid[geom]],
            )
            points, shape["radius"] = _hull(physics.mesh_vert[first : first + count].astype(float))
        else:  # the factor takes the flat faces between the points outside it
            points = 1.01 * spread_ways(500) * (x, y, z)
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        shape["first"], shape["count"] = sum(map(len, vertices)), len(points)
        shape["half"], shape["bound"] = (
            np.ptp(points, axis=0) / 2,
            np.linalg.norm(points - centre, axis=1).max(),
        )
        shape["bound"] += shape["radius"]
        vertices.append(points - centre)
    else:
        raise InputError(f"an arm cannot be checked against a geom of type {kind}; use boxes or meshes")
    shape["link"], shape["pose"] = link, (pose @ _pose(np.eye(3), centre))[:3]
    return shape


def _hull(points: Floats) -> tuple[Floats, float]:
    """Few of them, and the radius by which their hull must grow to hold the others."""
    from scipy.spatial import ConvexHull

    points = points[ConvexHull(points, qhull_options="QJ").vertices]
    if len(points) <= _FEW:
        return points, 0.0
    kept = np.unique((points @ spread_ways(64).T).argmax(axis=0))
    while True:
        planes = ConvexHull(points[kept] if len(kept) > 3 else points, qhull_options="QJ").equations
        beyond = points @ planes[:, :3].T + planes[:, 3]
        if beyond.max() <= _SKIN:
            return points[kept] if len(kept) > 3 else points, 2 * max(float(beyond.max()), 0.0)
        kept = np.union1d(kept, beyond.argmax(axis=0)[beyond.max(axis=0) > max(_SKIN, beyond.max() / 2)])


def _solid(
    physics: Any, data: Any, links: Array, back: Floats, link_of: list[int]
) -> tuple[Solid, list[tuple[int, int]]]:
    """Also a body and a geom for each part: the geoms of a moving body that collide alike, or a fixed one."""
    groups: dict[tuple[int, ...], list[int]] = {}
    paired = {*physics.pair_geom1, *physics.pair_geom2}
    for geom, body in enumerate(physics.geom_bodyid):
        if any(masks := (physics.geom_contype[geom], physics.geom_conaffinity[geom])) or geom in paired:
            alone = not link_of[body] or geom in paired
            groups.setdefault((not link_of[body], body, *masks, geom if alone else -1), []).append(geom)
    shapes, vertices, parts = [np.zeros(1, SHAPE)], [np.zeros((0, 3))], []
    keys = sorted(groups)
    for key in keys:
        first, link = len(shapes), link_of[key[1]]
        for geom in groups[key]:
            pose = back[link] @ _pose(data.geom_xmat[geom], data.geom_xpos[geom])
            shapes.append(_shape(physics, geom, pose, link, vertices))
        end = len(shapes)
        shapes += [_ball_round(np.concatenate(shapes[first:]))] * (end - first > 1)
        parts.append((len(shapes) - 1, first, end))
    every, moving = np.concatenate(shapes), sum(not key[0] for key in keys)
    bodies = [(key[1], groups[key][0]) for key in keys]
    arrays = every, np.concatenate(vertices), np.array(parts, PART), np.zeros(0, WATCH), np.zeros(0, np.int64)
    return Solid(links, *arrays, int(np.count_nonzero(every["link"])) + 1, moving, 0.0), bodies


def _with_reaches(solid: Solid, limits: Floats) -> Solid:
    links, shapes = solid.links.copy(), solid.shapes[: solid.moving_shapes]
    reaches = links["reach"]
    np.maximum.at(reaches, shapes["link"], np.linalg.norm(shapes["pose"][..., 3], axis=1) + shapes["bound"])
    for link in links[:0:-1]:
        travel = abs(link["gear"]) * np.ptp(limits[:, link["joint"]]) if link["slides"] else 0
        reaches[link["parent"]] = max(
            reaches[link["parent"]], link["reach"] + travel + np.linalg.norm(link["pose"][:, 3])
        )
    reaches[links["slides"]] = 1  # what a turn adds to the acceleration of a slide
    return solid._replace(links=links, reach=max(1.0, float(reaches[1:].max())))


def _ball_round(shapes: Array) -> Array:
    centres, bounds, ball = shapes["pose"][..., 3], shapes["bound"][:, None], np.zeros(1, SHAPE)
    centre = ((centres - bounds).min(axis=0) + (centres + bounds).max(axis=0)) / 2
    ball["link"], ball["pose"] = shapes["link"][0], _pose(np.eye(3), centre)[:3]
    ball["bound"] = ball["radius"] = (np.linalg.norm(centres - centre, axis=1) + bounds[:, 0]).max()
    return ball


def _may_collide(physics: Any, one: int, other: int) -> bool:
    """As MuJoCo filters geoms."""
    if {one, other} in map(set, zip(physics.pair_geom1, physics.pair_geom2, strict=True)):
        return True
    kinds, affinities = physics.geom_contype, physics.geom_conaffinity
    low, high = sorted(int(physics.geom_bodyid[geom]) for geom in (one, other))
    welds = physics.body_weldid[low], physics.body_weldid[high]
    adjacent = all(welds) and any(
        physics.body_weldid[physics.body_parentid[a]] == b for a, b in (welds, welds[::-1])
    )
    suited = kinds[one] & affinities[other] or kinds[other] & affinities[one]
    return bool(suited and not adjacent and (low << 16) + high not in physics.exclude_signature)


def _watching(arm: Arm, pairs: Ints, own: Bools) -> Arm:
    """Of the robot's `own` parts, two that overlap in nearly every state are left out, as in MoveIt's
    setup."""
    solid, (low, high) = arm.solid, np.where(arm.continuous, [[-np.pi], [np.pi]], arm.limits)
    inner, outer = pairs[own[pairs[:, 1]]], pairs[~own[pairs[:, 1]]]
    states = np.random.default_rng(0).uniform(low, high, (_SAMPLES, len(arm)))
    gaps, watches, others = pair_gaps(solid, arm.scratch(), states, inner, _USUAL_GAP), [], list[int]()
    for part in range(solid.moving_parts - 1, -1, -1):  # the hand is the likeliest to be blocked
        first, others = len(others), [*others, *outer[outer[:, 0] == part, 1]]
        watches.append((part, first, len(others), -1, 0, 1.0))
    for (part, other), each in zip(inner, gaps.T, strict=True):
        if (each <= 0).mean() < 0.95:
            forks = sorted(solid.shapes["link"][solid.parts["first"][[part, other]]])
            while forks[0] != forks[1]:
                forks = sorted([forks[0], solid.links["parent"][forks[1]]])
            gain = 2 * _USUAL_GAP / max(float(np.median(each)), 1e-4)
            watches.append((part, len(others), len(others) + 1, other, forks[0], gain))
            others.append(other)
    return replace(
        arm, solid=solid._replace(watches=np.array(watches, WATCH), others=np.array(others, np.int64))
    )
