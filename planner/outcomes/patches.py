"""Obstacles that a robot with continuous controls has met, as flat patches. Places are in typical moves.

A patch faces the way from which it was met. How far it reaches is unknown, so the chance of meeting it falls
off to the sides, and ends wherever the robot has been past it.
"""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Floats, Ints, compiled


class _Constants(NamedTuple):
    front: float = 0.5
    depth: float = 1.5
    """A move is charged for its way inwards, from so far in front of the patch to so far behind it."""
    guess: float = 0.15
    """The chance beyond its core. With more, guesses would close a room, and the known wall be as good a
    way."""


PATCHES = _Constants()
_FRONT, _DEPTH, _GUESS = PATCHES.front, PATCHES.depth, PATCHES.guess


class Patches(NamedTuple):
    """M of them, in W axes."""

    steps: Ints
    """The number of the step on which each was met."""
    places: Floats
    normals: Floats
    """(M, W) into the obstacle."""
    cores: Floats
    radii: Floats
    """How far it nearly surely reaches, and how far it may."""
    weights: Floats
    """1 for a patch that was met once. More make it dearer than any detour."""
    edges: Floats
    """(M, E, W) from its place to where the robot has passed it, or zeros."""

    def chances(self, starts: Floats, ends: Floats) -> Floats:
        """(N, W) twice -> (N,) that a straight move meets one. Those of a way through add up to the whole."""
        return _chances(np.ascontiguousarray(starts), np.ascontiguousarray(ends), *self[1:])


@compiled
def _chances(
    starts: Floats,
    ends: Floats,
    places: Floats,
    normals: Floats,
    cores: Floats,
    radii: Floats,
    weights: Floats,
    edges: Floats,
) -> Floats:
    chances, axes = np.zeros(len(starts)), starts.shape[1]
    for row in range(len(starts)):
        for index in range(len(places)):
            before = after = squared = 0.0
            for axis in range(axes):
                offset = ends[row, axis] - places[index, axis]
                before += (starts[row, axis] - places[index, axis]) * normals[index, axis]
                after += offset * normals[index, axis]
                squared += offset * offset
            share = (min(after, _DEPTH) - max(before, -_FRONT)) / (_FRONT + _DEPTH)
            aside = squared - after * after
            if share <= 0 or aside > 9 * radii[index] ** 2:
                continue
            sure, guessed = np.exp(-aside / cores[index] ** 2 / 2), np.exp(-aside / radii[index] ** 2 / 2)
            share *= weights[index] * sure + _GUESS * guessed
            for edge in edges[index]:
                along = length = 0.0
                for axis in range(axes):
                    along += (ends[row, axis] - places[index, axis]) * edge[axis]
                    length += edge[axis] * edge[axis]
                if length:
                    share *= min(max(3 * (0.9 - along / length), 0.0), 1.0)
            chances[row] = max(chances[row], share)
    return chances
