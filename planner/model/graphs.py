"""Explicit graphs for SciPy's shortest paths."""

from typing import TYPE_CHECKING

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def _backwards(nodes: int, tails: Array, heads: Array, costs: Floats) -> "csr_array":
    from scipy.sparse import csr_array

    order = np.argsort(heads, kind="stable")
    starts = np.searchsorted(heads[order], np.arange(nodes + 1))
    # Built from its parts, because the usual constructor would add up parallel edges.
    return csr_array((costs[order], tails[order].astype(np.int32), starts.astype(np.int32)), (nodes, nodes))


def backward_graph(next_states: Array, costs: Floats) -> "csr_array":
    """A table's edges, reversed: (S, A) state numbers and (S, A) costs, with inf for no edge."""
    allowed = np.isfinite(costs)
    return _backwards(len(costs), np.nonzero(allowed)[0], next_states[allowed], costs[allowed])


def cost_to_go(nodes: int, tails: Ints, heads: Ints, costs: Floats, ends: Ints) -> tuple[Floats, Ints]:
    """Each node's least cost to one of `ends` along the edges tail → head, and its next node, or below 0."""
    from scipy.sparse.csgraph import dijkstra

    backwards = _backwards(nodes, tails, heads, costs)
    values, onward, _ = dijkstra(backwards, indices=ends, min_only=True, return_predecessors=True)
    return values, onward.astype(np.int64)
