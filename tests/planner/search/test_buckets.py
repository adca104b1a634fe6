import numpy as np
import pytest

from raycmax.planner.model.graphs import cost_to_go
from raycmax.planner.search.buckets import BucketSearch

STATES = 3000


def ring(both_ends):
    """States on a circle with jumps along it, and SciPy's costs from the roots."""
    rng, numbers = np.random.default_rng(0), np.arange(STATES)
    heads = (numbers[:, None] + [-7, -1, 1, 5]) % STATES
    costs = np.where(rng.random(heads.shape) < 0.15, np.inf, rng.uniform(1, 9, heads.shape))
    search = BucketSearch(numbers, heads - numbers[:, None], costs, both_ends)
    costs = np.maximum(costs, costs[heads, np.arange(4)]) if both_ends else costs
    usable, roots = costs < np.inf, np.array([3, 40])
    return search, roots, cost_to_go(STATES, heads[usable], np.nonzero(usable)[0], costs[usable], roots)[0]


@pytest.mark.parametrize("both_ends", [False, True])
def test_spreading_gives_scipys_costs(both_ends):
    search, roots, exact = ring(both_ends)
    costs, horizon = search.spread(roots)
    assert horizon == np.inf
    np.testing.assert_allclose(costs, exact, rtol=1e-6)


def test_it_stops_beyond_the_wanted_states_with_final_costs_below_its_horizon():
    search, roots, exact = ring(False)
    costs, horizon = search.spread(roots, np.array([100, 3]))
    assert 2 * exact[100] < horizon < exact[exact < np.inf].max() / 2
    np.testing.assert_allclose(costs[exact < horizon], exact[exact < horizon], rtol=1e-6)
    assert (costs[exact >= horizon] >= horizon).all()
    assert np.isinf(costs[STATES // 2])


def test_a_wanted_state_that_cannot_be_reached_ends_it_too():
    search, roots, exact = ring(True)
    costs, horizon = search.spread(roots, np.flatnonzero(np.isinf(exact))[:1])
    assert horizon == np.inf
    np.testing.assert_allclose(costs, exact, rtol=1e-6)
