import numpy as np
import pytest

from raycmax.planner.experience.incorrect import IncorrectPairs
from raycmax.planner.model.space import Space


@pytest.mark.parametrize("periods", [(0, 0, 0), (0, 7, 3.5)])
def test_totals_match_a_comparison_with_every_pair_as_the_trees_grow(periods):
    rng = np.random.default_rng(0)
    space = Space(3, False, np.array([1, 1, 0.5]), np.array(periods, float), np.ones(3), np.zeros(3), 1.0)
    states, queries = np.split(rng.integers(-12, 12, (3040, 3)) * space.scales, [3000])
    actions, weights = rng.integers(0, 3, 3000), rng.normal(size=(3000, 2))
    index, bases = IncorrectPairs.empty(space, 2, weights=2), set()
    for end in range(100, 3001, 100):
        index = index.added(*(column[end - 100 : end] for column in (states, actions, weights)))
        bases.add(len(index.base.pairs))
        near = space.distance(queries[:, None], states[:end]) <= 2
        chosen = near[:, None] & (actions[:end] == np.arange(3)[:, None])
        np.testing.assert_allclose(
            index.totals(queries), chosen @ np.c_[np.ones(end), weights[:end]], atol=1e-9
        )
    assert 2 < len(bases) < 8


def test_many_copies_of_one_state_fit_in_a_leaf():
    space = Space(1, True, np.ones(2), np.zeros(2), np.ones(2), np.zeros(2), 1.0)
    index = IncorrectPairs.empty(space, 0).added(np.ones((1000, 2)), np.zeros(1000, int))
    assert index.totals(np.array([[1.0, 1], [1, 2]])).ravel().tolist() == [1000, 0]
