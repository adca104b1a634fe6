"""Generates walls that a model lacks: closed doorways and straight partitions."""

import math

import numpy as np
from scipy import ndimage

from raycmax.common.arrays import Array, Bools, Ints, compiled
from raycmax.worlds.maps.grid_moves import ACTIONS, STEP_X, STEP_Y

_WIDEST_DOORWAY = 4
_WALLS_ON_ROUTE = 2


def generate_walls(free: Bools, spared: Bools, share: float, route: Ints, rng: np.random.Generator) -> Bools:
    """(H, W) new walls on about `share` of the `free` cells, none on `spared` ones.

    They never cut one part of the free space off from another. The first ones lie across `route` (N, 2).
    """
    budget = math.ceil(share * free.sum())
    reach = max(_WIDEST_DOORWAY - 1, round(math.sqrt(free.size) / 32))
    # A seed is (x, y, whether the wall runs along y).
    partitions = np.argwhere(free)[:, ::-1]
    partitions = rng.permutation(np.column_stack([partitions, rng.integers(2, size=len(partitions))]))
    doorways = rng.permutation(np.concatenate([_doorways(free, 0), _doorways(free, 1)]))[: len(partitions)]
    in_turn = np.stack([doorways, partitions[: len(doorways)]], axis=1).reshape(-1, 3)
    seeds = np.concatenate([_across(route, rng), in_turn, partitions[len(doorways) :]])

    # With a border, every cell has eight neighbours and the map's edge is a wall like any other.
    groups, count = ndimage.label(~np.pad(free, 1), structure=np.ones((3, 3)))
    _build(groups, count, np.pad(spared, 1), seeds + np.array([1, 1, 0]), reach, budget)
    return np.asarray(free & (groups[1:-1, 1:-1] > 0))


def _doorways(free: Bools, along_y: int) -> Ints:
    """(N, 3) seeds at the cells where the free space is narrow along that axis."""
    ruler = np.ones((_WIDEST_DOORWAY + 1, 1) if along_y else (1, _WIDEST_DOORWAY + 1), bool)
    y, x = np.nonzero(free & ~ndimage.binary_opening(free, ruler))
    return np.column_stack([x, y, np.full(len(x), along_y)])


def _across(route: Ints, rng: np.random.Generator) -> Ints:
    """(N, 3) seeds that lie across the route, one in each part of it."""
    parts = np.array_split(np.arange(1, len(route) - 1), _WALLS_ON_ROUTE)
    steps = np.array([rng.choice(part) for part in parts if len(part)], dtype=int)
    heading = np.abs(route[steps + 1] - route[steps - 1])
    return np.column_stack([route[steps], heading[:, 0] > heading[:, 1]])


@compiled
def _build(groups: Array, count: int, spared: Bools, seeds: Ints, reach: int, budget: int) -> None:
    """Grow a wall both ways from each seed. `groups` numbers the connected walls, and is 0 where free."""
    parents = np.arange(count + budget + 1)
    last = count + budget
    for seed_x, seed_y, along_y in seeds:
        if groups[seed_y, seed_x]:
            continue
        for sign in (1, -1):
            for distance in range(0 if sign > 0 else 1, reach + 1):
                x, y = seed_x + sign * distance * (1 - along_y), seed_y + sign * distance * along_y
                if count == last:
                    return
                if groups[y, x] or spared[y, x] or _closes_a_loop(groups, parents, x, y):
                    break
                count += 1
                groups[y, x] = count
                for side in range(ACTIONS):
                    group = groups[y + STEP_Y[side], x + STEP_X[side]]
                    if group:
                        parents[_root(parents, group)] = count


@compiled
def _closes_a_loop(groups: Array, parents: Ints, x: int, y: int) -> bool:
    """Whether a wall here would join a wall to itself, which is the only way to cut the free space."""
    roots = np.zeros(ACTIONS, np.int64)
    for opening in range(0, ACTIONS, 2):
        if groups[y + STEP_Y[opening], x + STEP_X[opening]]:
            continue
        # The wall, if any, that lies between this open side and the next.
        for side in ((opening + 1) % ACTIONS, (opening + 2) % ACTIONS):
            group = groups[y + STEP_Y[side], x + STEP_X[side]]
            if group:
                root = _root(parents, group)
                if root in roots:
                    return True
                roots[opening] = root
                break
    return False


@compiled
def _root(parents: Ints, group: int) -> int:
    while parents[group] != group:
        parents[group] = parents[parents[group]]
        group = parents[group]
    return group
