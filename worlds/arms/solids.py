"""The geoms of a MuJoCo model as convex shapes, grouped into the parts that move as one."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import InputError
from raycmax.common.extras import import_mujoco
from raycmax.planner.model.arm.clearance import PART, WATCH, Solid
from raycmax.planner.model.arm.convex import SHAPE
from raycmax.planner.model.arm.cover import spread_ways
from raycmax.worlds.arms.joints import pose_of

_PLANE = 50.0
"""Half the side of the box that stands for one."""
_FEW, _SKIN = 500, 0.0002
"""A hull of more vertices loses those that stand out by less than so many metres."""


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
    shape["link"], shape["pose"] = link, (pose @ pose_of(np.eye(3), centre))[:3]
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


def solid_of(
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
            pose = back[link] @ pose_of(data.geom_xmat[geom], data.geom_xpos[geom])
            shapes.append(_shape(physics, geom, pose, link, vertices))
        end = len(shapes)
        shapes += [_ball_round(np.concatenate(shapes[first:]))] * (end - first > 1)
        parts.append((len(shapes) - 1, first, end))
    every, moving = np.concatenate(shapes), sum(not key[0] for key in keys)
    bodies = [(key[1], groups[key][0]) for key in keys]
    arrays = every, np.concatenate(vertices), np.array(parts, PART), np.zeros(0, WATCH), np.zeros(0, np.int64)
    return Solid(links, *arrays, int(np.count_nonzero(every["link"])) + 1, moving, 0.0), bodies


def _ball_round(shapes: Array) -> Array:
    centres, bounds, ball = shapes["pose"][..., 3], shapes["bound"][:, None], np.zeros(1, SHAPE)
    centre = ((centres - bounds).min(axis=0) + (centres + bounds).max(axis=0)) / 2
    ball["link"], ball["pose"] = shapes["link"][0], pose_of(np.eye(3), centre)[:3]
    ball["bound"] = ball["radius"] = (np.linalg.norm(centres - centre, axis=1) + bounds[:, 0]).max()
    return ball
