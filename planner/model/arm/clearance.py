"""How near an arm comes to the scene, to itself and to sensed points, in one state and along a move."""

import math
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, compiled, inlined, lean
from raycmax.planner.model.arm.balls import past
from raycmax.planner.model.arm.chain import move_links, place_links
from raycmax.planner.model.arm.convex import gap, is_ball, rough_gap
from raycmax.planner.model.arm.vectors import (
    column,
    compose,
    cross,
    minus,
    norm,
    placed,
    plus,
    set_column,
    vector,
)

PART = np.dtype([("outline", "i8"), ("first", "i8"), ("end", "i8")])
"""A range of shapes that move as one, and a shape that encloses them."""
WATCH = np.dtype([*((name, "i8") for name in ("part", "first", "end", "mover", "fork")), ("gain", "f8")])
"""A moving part, and a range of `others` that it must not touch: either all that stand still, with the sensed
points, or one `mover`. `fork` is the last link that carries both.
Beside a margin, the gap counts `gain` times."""
TOUCHING = 1e-4
"""In metres. A move that comes nearer is blocked, or it would take ever more checks."""
_FAR = 0.04
"""Gaps are exact only so far beyond the margin."""
_HASTE = 2.0
"""A watch is renewed after this part of the way to its margin, or it would hold the others back."""


class Solid(NamedTuple):
    """The arm and its scene. Shape 0 is a point, and the shapes and parts that move come first."""

    links: Array
    shapes: Array
    vertices: Floats
    parts: Array
    watches: Array
    others: Ints
    moving_shapes: int
    moving_parts: int
    reach: float
    """No point is further from a joint that moves it, nor faster by a slide."""


class Scratch(NamedTuple):
    frames: Floats
    twists: Floats
    poses: Floats
    state: Floats
    way: Floats
    done: Floats
    """(J,), (J,) and (1,): the state lies so far along a move in this direction."""
    bends: Floats
    """(L, 2) on that move, the most that each link spins, and that it adds to any point's acceleration."""
    times: Floats
    """(W, 3) how far each watch can wait, how far it is sure to stay free, and its speed."""


def scratch_for(solid: Solid, joints: int) -> Scratch:
    frames, twists = np.tile(np.eye(3, 4), (len(solid.links), 1, 1)), np.zeros((len(solid.links), 3, 2))
    notes = (
        *map(np.zeros, (joints, joints, 1)),
        np.zeros((len(solid.links), 2)),
        np.zeros((len(solid.watches), 3)),
    )
    return Scratch(frames, twists, solid.shapes["pose"].copy(), *notes)


@lean
def place_shapes(solid: Solid, scratch: Scratch, state: Floats) -> None:
    place_links(solid.links, state, scratch.frames)
    for index in range(1, solid.moving_shapes):
        shape = solid.shapes[index]
        if is_ball(shape):
            set_column(scratch.poses[index], 3, placed(scratch.frames[shape.link], column(shape.pose, 3)))
        else:
            compose(scratch.frames[shape.link], shape.pose, scratch.poses[index])


@inlined
def part_gap(solid: Solid, poses: Floats, first: int, second: int, enough: float) -> float:
    """The lesser of their gap and `enough`, or a lower bound above that."""
    shapes, one, other = solid.shapes, solid.parts[first], solid.parts[second]
    outline, its_pose = shapes[other.outline], poses[other.outline]
    least = rough_gap(outline, its_pose, column(poses[one.outline], 3)) - shapes[one.outline].bound
    if least > enough:
        return float(least)
    for mine in range(one.first, one.end):
        if (
            other.outline == other.first
            or rough_gap(outline, its_pose, column(poses[mine], 3)) < shapes[mine].bound + enough
        ):
            for its in range(other.first, other.end):
                enough = min(
                    enough, gap(shapes[mine], poses[mine], shapes[its], poses[its], solid.vertices, enough)
                )
    return enough


@lean
def point_gap(solid: Solid, poses: Floats, part: Any, centre: Floats, enough: float) -> float:
    """As `part_gap`."""
    shapes = solid.shapes
    least = rough_gap(shapes[part.outline], poses[part.outline], vector(centre))
    if least > enough:
        return least
    set_column(poses[0], 3, vector(centre))
    for mine in range(part.first, part.end):
        enough = min(enough, gap(shapes[0], poses[0], shapes[mine], poses[mine], solid.vertices, enough))
    return enough


@lean
def _cloud_gap(solid: Solid, poses: Floats, part: Any, cloud: Floats, enough: float) -> float:
    node = int(len(cloud) > 0)
    while node:
        radius = cloud[node, 3]
        found = point_gap(solid, poses, part, cloud[node], enough + radius)
        if found >= enough + radius:
            node = past(node)
        elif 2 * node < len(cloud) and radius > (found - radius) / 4:  # or the bound is good enough
            node *= 2
        else:
            enough, node = found - radius, past(node)
    return enough


@inlined
def _speed(solid: Solid, scratch: Scratch, part: int, link: int) -> float:
    """That of the part's fastest point at most, as seen from the link."""
    index = solid.parts[part].outline
    mine, its = scratch.twists[solid.shapes[index].link], scratch.twists[link]
    spin, drift = minus(column(mine, 0), column(its, 0)), minus(column(mine, 1), column(its, 1))
    centre = column(scratch.poses[index], 3)
    return float(norm(plus(drift, cross(spin, centre), 1.0)) + norm(spin) * solid.shapes[index].bound)


@inlined
def _time_to_cover(distance: float, speed: float, acceleration: float) -> float:
    return 2 * distance / (speed + math.sqrt(speed * speed + 2 * acceleration * distance) + 1e-300)


@lean
def survey(solid: Solid, cloud: Floats, scratch: Scratch, margin: float) -> tuple[float, float, float]:
    """At the scratch's state: the least gap times its gain, how far along its way the arm is sure to be free,
    and the speed of its fastest point. A gap of 0 or less ends it at once."""
    place_shapes(solid, scratch, scratch.state)
    move_links(solid.links, scratch.frames, scratch.way, scratch.twists)
    least, safe, fastest, done = np.inf, np.inf, 0.0, scratch.done[0]
    for index, watch in enumerate(solid.watches):
        times = scratch.times[index]
        if times[0] <= done:
            found, own_margin = solid.reach, margin / watch.gain
            for other in solid.others[watch.first : watch.end]:
                found = min(
                    found, part_gap(solid, scratch.poses, watch.part, other, min(found, own_margin + _FAR))
                )
            if watch.mover < 0 and len(cloud):
                found = min(
                    found, _cloud_gap(solid, scratch.poses, solid.parts[watch.part], cloud, own_margin + _FAR)
                )
            if found <= 0:
                return 0.0, 0.0, 0.0
            speed = acceleration = 0.0
            for part in (watch.part, watch.mover):
                if part >= 0:
                    speed += _speed(solid, scratch, part, watch.fork)
                    link = solid.shapes[solid.parts[part].first].link
                    acceleration += scratch.bends[link, 1] - scratch.bends[watch.fork, 1]
            times[0] = done + _time_to_cover(max(found - own_margin, 0.0), speed, acceleration) / _HASTE
            times[1], times[2] = done + _time_to_cover(found, speed, acceleration), speed
            least = min(least, found * watch.gain)
        safe, fastest = min(safe, times[1]), max(fastest, times[2])
    return least, safe - done, fastest


@lean
def aim(solid: Solid, scratch: Scratch, start: Floats, end: Floats) -> float:
    """Sets the scratch's way, and returns the move's length."""
    length = 0.0
    for joint in range(len(scratch.way)):
        length += (end[joint] - start[joint]) ** 2
    length = math.sqrt(length)
    for joint in range(len(scratch.way)):
        scratch.way[joint] = (end[joint] - start[joint]) / (length + 1e-300)
    for index in range(1, len(solid.links)):
        link = solid.links[index]
        speed, before = abs(link.gear * scratch.way[link.joint]), scratch.bends[link.parent]
        scratch.bends[index, 0] = before[0] + speed
        scratch.bends[index, 1] = before[1] + speed * (2 * before[0] + speed) * link.reach
    for index in range(len(scratch.times)):
        scratch.times[index, 0] = 0.0
    return length


@inlined
def go(scratch: Scratch, start: Floats, distance: float) -> None:
    scratch.done[0] = distance
    for joint in range(len(scratch.way)):
        scratch.state[joint] = start[joint] + distance * scratch.way[joint]


@compiled
def least_gaps(
    solid: Solid, cloud: Floats, scratch: Scratch, starts: Floats, ends: Floats, margin: float
) -> Floats:
    """(B, J) twice -> (B,) the least that `survey` finds on each move, or 0 if that is blocked anywhere."""
    found = np.full(len(starts), np.inf)
    for row in range(len(starts)):
        length, done = aim(solid, scratch, starts[row], ends[row]), 0.0
        while found[row] and done <= length:
            go(scratch, starts[row], done)
            least, free, _ = survey(solid, cloud, scratch, margin)
            found[row], done = min(found[row], least) * (least > TOUCHING), done + free
    return found


@compiled
def pair_gaps(solid: Solid, scratch: Scratch, states: Floats, pairs: Ints, enough: float) -> Floats:
    """(B, J) -> (B, P) for each pair of parts (P, 2), up to `enough`."""
    found = np.empty((len(states), len(pairs)))
    for row in range(len(states)):
        place_shapes(solid, scratch, states[row])
        for index in range(len(pairs)):
            found[row, index] = min(
                part_gap(solid, scratch.poses, pairs[index, 0], pairs[index, 1], enough), enough
            )
    return found


@compiled
def point_gaps(solid: Solid, scratch: Scratch, state: Floats, points: Floats, enough: float) -> Floats:
    """(N, 3) -> (N,) from the moving parts, up to `enough`."""
    found = np.full(len(points), enough)
    place_shapes(solid, scratch, state)
    for row in range(len(points)):
        for part in solid.parts[: solid.moving_parts]:
            found[row] = min(found[row], point_gap(solid, scratch.poses, part, points[row], enough))
    return found
