"""Finds a way through narrow places, by growing trees from both of its ends, as RRT-Connect does."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints, compiled, inlined, lean
from raycmax.common.background import pause
from raycmax.planner.model.arm.clearance import aim, go, survey
from raycmax.planner.outcomes.guesses import INSIDE
from raycmax.planner.search.joints.pricing import Ground, feel, stride
from raycmax.planner.search.joints.shortening import Way

_RANGE = 1.0
"""The longest move towards a random state."""
_RETREAT, _LEAST_GROWTH = 0.6, 0.01
"""A move that is blocked keeps that share of its free part, if that is so long. A node at a wall is
useless."""
_SPREAD = (0.35, 0.003)
"""How far random states lie from the straight way towards any others: at first, and more with each try."""
_HASTE = 0.1
"""The least radians between two checks. A move is checked in full only if it is on a way that is found."""
_BATCH = 32


class Passage(NamedTuple):
    """What counts as free."""

    gap: float
    """The least from what is known."""
    hits: float
    counted: Bools
    """The most guesses of one object that the arm may be in, of those (K, N) that count."""


class _Trees(NamedTuple):
    nodes: Floats
    parents: Ints
    sizes: Ints
    """(2, M, J), (2, M) and (2,): the start's tree, and then the ends'."""


@lean
def _free_share(ground: Ground, passage: Passage, start: Floats, end: Floats) -> float:
    scratch = ground.scratch
    length, done, passed, felt = aim(ground.solid, scratch, start, end), 0.0, 0.0, 0.0
    while True:
        go(scratch, start, done)
        gap, free, speed = survey(ground.solid, ground.cloud, scratch, ground.margin)
        ground.work[0] += 1
        if gap < passage.gap:
            return passed / (length + 1e-300)
        free = max(free, _HASTE)
        while len(ground.guesses) and felt <= min(done + free, length):
            go(scratch, start, felt)
            feel(ground)
            nearest = np.inf
            for one in range(len(ground.gaps)):
                gaps, counted, hits = ground.gaps[one], passage.counted[one], 0
                for guess in range(len(gaps)):
                    if counted[guess]:
                        hits, nearest = hits + (gaps[guess] < -INSIDE), min(nearest, gaps[guess])
                if hits > passage.hits:
                    return min(done, felt) / (length + 1e-300) * (done < length)
            felt += max(stride(nearest, speed), _HASTE)
        if done == length:
            return 1.0
        passed, done = done, min(done + free, length)


@inlined
def _nearest(nodes: Floats, size: int, state: Floats) -> tuple[int, float]:
    best, least = 0, np.inf
    for node in range(size):
        apart = 0.0
        for joint in range(len(state)):
            apart += (nodes[node, joint] - state[joint]) ** 2
        if apart < least:
            best, least = node, apart
    return best, np.sqrt(least)


@lean
def _extend(ground: Ground, passage: Passage, trees: _Trees, side: int, target: Floats, most: float) -> float:
    """Returns the share of the move that the new node has, or 0 if there is none."""
    nodes, size = trees.nodes[side], trees.sizes[side]
    parent, apart = _nearest(nodes, size, target)
    old, new, aimed = nodes[parent], nodes[size], min(most / (apart + 1e-300), 1.0)
    for joint in range(len(new)):
        new[joint] = old[joint] + aimed * (target[joint] - old[joint])
    share = _free_share(ground, passage, old, new)
    if share < 1:
        share *= _RETREAT
        if share * aimed * apart < _LEAST_GROWTH:
            return 0.0
        for joint in range(len(new)):
            new[joint] = old[joint] + share * (new[joint] - old[joint])
    trees.parents[side, size], trees.sizes[side] = parent, size + 1
    return share


@compiled
def _grow(ground: Ground, passage: Passage, trees: _Trees, samples: Floats, tries: Ints) -> bool:
    """Whether the last nodes of the two have met. The one that grows less easily gets more of the tries."""
    for sample in samples:
        side = int(trees.sizes[1] * np.sqrt(tries[1]) < trees.sizes[0] * np.sqrt(tries[0]))
        tries[side] += 1
        if _extend(ground, passage, trees, side, sample, _RANGE):
            new = trees.nodes[side, trees.sizes[side] - 1]
            if _extend(ground, passage, trees, 1 - side, new, np.inf) == 1:
                return True
    return False


def connect(
    ground: Ground,
    passage: Passage,
    start: Floats,
    ends: Floats,
    limits: Floats,
    checks: float,
    rng: np.random.Generator,
) -> Way | None:
    """A way from `start` to one of `ends` (E, J), by states within `limits` (2, J)."""
    room, until = len(ends) + _BATCH + int(min(checks / 4, 2**13)), ground.work[0] + checks
    trees = _Trees(np.empty((2, room, len(start))), np.full((2, room), -1), np.array([1, len(ends)]))
    trees.nodes[0, 0], trees.nodes[1, : len(ends)], tries = start, ends, np.ones(2, np.int64)
    while ground.work[0] < until and trees.sizes.max() + _BATCH <= room:
        pause()
        # Near the straight way at first, since a way that is found there is short.
        draws = rng.random((_BATCH, 2 + len(start)))
        along = start + draws[:, :1] * (ends[np.arange(_BATCH) % len(ends)] - start)
        spread = np.minimum((_SPREAD[0] + _SPREAD[1] * tries.sum()) * (1 + draws[:, 1:2]) / 2, 1)
        samples = along + spread * (limits[0] + draws[:, 2:] * (limits[1] - limits[0]) - along)
        if _grow(ground, passage, trees, samples, tries):
            outward, back = _to_root(trees, 0)[::-1], _to_root(trees, 1)
            way = Way.through(ground, np.vstack([trees.nodes[0, outward], trees.nodes[1, back[1:]]]))
            if way.cost < np.inf:
                return way
            blocked = np.split(way.prices == np.inf, [len(outward) - 1])
            _cut(trees, 0, outward[1:][blocked[0]])
            _cut(trees, 1, back[:-1][blocked[1]])
    return None


def _to_root(trees: _Trees, side: int) -> Ints:
    nodes = [trees.sizes[side] - 1]
    while (parent := trees.parents[side, nodes[-1]]) >= 0:
        nodes.append(parent)
    return np.array(nodes)


def _cut(trees: _Trees, side: int, nodes: Ints) -> None:
    """No state is ever nearest to them again, nor to what has grown from them."""
    while len(nodes):
        trees.nodes[side, nodes] = np.inf
        nodes = np.flatnonzero(np.isin(trees.parents[side, : trees.sizes[side]], nodes))
