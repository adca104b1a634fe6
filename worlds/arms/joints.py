"""The joints of a MuJoCo model, and the chain of links that some of them move."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import InputError
from raycmax.common.extras import import_mujoco
from raycmax.common.settings import unknown_name
from raycmax.planner.model.arm.chain import LINK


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


def chosen_joints(physics: Any, drives: list[Drive], joints: Sequence[str] | None) -> list[int]:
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


def pose_of(rotation: Floats, place: Floats) -> Floats:
    return np.vstack([np.column_stack([rotation.reshape(3, 3), place]), [0, 0, 0, 1]])


def chain_of(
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
                    pose_of(np.column_stack([across, np.cross(axis, across), axis]), data.xanchor[joint])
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


def tip_of(
    physics: Any, data: Any, robot: Sequence[str], tip: str | None, link_of: list[int]
) -> tuple[int, Floats]:
    """Its body and its pose."""
    sites = {physics.site(site).name: site for site in range(physics.nsite)}
    if tip is None:
        body = last_body(
            physics, np.diff([link_of, np.take(link_of, physics.body_parentid)], axis=0)[0] != 0
        ).id
    elif tip and tip in robot:
        body = physics.body(tip).id
    elif tip and tip in sites:
        return physics.site_bodyid[sites[tip]], pose_of(
            data.site_xmat[sites[tip]], data.site_xpos[sites[tip]]
        )
    else:
        raise unknown_name("link", tip, [*robot, *filter(None, sites)])
    return body, pose_of(data.xmat[body], data.xpos[body])
