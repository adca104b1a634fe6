"""Sensed points as walls: how a robot may leave those that it is too near, and which were seen through."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, compiled
from raycmax.planner.experience.point_set import ALL, Store, rows_near


class _Constants(NamedTuple):
    """Lengths are in clearances."""

    beside: float = 1.25
    """A wall this near counts as one that the robot is at, since its points are further than it is."""
    facing: float = -0.7
    """The largest cosine between the two walls of a passage."""
    roughness: float = 1 / 8
    """How much narrower a passage may get in a move, since its points are noisy."""
    sieve: float = 0.75
    """That allowance ends at this share of the points' spacing, or it would add up to a way through."""
    neighbours: int = 12
    """The most that are linked with a point. In a plane it has six or so."""
    opening: float = 3.0
    """Points that are this many times as far apart as is usual there have an opening between them."""
    trusted: float = 0.7
    """A wall may always be taken to be this share of the distance to its nearest point away."""
    thin: float = 0.3
    """Neighbours that spread this much less one way than another are a scan line, and no surface."""
    sight: float = 0.6
    """Free points further than this from a blocked one say nothing about it."""
    rounding: float = 1e-6


WALLS = _Constants()


def approaches(points: Floats, moves: Floats, clearance: float) -> Bools:
    """(N, W) and (A, W), both from the robot -> (A,) the moves that take it too near, or nearer still.

    The nearest points give a plane that cuts off their wall, and so on until none is near. A move may pass a
    wall's points if it gets no nearer to that plane, and keeps the clearance from all others. The distance
    to the points alone would let it slip between two of them, and stop it on its way along them.
    """
    tiny = WALLS.rounding * clearance
    distances = np.linalg.norm(points, axis=1)
    along, lengths = points @ moves.T, (moves**2).sum(axis=1)
    shares = along / np.maximum(lengths, tiny**2)
    gaps = np.linalg.norm(points[:, None] - shares.clip(0, 1)[..., None] * moves, axis=2)
    gaps[(along <= tiny * np.sqrt(lengths)) | (distances <= tiny)[:, None]] = np.inf  # it draws away
    passed, left = gaps < clearance - tiny, distances > tiny
    nearer, normals, rooms = np.zeros(len(moves), bool), [], []
    while (left & (distances < WALLS.beside * clearance)).any():
        first = np.where(left, distances, np.inf).argmin()
        foot, spacing = _foot(points, points[first], clearance)
        height = np.linalg.norm(foot)
        normals.append(normal := foot / height)
        wall = left & (points @ normal >= height / 2)
        wall[first] = True
        nearer |= (passed[wall] & ((gaps[wall] < height - tiny) | (moves @ normal > tiny))).any(axis=0)
        left &= ~wall
        rough = WALLS.roughness * clearance
        rooms.append(max(height - rough, height / 2, rough / 2, WALLS.sieve * spacing))
    nearer |= passed[left].any(axis=0)
    if normals and (facing := np.array(normals) @ normals[0] < WALLS.facing).any():
        # In a passage no move draws away from both sides, so noise in the planes would close it.
        sides = (points @ normals[0])[:, None] - shares * (moves @ normals[0])
        nearer &= (gaps < np.where(sides > 0, rooms[0], rooms[facing.argmax()])).any(axis=0)
    return nearer


def _foot(points: Floats, point: Floats, clearance: float) -> tuple[Floats, float]:
    """(W,) the nearest place of the wall between a point and its neighbours, and their spacing."""
    from scipy.optimize import nnls

    tiny, apart = WALLS.rounding * clearance, np.linalg.norm(points - point, axis=1)
    rows = np.argsort(apart)[: WALLS.neighbours]
    patch = points[rows[apart[rows] <= clearance + tiny]]
    if len(patch) < 2:
        return point, clearance
    links = np.linalg.norm(patch[:, None] - patch, axis=2)
    joined = links[0] <= WALLS.opening * np.median(np.sort(links, axis=1)[:, 1])
    direct = joined & (np.maximum(links[0], links).min(axis=1) >= links[0] - tiny)  # not by two shorter links
    spreads = np.pad(np.linalg.svd(patch[joined] - point, compute_uv=False), (0, len(point)))
    corners = patch[direct if spreads[len(point) - 1] > tiny else joined]  # unless flat, others cut a corner
    weights = nnls(np.vstack([corners.T / clearance, np.ones(len(corners))]), np.eye(len(point) + 1)[-1])[0]
    foot = weights @ corners / weights.sum()
    surface = spreads[len(point) - 2] > WALLS.thin * spreads[0]
    # A foot that is much nearer than the point needs a flat wall, or it may be a line across a passage.
    height, distance = np.linalg.norm(foot), np.linalg.norm(point)
    flat = height > tiny and np.abs((patch - foot) @ foot).max() < height * distance / 2
    if not (flat or height > WALLS.trusted * distance):
        return point, clearance
    return foot, links[0, direct].max() if surface else clearance


@compiled
def _surround(points: Floats, tolerance: float) -> bool:
    """(N, W) whether their convex hull comes this near to 0, by Gilbert's algorithm."""
    nearest = points[0].copy()
    for _ in range(100):
        lowest, squared, best = np.inf, 0.0, 0
        for row in range(len(points)):
            height = 0.0
            for axis in range(len(nearest)):
                height += points[row, axis] * nearest[axis]
            if height < lowest:
                lowest, best = height, row
        stride = 0.0
        for axis in range(len(nearest)):
            squared, stride = squared + nearest[axis] ** 2, stride + (points[best, axis] - nearest[axis]) ** 2
        if squared <= tolerance**2 or lowest > tolerance * squared**0.5:
            return squared <= tolerance**2
        for axis in range(len(nearest)):
            nearest[axis] += min(1.0, (squared - lowest) / stride) * (points[best, axis] - nearest[axis])
    return False


@compiled
def seen_through(points: Floats, free: Store, blocked: Store, sight: float, blur: float) -> Bools:
    """(N, W) -> (N,) those that a reading's free points lie on or around, and its blocked ones not beside.

    Free space in front of a wall, or along it, is all on one side of it, however near it comes.
    """
    seen = np.zeros(len(points), np.bool_)
    for index in range(len(points)):
        point = points[index]
        rows = rows_near(free, point, point, sight, 0.0, ALL)
        if not len(rows):
            continue
        offsets, squares, first = np.empty((len(rows), len(point))), np.zeros(len(rows)), 0
        for row in range(len(rows)):
            for axis in range(len(point)):
                offsets[row, axis] = free.points[rows[row], axis] - point[axis]
                squares[row] += offsets[row, axis] ** 2
            first = row if squares[row] < squares[first] else first
        least = squares[first] ** 0.5
        if len(rows_near(blocked, point, point, min(sight, 3 * least + blur), 0.0, ALL)):
            continue
        # Only along the line to the nearest one, or the rays that pass a wall's end would wear it down.
        line, count = np.empty_like(offsets), 0
        width = 1.5 * np.sort(squares)[min(len(point), len(rows) - 1)] ** 0.5
        for row in range(len(rows) if least > blur else 0):
            along = 0.0
            for axis in range(len(point)):
                along += offsets[row, axis] * offsets[first, axis] / least
                line[count, axis] = offsets[row, axis]
            count += squares[row] - along**2 <= width**2
        seen[index] = least <= blur or _surround(line[:count], blur)
    return seen
