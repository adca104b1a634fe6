"""From a MuJoCo model of an arm in its cell to the arrays that the planner reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.common.errors import InputError
from raycmax.common.extras import import_mujoco
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.model.arm.clearance import WATCH, Solid, pair_gaps
from raycmax.worlds.arms.joints import chain_of, chosen_joints, drives_of, limits_of, tip_of
from raycmax.worlds.arms.solids import solid_of

_SAMPLES, _USUAL_GAP = 64, 0.04
"""States in which the links are compared. Two that are usually nearer than this get less of a margin."""


def build_arm(
    physics: Any, data: Any, robot: Sequence[str], joints: Sequence[str] | None, tip: str | None
) -> Arm:
    """`robot` names its bodies. The joints that are not chosen stay as they are in `data`."""
    drives = drives_of(physics)
    chosen = chosen_joints(physics, drives, joints)
    links, frames, link_of = chain_of(physics, data, drives, chosen)
    back = np.linalg.inv(frames).astype(float)
    moments = np.zeros((len(links), 4))
    centres = np.einsum("bij,bj->bi", back[link_of], np.column_stack([data.xipos, np.ones(physics.nbody)]))
    np.add.at(moments, link_of, centres * physics.body_mass[:, None])
    moments[:, :3] /= moments[:, 3:] + 1e-12
    body, pose = tip_of(physics, data, robot, tip, link_of)
    if not link_of[body]:
        raise InputError(f"none of the joints moves the tip {tip!r}; name a link at the end of the arm")
    solid, bodies = solid_of(physics, data, links, back, link_of)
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
