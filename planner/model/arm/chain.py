"""An arm's kinematics. Each of its L links moves on one joint, about or along its own z axis. Link 0 is the
world."""

import math

import numpy as np

from raycmax.common.arrays import Array, Floats, compiled, lean
from raycmax.planner.model.arm.vectors import column, compose, cross, minus, plus, set_column, vector

LINK = np.dtype(
    [
        ("parent", "i8"),
        ("pose", "f8", (3, 4)),
        ("slides", "?"),
        ("joint", "i8"),
        ("gear", "f8"),
        ("zero", "f8"),
        ("reach", "f8"),
    ],
    align=True,
)
"""It has this pose in its parent where the state's `joint` is at `zero`, and moves `gear` times as far.
Nothing that it carries is further than `reach` from its origin."""


@lean
def place_links(links: Array, state: Floats, frames: Floats) -> None:
    """Writes their poses to `frames` (L, 3, 4), whose first is the identity."""
    for index in range(1, len(links)):
        link, frame = links[index], frames[index]
        compose(frames[link.parent], link.pose, frame)
        moved = link.gear * (state[link.joint] - link.zero)
        if link.slides:
            set_column(frame, 3, plus(column(frame, 3), column(frame, 2), moved))
        else:
            cosine, sine = math.cos(moved), math.sin(moved)
            for row in range(3):
                x, y = frame[row, 0], frame[row, 1]
                frame[row, 0], frame[row, 1] = cosine * x + sine * y, cosine * y - sine * x


@lean
def move_links(links: Array, frames: Floats, speeds: Floats, twists: Floats) -> None:
    """Writes to `twists` (L, 3, 2) each link's spin, and the velocity that it gives the world's origin."""
    for index in range(1, len(links)):
        link, frame = links[index], frames[index]
        axis, speed = column(frame, 2), link.gear * speeds[link.joint]
        spin, drift = column(twists[link.parent], 0), column(twists[link.parent], 1)
        set_column(twists[index], 0, spin if link.slides else plus(spin, axis, speed))
        set_column(
            twists[index], 1, plus(drift, axis if link.slides else cross(column(frame, 3), axis), speed)
        )


@compiled
def link_frames(links: Array, states: Floats) -> Floats:
    """(B, J) -> (B, L, 3, 4)"""
    frames = np.zeros((len(states), len(links), 3, 4))
    for row in range(len(states)):
        for axis in range(3):
            frames[row, 0, axis, axis] = 1
        place_links(links, states[row], frames[row])
    return frames


@compiled
def jacobians(links: Array, frames: Floats, last: int, points: Floats, joints: int) -> Floats:
    """(B, 6, J) the velocity of `points` (B, 3) on link `last`, and then its spin, by each joint's speed."""
    found = np.zeros((len(frames), 6, joints))
    for row in range(len(frames)):
        index = last
        while index:
            link, frame = links[index], frames[row, index]
            axis = column(frame, 2)
            way = axis if link.slides else cross(axis, minus(vector(points[row]), column(frame, 3)))
            for place in range(3):
                found[row, place, link.joint] += link.gear * way[place]
                found[row, 3 + place, link.joint] += link.gear * axis[place] * (not link.slides)
            index = link.parent
    return found
