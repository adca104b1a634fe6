"""Draws boxes that would have stopped an arm where it was stopped, and nowhere else that it has been.

A population is annealed by Metropolis moves. A box that explains several contacts is far likelier than one
for each, so two or three touches show a whole wall.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Floats, Ints, compiled, lean
from raycmax.common.background import pause
from raycmax.planner.model.arm.balls import box_to_balls
from raycmax.planner.model.arm.vectors import vector
from raycmax.planner.outcomes.guesses import BOX, GUESSES, pose_box

_SMALLEST, _LARGEST = 0.01, 0.5
"""Half sides, in metres."""
_MODESTY = 0.2
"""A side is less likely by this power of its length, beyond the even odds of its logarithm."""
_TILTED = 0.3
"""The share of boxes that do not stand upright."""
_ANOTHER, _AT_GOAL = 9.0, 8.0
"""The logarithms of the odds against a further object, and against one that blocks the goal."""
_SOFTNESS = 0.03, 0.012, 0.005, 0.002, 0.001, 0.0005
"""A box that misses a contact by this many metres is e times less likely, from round to round."""
_PROPOSALS, _ISLANDS, _POPULATION, _MOVES, _LAST_MOVES = 1500, 8, 24, 30, 80
_MIXING = 0.25
"""The power of its odds by which each population is drawn from in the end."""
_GROUP = 16


class Clues(NamedTuple):
    """Each is a `ball_tree`."""

    sweeps: Floats
    """(C, ...) of stopped moves. The box is to meet the first, and perhaps the others."""
    free: Floats
    goal: Floats


@lean
def _log_odds(clues: Clues, box: Floats, pose: Floats, softness: float, least: float) -> float:
    """Or -inf, as soon as they are known to be below `least`."""
    pose_box(box, pose)
    half, odds = vector(box[3:]), -_MODESTY * np.log(box[3] * box[4] * box[5] / _SMALLEST**3)
    for index in range(len(clues.sweeps)):
        enough = min(odds - least + 1, _ANOTHER if index else 1e3) * softness
        odds -= box_to_balls(half, pose, clues.sweeps[index], enough) / softness
        if odds < least:
            return -np.inf
    odds -= _AT_GOAL * (box_to_balls(half, pose, clues.goal, 1e-9) == 0)
    return -np.inf if odds < least or box_to_balls(half, pose, clues.free, 1e-9) == 0 else float(odds)


@compiled
def _walk(clues: Clues, boxes: Floats, softness: float, uniform: Floats, normal: Floats) -> Floats:
    """Move each of M boxes by T draws (M, T, 3) and (M, T, 3). Returns (M,) the logarithms of their odds."""
    odds, pose, new = np.empty(len(boxes)), np.empty((3, 4)), np.empty(BOX)
    for row, box in enumerate(boxes):
        odds[row] = _log_odds(clues, box, pose, softness, -1e3)
        for move in range(uniform.shape[1]):
            (kind, size, luck), noise = vector(uniform[row, move]), normal[row, move]
            for place in range(BOX):
                new[place] = box[place]
            pose_box(box, pose)
            axis, shift = int(kind * 300) % 3, noise[0] * 0.004 * 50**size
            if kind < 0.55:  # one face
                new[3 + axis] *= np.exp(noise[0] * 0.1 * 15**size)
                shift = (new[3 + axis] - box[3 + axis]) * np.sign(noise[1])
            elif kind > 0.8:  # about a point that may be the one that is touched
                turn, shift = noise[0] * 0.02 * 30**size, 0.0
                new[7 if box[7] and axis == 2 else 6] += turn
                for place in range(3):
                    new[place] += turn * noise[1 + place % 2] * (box[3] + box[4]) / 3 * (place < 2)
            for place in range(3):
                new[place] += shift * pose[place, axis]
            if _SMALLEST <= new[3 + axis] <= _LARGEST:
                found = _log_odds(clues, new, pose, softness, max(odds[row] + np.log(luck), -1e3))
                if found > -np.inf:
                    odds[row] = found
                    for place in range(BOX):
                        box[place] = new[place]
    return odds


def walked(
    clues: Clues, boxes: Floats, softness: float, moves: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    boxes, odds = boxes.copy(), [np.zeros(0)]
    for first in range(0, len(boxes), size := _GROUP if moves else len(boxes) + 1):
        pause()
        shape = len(group := boxes[first : first + size]), moves, 3
        odds.append(_walk(clues, group, softness, rng.random(shape), rng.standard_normal(shape)))
    return boxes, np.concatenate(odds)


def are_free(clues: Clues, boxes: Floats, rng: np.random.Generator) -> Floats:
    """Those of the boxes (M, 8) that the arm has never been in."""
    return boxes[walked(clues._replace(sweeps=clues.sweeps[:0]), boxes, 1.0, 0, rng)[1] > -np.inf]


@compiled
def misses(boxes: Floats, sweeps: Floats) -> Floats:
    """(M, C) the metres by which each box misses each sweep, up to 1."""
    found, pose = np.empty((len(boxes), len(sweeps))), np.empty((3, 4))
    for row, box in enumerate(boxes):
        pose_box(box, pose)
        for index in range(len(sweeps)):
            found[row, index] = box_to_balls(vector(box[3:]), pose, sweeps[index], 1.0)
    return found


def proposals(before: Floats, after: Floats, rng: np.random.Generator) -> Floats:
    """(M, 8) boxes with a corner in what the balls (N, 4) sweep on their way."""
    moves = after[:, :3] - before[:, :3]
    speeds = np.linalg.norm(moves, axis=1) + 1e-12
    chosen = rng.choice(len(moves), _PROPOSALS, p=(weights := speeds * after[:, 3] ** 2) / weights.sum())
    normals = rng.standard_normal((_PROPOSALS, 3))
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True) + (moves / speeds[:, None])[chosen]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    corners = before[chosen, :3] + rng.random((_PROPOSALS, 1)) * moves[chosen] + before[chosen, 3:] * normals
    halves = _SMALLEST * (_LARGEST / _SMALLEST) ** (rng.random((_PROPOSALS, 3)) * rng.random((_PROPOSALS, 1)))
    angles = rng.uniform(-np.pi / 2, np.pi / 2, (_PROPOSALS, 2))
    angles[:, 1] *= rng.random(_PROPOSALS) < _TILTED
    from scipy.spatial.transform import Rotation

    turns = Rotation.from_euler("ZY", angles)
    centres = corners + turns.apply(halves * np.sign(turns.apply(normals, inverse=True)))
    return np.hstack([centres, halves, angles])


def _drawn(odds: Floats, count: int, rng: np.random.Generator) -> Ints:
    weights = np.exp(odds.clip(-1e6) - odds.max(initial=-1e6)).cumsum()
    return np.asarray(np.searchsorted(weights, (np.arange(count) + rng.random()) / count * weights[-1]))


def annealed(clues: Clues, fresh: Floats, earlier: Floats, rng: np.random.Generator) -> Floats:
    """(N, 8) from free boxes: `fresh` proposals, and the guesses for objects that this one may be part of.

    A population soon agrees on one explanation, which may be wrong, so there are several that hardly mix.
    """
    odds = walked(clues, earlier, _SOFTNESS[0], 0, rng)[1]
    boxes = np.resize(fresh, (_ISLANDS, _POPULATION, BOX))
    if (odds > -np.inf).any():
        boxes[0] = earlier[_drawn(odds, _POPULATION, rng)]
    for softness, harder in pairwise(_SOFTNESS):
        first = softness == _SOFTNESS[0]
        moved, odds = walked(clues, boxes.reshape(-1, BOX), softness, _MOVES * (1 + first), rng)
        later = walked(clues, moved, harder, 0, rng)[1].reshape(_ISLANDS, -1)
        # The first round's boxes were not drawn by their odds, so those count in full.
        gains = later - odds.clip(-1e3).reshape(later.shape) * (not first)
        boxes = np.array(
            [
                island[_drawn(gain, _POPULATION, rng)]
                for island, gain in zip(moved.reshape(boxes.shape), gains, strict=True)
            ]
        )
    islands = _drawn(_MIXING * later.max(axis=1), GUESSES, rng)
    return settled(clues, boxes[islands, np.arange(GUESSES) % _POPULATION], rng)


def settled(clues: Clues, boxes: Floats, rng: np.random.Generator) -> Floats:
    """(N, 8) that differ, from any number that are as likely as they should be."""
    chosen = boxes[np.arange(GUESSES) * len(boxes) // GUESSES]
    return walked(clues, chosen, _SOFTNESS[-1], _LAST_MOVES, rng)[0]
