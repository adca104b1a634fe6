"""The eight moves, and the bit mask that says which of them each cell allows."""

import numpy as np

from raycmax.common.arrays import Array, Floats, compiled
from raycmax.planner.search.buckets import BucketSearch
from raycmax.worlds.maps.grid_map import BLOCKED, GROUND, SWAMP, WATER

ACTIONS = 8
# Action a is a turn of a × 45 degrees from +x towards +y, so odd actions are diagonal.
STEP_X = np.array([1, 1, 0, -1, -1, -1, 0, 1])
STEP_Y = np.array([0, 1, 1, 1, 0, -1, -1, -1])
STEP_LENGTH = np.hypot(STEP_X, STEP_Y)


@compiled
def _can_enter(here: int, there: int) -> bool:
    if here == BLOCKED or there == BLOCKED:
        return False
    return there == GROUND or (there == SWAMP) == (here != WATER)


@compiled
def allowed_moves(terrain: Array) -> Array:
    """(H, W) terrain -> (H, W) uint8 whose bit a is set where action a is allowed."""
    height, width = terrain.shape
    moves = np.zeros((height, width), np.uint8)
    for y in range(height):
        for x in range(width):
            here = terrain[y, x]
            for action in range(ACTIONS if here != BLOCKED else 0):
                to_x, to_y = x + STEP_X[action], y + STEP_Y[action]
                if not (0 <= to_x < width and 0 <= to_y < height):
                    continue
                there = terrain[to_y, to_x]
                allowed = _can_enter(here, there)
                if action % 2:  # no corner cutting: both ways round must be open
                    for side in (terrain[y, to_x], terrain[to_y, x]):
                        allowed = allowed and _can_enter(here, side) and _can_enter(side, there)
                if allowed:
                    moves[y, x] |= 1 << action
    return moves


def edges_by_mask(width: int, lengths: Floats) -> tuple[Array, Floats]:
    """For each mask, what the actions add to a cell's y × W + x (256, 8), and their costs (256, 8)."""
    made = (np.arange(256)[:, None] >> np.arange(ACTIONS) & 1).astype(bool)
    return (made * (STEP_X + width * STEP_Y)).astype(np.int32), np.where(made, lengths, np.inf)


def count_steps(moves: Array, start_x: int, start_y: int) -> Array:
    """(H, W) int32: the fewest moves from the start to each cell, or -1. Needs no graph in memory."""
    search = BucketSearch(moves.ravel(), *edges_by_mask(moves.shape[1], np.ones(ACTIONS)))
    steps = search.spread(np.array([start_y * moves.shape[1] + start_x]))[0]
    return np.where(steps < np.inf, steps, -1).astype(np.int32).reshape(moves.shape)
