import numpy as np
import pytest

from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.normaliser import Normaliser


def filled(lengths, **limits):
    store = EpisodeStore(**limits)
    for episode, length in enumerate(lengths):
        for step in range(length):
            store.add(step == 0, label=[(episode, step)])
    return store


@pytest.mark.parametrize(
    "limits", [{"capacity": 1000}, {"capacity": 17}, {"capacity": 99, "most_episodes": 3}]
)
def test_hindsight_draws_every_later_step_of_the_same_episode_and_no_other(limits):
    lengths, rng = [4, 1, 9, 2, 7, 1, 5], np.random.default_rng(0)
    store = filled(lengths, **limits)
    positions = store.sample(rng, 20_000)
    now, later = store.read("label", positions), store.read("label", store.later(rng, positions))
    held = [(episode, step) for episode, length in enumerate(lengths) for step in range(length)]
    held = held[-min(limits["capacity"], sum(lengths[-limits.get("most_episodes", 7) :])) :]
    expected = {(*step, step[0], after) for step in held for after in range(step[1], lengths[step[0]])}
    assert set(map(tuple, np.hstack([now, later]).tolist())) == expected


def test_dropping_steps_cuts_the_episode():
    store, rng = filled([6], capacity=10), np.random.default_rng(0)
    store.keep(np.arange(6) != 3)
    assert set(store.read("label", store.later(rng, np.zeros(200, int)))[:, 1]) == {0, 1, 2}
    assert len(store) == 5


def test_merged_moments_equal_those_of_all_the_data():
    data = np.random.default_rng(0).normal(1000, [5, 0], (300, 2))
    normaliser = Normaliser(2)
    for batch in np.split(data, [1, 1, 40]):
        normaliser.update(batch)
    assert normaliser.mean == pytest.approx(data.mean(axis=0))
    assert normaliser.spread == pytest.approx([data[:, 0].std(), 0.01])
    assert normaliser(np.array([[0.0, 2000.0]])).tolist() == [[-5, 5]]
