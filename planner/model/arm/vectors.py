"""Vectors as tuples, which compiled code keeps in registers. A pose is (3, 4): a rotation, then a place."""

import math

from raycmax.common.arrays import Floats, inlined

Vector = tuple[float, float, float]


@inlined
def vector(numbers: Floats) -> Vector:
    return numbers[0], numbers[1], numbers[2]


@inlined
def plus(first: Vector, second: Vector, times: float) -> Vector:
    return first[0] + times * second[0], first[1] + times * second[1], first[2] + times * second[2]


@inlined
def minus(first: Vector, second: Vector) -> Vector:
    return first[0] - second[0], first[1] - second[1], first[2] - second[2]


@inlined
def dot(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@inlined
def norm(one: Vector) -> float:
    return math.sqrt(dot(one, one))


@inlined
def cross(first: Vector, second: Vector) -> Vector:
    (a, b, c), (x, y, z) = first, second
    return b * z - c * y, c * x - a * z, a * y - b * x


@inlined
def column(pose: Floats, index: int) -> Vector:
    return pose[0, index], pose[1, index], pose[2, index]


@inlined
def set_column(pose: Floats, index: int, values: Vector) -> None:
    pose[0, index], pose[1, index], pose[2, index] = values


@inlined
def turned(pose: Floats, local: Vector) -> Vector:
    return dot(vector(pose[0]), local), dot(vector(pose[1]), local), dot(vector(pose[2]), local)


@inlined
def turned_back(pose: Floats, way: Vector) -> Vector:
    return dot(column(pose, 0), way), dot(column(pose, 1), way), dot(column(pose, 2), way)


@inlined
def placed(pose: Floats, local: Vector) -> Vector:
    return plus(column(pose, 3), turned(pose, local), 1.0)


@inlined
def compose(outer: Floats, inner: Floats, result: Floats) -> None:
    for axis in range(3):
        set_column(result, axis, turned(outer, column(inner, axis)))
    set_column(result, 3, placed(outer, column(inner, 3)))
