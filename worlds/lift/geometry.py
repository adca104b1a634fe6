"""The arm's lengths, and whether it touches its surroundings."""

from raycmax.common.arrays import Array, compiled

# The geometry of scene.xml, in metres.
SHOULDER_HEIGHT = 0.7
UPPER_ARM = 0.42
FOREARM = 0.4
HAND = 0.13
_LINK_RADIUS = 0.04
LOAD_ALONG = 0.18
LOAD_ACROSS = 0.03
_LOAD_RADIUS = 0.07
PEDESTAL = ((-0.05, -0.05, 0.0), (0.05, 0.05, 0.5))

Vector = tuple[float, float, float]
Box = tuple[Vector, Vector]
Skeleton = tuple[Vector, Vector, Vector, Vector]
"""The positions of the elbow, the wrist, the hand's tip and the load."""


@compiled
def along(point: Vector, direction: Vector, length: float) -> Vector:
    return (
        point[0] + length * direction[0],
        point[1] + length * direction[1],
        point[2] + length * direction[2],
    )


@compiled
def turned(first: Vector, second: Vector, sine: float, cosine: float) -> tuple[Vector, Vector]:
    """Rotate two axes of a frame about the third."""
    origin = (0.0, 0.0, 0.0)
    return (
        along(along(origin, first, cosine), second, sine),
        along(along(origin, second, cosine), first, -sine),
    )


@compiled
def write_corner_offsets(wall: Box, point: Array, offsets: Array) -> None:
    """Fill `offsets` (12,) with the ways from `point` (3,) to the wall's upper corners."""
    for corner in range(4):
        offsets[3 * corner] = wall[corner // 2][0] - point[0]
        offsets[3 * corner + 1] = wall[corner % 2][1] - point[1]
        offsets[3 * corner + 2] = wall[1][2] - point[2]


@compiled
def _capsule_hits(start: Vector, end: Vector, radius: float, box: Box) -> bool:
    low, high = box
    for axis in range(3):
        if min(start[axis], end[axis]) - radius >= high[axis]:
            return False
        if max(start[axis], end[axis]) + radius <= low[axis]:
            return False
    # The distance to a box is convex along a segment, so bisect on the sign of its slope.
    near, far = 0.0, 1.0
    for _ in range(12):
        share = (near + far) / 2
        squared = slope = 0.0
        for axis in range(3):
            span = end[axis] - start[axis]
            point = start[axis] + share * span
            outside = point - min(max(point, low[axis]), high[axis])
            squared += outside * outside
            slope += outside * span
        if squared < radius * radius:
            return True
        if slope > 0:
            far = share
        else:
            near = share
    return False


@compiled
def is_clear(skeleton: Skeleton, wall: Box) -> bool:
    """Of the floor, the pedestal and the wall."""
    elbow, wrist, tip, load = skeleton
    if load[2] < _LOAD_RADIUS or min(wrist[2], tip[2]) < _LINK_RADIUS:
        return False
    for box in (wall, PEDESTAL):
        if (
            _capsule_hits(load, load, _LOAD_RADIUS, box)
            or _capsule_hits(elbow, wrist, _LINK_RADIUS, box)
            or _capsule_hits(wrist, tip, _LINK_RADIUS, box)
            or _capsule_hits((0.0, 0.0, SHOULDER_HEIGHT), elbow, _LINK_RADIUS, box)
        ):
            return False
    return True
