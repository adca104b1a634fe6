"""Many balls as a tree that compiled code can search: sensed points, or the space that an arm has swept."""

import numpy as np

from raycmax.common.arrays import Floats, inlined, lean
from raycmax.planner.model.arm.convex import box_gap
from raycmax.planner.model.arm.vectors import Vector, vector

NO_BALLS = np.zeros((0, 4))


def ball_tree(balls: Floats, leaves: int = 1) -> Floats:
    """(N, 4) centres and radii -> (2 P, 4), where row n encloses rows 2 n and 2 n + 1, and the last P are the
    balls in a KD-tree's order. P is a power of 2, and at least `leaves`."""
    if not len(balls):
        return NO_BALLS
    from scipy.spatial import KDTree

    leaves = 1 << (max(leaves, len(balls)) - 1).bit_length()
    levels = [balls[KDTree(balls[:, :3], 2).indices[np.arange(leaves) * len(balls) // leaves]]]
    low = high = levels[0]
    while len(low) > 1:
        low, high = np.minimum(low[::2], low[1::2]), np.maximum(high[::2], high[1::2])
        radii = np.linalg.norm((high - low)[:, :3], axis=1) / 2 + high[:, 3]
        levels.append(np.column_stack([(low + high)[:, :3] / 2, radii]))
    return np.concatenate([np.zeros((1, 4)), *reversed(levels)])


@inlined
def past(node: int) -> int:
    """The next node that is not below this one, or 0."""
    while node & 1:
        node >>= 1
    return node + (node > 0)


@lean
def box_to_balls(half: Vector, pose: Floats, tree: Floats, enough: float) -> float:
    """The least gap, from 0 for any overlap up to `enough`."""
    node = int(len(tree) > 0)
    while node and enough > 0:
        gap = box_gap(half, 0.0, pose, vector(tree[node])) - tree[node, 3]
        if gap >= enough:
            node = past(node)
        elif 2 * node < len(tree):
            node *= 2
        else:
            enough, node = gap, past(node)
    return max(enough, 0.0)
