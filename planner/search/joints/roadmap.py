"""The cheapest way over the states that an arm has been in, with edges that are priced only when needed."""

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.common.background import pause
from raycmax.planner.model.graphs import cost_to_go
from raycmax.planner.search.joints.pricing import Ground, prices

_NEIGHBOURS, _ENTRIES = 4, 12
"""The nearest states that each is joined to, and that the start and the ends are."""
_UNTRIED = 1.5
"""Until it is priced, an edge that nobody has travelled counts for so many times its length."""


def over_roadmap(
    ground: Ground, start: Floats, ends: Floats, states: Floats, travelled: Ints, checks: float
) -> Floats | None:
    """(N, J) from `start` to one of `ends` (E, J). `travelled` (M, 2) are moves among `states` (S, J)."""
    from scipy.spatial import KDTree

    nodes, tree, edges = np.vstack([states, start, ends]), KDTree(states), [travelled]
    for rows, most in (
        (np.arange(len(states)), _NEIGHBOURS + 1),
        (np.arange(len(states), len(nodes)), _ENTRIES),
    ):
        nearest = tree.query(nodes[rows], range(1, 1 + min(most, len(states))))[1]
        edges.append(np.column_stack([rows.repeat(nearest.shape[1]), nearest.ravel()]))
    pairs = np.vstack(edges)
    keys, firsts = np.unique(pairs @ np.array([[len(nodes), 1], [1, len(nodes)]]), return_index=True)
    tails, heads = np.divmod(keys, len(nodes))
    lengths = np.linalg.norm(nodes[tails] - nodes[heads], axis=1) + 1e-9
    costs, priced = lengths * np.where(firsts < 2 * len(travelled), 1, _UNTRIED), np.zeros(len(keys), bool)
    until, best, least = ground.work[0] + checks, None, np.inf
    while ground.work[0] < until:
        pause()
        ground.work[0] += len(keys) / 100
        values, onward = cost_to_go(len(nodes), tails, heads, costs, np.arange(len(states) + 1, len(nodes)))
        if values[len(states)] >= least:
            break
        way = [len(states)]
        while onward[way[-1]] >= 0:
            way.append(int(onward[way[-1]]))
        used = np.searchsorted(keys, np.multiply(way[:-1], len(nodes)) + way[1:])
        new = used[~priced[used]]
        costs[new], priced[new] = prices(ground, nodes[tails[new]], nodes[heads[new]]) + 1e-9, True
        if costs[used].sum() < least:
            best, least = nodes[way], costs[used].sum() * (1 - 1e-9)
    return best
