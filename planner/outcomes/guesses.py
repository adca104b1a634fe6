"""What an arm has touched: for each of K objects, N boxes that it may be, all equally likely."""

from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats, compiled, inlined, vectorised
from raycmax.planner.model.arm.vectors import placed, vector

GUESSES = 64
"""N."""
INSIDE = 0.002
"""The metres by which a guess may overlap an arm that has only brushed it."""
BOX = 8
"""The numbers of a box: its centre, its half sides, its yaw and its tilt."""


@inlined
def pose_box(box: Floats, pose: Floats) -> None:
    cosine, sine, level, slope = np.cos(box[6]), np.sin(box[6]), np.cos(box[7]), np.sin(box[7])
    pose[0, 0], pose[0, 1], pose[0, 2], pose[0, 3] = cosine * level, -sine, cosine * slope, box[0]
    pose[1, 0], pose[1, 1], pose[1, 2], pose[1, 3] = sine * level, cosine, sine * slope, box[1]
    pose[2, 0], pose[2, 1], pose[2, 2], pose[2, 3] = -slope, 0.0, level, box[2]


@compiled
def packed(boxes: Floats) -> Array:
    """(K, N, 8) -> (K, 15, N) for each axis its direction, the centre along it, and the half side."""
    found, pose = np.empty((len(boxes), 15, GUESSES), np.float32), np.empty((3, 4))
    for one in range(len(boxes)):
        for guess in range(GUESSES):
            box = boxes[one, guess]
            pose_box(box, pose)
            for axis in range(3):
                found[one, 5 * axis + 3, guess], found[one, 5 * axis + 4, guess] = 0, box[3 + axis]
                for place in range(3):
                    found[one, 5 * axis + place, guess] = pose[place, axis]
                    found[one, 5 * axis + 3, guess] += pose[place, axis] * box[place]
    return found


@inlined
def _beyond(boxes: Array, row: int, guess: int, x: Any, y: Any, z: Any) -> Any:
    along = boxes[row, guess] * x + boxes[row + 1, guess] * y + boxes[row + 2, guess] * z
    beyond = max(abs(along - boxes[row + 3, guess]) - boxes[row + 4, guess], np.float32(0))
    return beyond * beyond


@vectorised
def measure_gaps(balls: Array, frames: Floats, guesses: Array, gaps: Array) -> None:
    """Writes to `gaps` (K, N) how far the arm's balls are from each of the `packed` boxes."""
    for one in range(len(guesses)):
        boxes, least = guesses[one], gaps[one]
        for guess in range(len(least)):
            least[guess] = 1e6
        for ball in balls:
            centre, radius = placed(frames[ball.link], vector(ball.centre)), np.float32(ball.radius)
            x, y, z = np.float32(centre[0]), np.float32(centre[1]), np.float32(centre[2])
            for guess in range(len(least)):
                level = _beyond(boxes, 0, guess, x, y, z) + _beyond(boxes, 5, guess, x, y, z)
                least[guess] = min(least[guess], np.sqrt(level + _beyond(boxes, 10, guess, x, y, z)) - radius)


@compiled
def gaps_at(balls: Array, frames: Floats, guesses: Array) -> Array:
    """(B, L, 3, 4) -> (B, K, N)"""
    gaps = np.empty((len(frames), len(guesses), GUESSES), np.float32)
    for row in range(len(frames)):
        measure_gaps(balls, frames[row], guesses, gaps[row])
    return gaps
