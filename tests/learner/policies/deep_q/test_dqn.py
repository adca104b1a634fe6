import gymnasium
import numpy as np
import pytest
import torch

import raycmax
from raycmax.learner.episodes import EpisodeStore
from raycmax.learner.policies.deep_q.dqn import windows
from raycmax.learner.policies.deep_q.eva import EncodedReplay
from tests.learner.policies.support import CUE, trained, trainer_of


def test_windows_shorten_at_an_episodes_end_and_never_span_two():
    store = EpisodeStore(99)
    for ended in (True, False):
        steps = {"reward": [1.0, 2, 3], "action": [4, 5, 6], "next_observation": [[1], [2], [3]]}
        store.add(True, **steps, terminated=[False, False, ended])
    rows = windows(store, np.arange(6), 3, 0.5)
    assert rows["reward"].tolist() == [2.75, 3.5, 3] * 2
    assert rows["discount"].tolist() == [0.125, 0.25, 0.5] * 2
    assert rows["terminated"].tolist() == [True] * 3 + [False] * 3
    assert (rows["next_observation"] == 3).all()
    assert windows(store, np.arange(3), 1, 0.5)["next_action"].tolist() == [5, 6, -1]


@pytest.mark.parametrize("sarsa", [False, True])
def test_targets_bootstrap_unless_the_step_terminated(sarsa):
    learner = trained(
        "dqn", "CartPole-v1", steps=200, max_episode_steps=20, sarsa=sarsa, batch_size=999
    ).learner
    learner.network.target_weights[:] = 0
    learner.network.target_weights[-2:] = torch.tensor([10.0, 20])
    learner.network.weights[:] = learner.network.target_weights
    rows, pieces = learner.sample()
    onward = np.where(sarsa & (rows["next_action"] == 0), 10, 20) * ~rows["terminated"]
    np.testing.assert_allclose(learner.targets(rows, pieces), 1 + 0.99 * onward, rtol=1e-6)
    assert (rows["truncated"] & ~rows["terminated"]).any()


def test_recurrent_batches_start_from_the_stored_memory():
    learner = trained("dqn", CUE, steps=70, recurrent_units=4, sequence_length=3, normalise=False).learner
    (rows, pieces), body = learner.sample(), learner.network.module
    for when in ("", "next_"):
        singly = body(torch.from_numpy(rows[when + "observation"]), torch.from_numpy(rows[when + "memory"]))[
            0
        ]
        torch.testing.assert_close(learner.q(body, rows, pieces, when), singly)
    assert pieces.places.shape[1] == 3
    assert (rows["discount"] == 0.99).all()


@pytest.mark.training
def test_a_recurrent_dqn_solves_the_cue():
    settings = {"warm_up": 200, "exploration_steps": 500, "target_every": 20, "learning_rate": 0.005}
    result = raycmax.train("dqn", CUE, env_option={"delay": 1}, steps=1500, recurrent_units=8, **settings)
    assert result.success_rate > 0.9  # without memory, about a half


def chain(values):
    last = np.arange(10) == 9
    return EncodedReplay(
        np.eye(10), values, np.zeros(10), np.ones(10, int), 1.0 * last, 0.9 * ~last, np.full(10, 9)
    )


def test_a_plan_carries_a_reward_back_and_keeps_the_networks_other_values():
    values = np.zeros((10, 2))
    assert chain(values).plan(np.array([0]), 50)[1][:, 1] == pytest.approx(0.9 ** np.arange(9, -1, -1))
    assert chain(values).plan(np.array([8, 0]), 3)[1][:, 1].tolist() == [0.9, 1, 0, 0, 0]
    values[4, 0] = 5
    assert chain(values).plan(np.array([0]), 50)[1][3:5].ravel() == pytest.approx([0, 4.5, 5, 0.9**5])


class Chain(gymnasium.Env):
    """Ten times action 1 pays 1. Action 0 ends the episode."""

    observation_space, action_space = gymnasium.spaces.Discrete(11), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += action
        return self.place, float(self.place == 10), not action or self.place == 10, False, {}


@pytest.mark.parametrize(("algorithm", "settings", "score"), [("eva", {"neighbours": 1}, 1), ("dqn", {}, 0)])
def test_one_stored_run_solves_a_chain_without_a_gradient_step(algorithm, settings, score):
    trainer = trainer_of(algorithm, Chain(), warm_up=0, updates_per_step=0, discount=0.9, **settings)
    head = trainer.learner.network.module.mlp.layers[-1]
    with torch.no_grad():
        head.weight[:], head.bias[:] = 0, torch.tensor([0, 1])
        run = trainer.sample(1, False)
        head.bias[:] = 0
    trainer.learner.take_in([None], run)
    assert (trainer.evaluate(1).mean_return, trainer.learner.updates) == (score, 0)


def test_eva_with_the_network_alone_is_dqn():
    settings = {"steps": 400, "warm_up": 50, "exploration_steps": 100}
    plain, same, mixed = (
        trained(algorithm, "CartPole-v1", **settings, **own).learner.network.weights
        for algorithm, own in (("dqn", {}), ("eva", {"network_share": 1}), ("eva", {}))
    )
    assert torch.equal(plain, same)
    assert not torch.equal(plain, mixed)
