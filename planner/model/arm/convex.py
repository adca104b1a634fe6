"""Distances between convex shapes. MuJoCo can tell them too, but not from within a compiled search."""

import math
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats, inlined, lean
from raycmax.planner.model.arm.vectors import (
    Vector,
    column,
    cross,
    dot,
    minus,
    norm,
    placed,
    plus,
    turned_back,
    vector,
)

SHAPE = np.dtype(
    [
        ("link", "i8"),
        ("pose", "f8", (3, 4)),
        ("half", "f8", (3,)),
        ("disc", "f8"),
        ("radius", "f8"),
        ("first", "i8"),
        ("count", "i8"),
        ("bound", "f8"),
    ]
)
"""A box of these half sides, swept by a disc about its z axis and then by a ball: any primitive. With a
`count`, it is the hull of so many vertices, within that box. `bound` is the radius of a ball round it all."""
_PRECISION = 1e-5
_MOST_ROUNDS = 32


@inlined
def is_ball(shape: Any) -> bool:
    return bool(shape.bound == shape.radius)


@inlined
def box_gap(half: Vector, disc: float, pose: Floats, point: Vector) -> float:
    """0 inside."""
    x, y, z = turned_back(pose, minus(point, column(pose, 3)))
    x, y, z = max(abs(x) - half[0], 0.0), max(abs(y) - half[1], 0.0), max(abs(z) - half[2], 0.0)
    flat = max(math.sqrt(x * x + y * y) - disc, 0.0) ** 2 if disc else x * x + y * y
    return math.sqrt(flat + z * z)


@inlined
def rough_gap(shape: Any, pose: Floats, point: Vector) -> float:
    """Exact for a primitive, and too small for a hull."""
    if is_ball(shape):
        return float(norm(minus(point, column(pose, 3))) - shape.radius)
    return float(box_gap(vector(shape.half), shape.disc, pose, point) - shape.radius)


@lean
def furthest(shape: Any, pose: Floats, vertices: Floats, way: Vector) -> Vector:
    """The shape's last point in this direction, without its radius."""
    local = turned_back(pose, way)
    if shape.count:
        best, most = shape.first, -np.inf
        for index in range(shape.first, shape.first + shape.count):
            extent = dot(vector(vertices[index]), local)
            if extent > most:
                best, most = index, extent
        return placed(pose, vector(vertices[best]))
    (x, y, z), half = local, shape.half
    rim = shape.disc / (math.sqrt(x * x + y * y) + 1e-300)
    corner = math.copysign(half[0], x), math.copysign(half[1], y), math.copysign(half[2], z)
    return placed(pose, plus(corner, (x, y, 0.0), rim))


@inlined
def _nearer(new: Vector, old: tuple[Vector, Vector, Vector]) -> tuple[Vector, tuple[Vector, Vector, Vector]]:
    """The point of their hull that is nearest to the origin, and the corners that hold it."""
    best, kept, sides = new, (new, new, new), 0.0
    volume = dot(minus(old[0], new), cross(minus(old[1], new), minus(old[2], new)))
    for index in range(3):
        one, other = old[index], old[(index + 1) % 3]
        edge, second = minus(one, new), minus(other, new)
        a, b, c = dot(edge, edge), dot(edge, second), dot(second, second)
        d, e = -dot(new, edge), -dot(new, second)
        point = plus(new, edge, min(max(d / (a + 1e-300), 0.0), 1.0))
        if dot(point, point) < dot(best, best):
            best, kept = point, (new, one, one)
        area, s, t = a * c - b * b, c * d - b * e, a * e - b * d
        if area > 1e-12 * a * c and s > 0 and t > 0 and s + t < area:
            point = plus(plus(new, edge, s / area), second, t / area)
            if dot(point, point) < dot(best, best):
                best, kept = point, (new, one, other)
        sides += dot(new, cross(one, other)) * volume < 0
    inside = sides == 3 and dot(old[0], cross(old[1], old[2])) * volume > 0 and abs(volume) > 1e-18
    return (0.0, 0.0, 0.0) if inside else best, kept


@lean
def hull_gap(one: Any, pose: Floats, other: Any, its_pose: Floats, vertices: Floats, enough: float) -> float:
    """Gilbert, Johnson and Keerthi's method. It returns a lower bound, so rounding cannot hide an overlap."""
    radii, least = one.radius + other.radius, 0.0
    nearest = minus(column(pose, 3), column(its_pose, 3))
    corners = nearest, nearest, nearest
    for done in range(_MOST_ROUNDS):
        length = norm(nearest)
        if length < 1e-9:
            break
        back = minus((0.0, 0.0, 0.0), nearest)
        new = minus(furthest(one, pose, vertices, back), furthest(other, its_pose, vertices, nearest))
        least = max(least, dot(nearest, new) / length)
        if least - radii >= enough or (done and length - least < _PRECISION):
            break
        nearest, corners = _nearer(new, corners) if done else (new, (new, new, new))
    return float(least - radii)


@inlined
def gap(one: Any, pose: Floats, other: Any, its_pose: Floats, vertices: Floats, enough: float) -> float:
    """The distance, or 0 or less if they overlap. Beyond `enough`, it is only a lower bound."""
    least = rough_gap(other, its_pose, column(pose, 3)) - one.bound
    if least >= enough or (is_ball(one) and not other.count):
        return float(least)
    least = rough_gap(one, pose, column(its_pose, 3)) - other.bound
    if least >= enough or (is_ball(other) and not one.count):
        return float(least)
    return hull_gap(one, pose, other, its_pose, vertices, enough)
