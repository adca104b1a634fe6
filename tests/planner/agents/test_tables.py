import pickle

import numpy as np
import pytest

from raycmax.planner.experience.incorrect import IncorrectPairs
from raycmax.planner.model.space import Space
from raycmax.planner.search.values import ValueTable


def space(periods=(0, 0, 0), resolution=1.0):
    return Space(
        4, False, np.array([1, 2, 0.5]), np.array(periods, float), np.full(3, resolution), np.zeros(3), 1.0
    )


@pytest.mark.parametrize("periods", [(0, 0, 0), (0, 12, 12)])
@pytest.mark.parametrize("radius", [0, 3])
def test_incorrect_pairs_match_brute_force_as_they_grow(periods, radius):
    rng, geometry = np.random.default_rng(0), space(periods)
    states, actions = rng.integers(-20, 20, (1500, 3)) * 1.0, rng.integers(0, 4, 1500)
    pairs, bases = IncorrectPairs.empty(geometry, radius), []
    for count in range(1, 1501):
        pairs = pairs.added(states[count - 1 : count], actions[count - 1 : count])
        if not bases or pairs.base is not bases[-1]:
            bases.append(pairs.base)
        if count % 100 == 0:
            queries = np.concatenate([states[:: count // 20], rng.integers(-20, 20, (50, 3))])
            near = geometry.distance(queries[:, None], states[:count]) <= radius
            expected = np.stack(
                [(near & (actions[:count] == action)).any(axis=1) for action in range(4)], axis=1
            )
            shipped = IncorrectPairs.join(*pickle.loads(pickle.dumps(pairs.split())))
            assert expected.any()
            assert (pairs.contains(queries) == expected).all()
            assert (shipped.contains(queries) == expected).all()
    assert len(bases) <= 5


def test_a_table_travels_as_a_base_plus_what_was_edited():
    table = ValueTable()
    table.assign(np.arange(5000), np.arange(5000.0))
    base, additions = table.split()
    assert (len(base), len(additions)) == (5000, 0)
    assert table.split()[1] is additions
    table.assign(np.array([7, 9000]), np.array([-1.0, -2.0]))
    assert table.split()[0] is base
    assert len(table.split()[1]) == 2
    copy = ValueTable.join(*table.split())
    assert copy["value"][copy.find(np.array([6, 7, 9000]))].tolist() == [6, -1, -2]
    assert copy.find(np.array([8000])).tolist() == [-1]


def test_cell_centres_between_multiples_of_the_resolution_keep_their_own_keys():
    geometry = space(resolution=0.1)
    centres = np.arange(-500, 500)[:, None] * np.full(3, 0.1) + 0.05
    assert len(set(geometry.keys(centres))) == 1000
    assert (geometry.keys(centres + 1e-12) == geometry.keys(centres - 1e-12)).all()
