import copy

import gymnasium
import numpy as np
import pytest
import torch

from raycmax import InputError, train
from raycmax.learner.normaliser import Normaliser
from raycmax.learner.policies.collection import EpisodeSpec
from tests.learner.policies.support import BITS, PUSH, learner_of, numbered, trained, trainer_of


def filled(**settings):
    learner = learner_of("ddpg-her", batch_size=20_000, **settings)
    learner.store([numbered(episode, steps) for episode, steps in enumerate((3, 10, 1, 6))])
    return learner, np.array([3, 10, 1, 6])


def test_future_goals_come_from_later_in_the_same_episode_and_leave_the_replay_alone():
    learner, lengths = filled()
    before = copy.deepcopy(learner.replay.columns)
    rows = learner.sample()
    new = rows["goal"][:, 0] >= 0
    (episodes, times), (goal_episodes, goal_times) = rows["achieved"][new].T, rows["goal"][new].T
    assert new.mean() == pytest.approx(0.8, abs=0.01)
    assert (goal_episodes == episodes).all()
    assert {*goal_times[(episodes == 1) & (times == 4)]} == {*range(5, 11)}
    assert ((times < goal_times) & (goal_times <= lengths[episodes.astype(int)])).all()
    assert (rows["reward"][new] == np.where(goal_times == times + 1, 0, -1)).all()
    assert (rows["reward"][~new] == -1).all()
    np.testing.assert_equal(learner.replay.columns, before)


def test_the_other_rules():
    learner, lengths = filled(relabel="final", hindsight=1)
    goals = learner.sample()["goal"]
    assert (goals[:, 1] == lengths[goals[:, 0].astype(int)]).all()
    for rule in ("none", "environment"):
        assert (filled(relabel=rule)[0].sample()["goal"] == -9).all()
    rows = filled(relabel="replay", hindsight=1)[0].sample()
    assert {*rows["goal"][rows["achieved"][:, 0] == 2, 0]} == {0, 1, 2, 3}


def test_statistics_cover_the_relabelled_goals_of_the_new_episodes_only():
    learner = learner_of("ddpg-her", hindsight=1)
    learner.store([numbered(100, 50)], statistics=False)
    learner.store([])
    learner.store([numbered(2, 50)])
    assert (learner.inputs.goals.count, learner.inputs.goals.mean[0]) == (50, 2)
    learner.store([numbered(3, 7)], clear=True)
    assert len(learner.replay) == 7


def test_moments_merge_as_if_they_came_at_once():
    batches, normaliser = np.random.default_rng(0).normal(5, 3, (3, 40, 2)), Normaliser(2)
    for batch in batches:
        normaliser.update(batch)
    np.testing.assert_allclose(
        [normaliser.mean, normaliser.spread], [batches.mean((0, 1)), batches.std((0, 1))]
    )


def test_a_relative_goal_is_taken_from_the_successor_for_the_successor():
    learner, episode = learner_of("ddpg-her", relative_goals=True), numbered(0, 2)
    assert learner.inputs(episode)[:, -1].tolist() == [-9, -10]
    assert learner.inputs(episode, "next_")[:, -1].tolist() == [-10, -11]


def test_a_copy_of_the_goal_in_the_observation_is_relabelled_too():
    rows = filled(goal_copy_at=3)[0].sample()
    assert (rows["observation"][:, 3:5] == rows["goal"]).all()
    assert (rows["next_observation"][:, 3:5] == rows["goal"]).all()


def test_success_ends_a_relabelled_step_only_where_it_ends_episodes_and_a_time_limit_never_does():
    rows = trained("dqn-her", BITS, {"bits": 4}, steps=200, batch_size=2000).learner.sample()
    assert (rows["terminated"] == (rows["reward"] == 0)).all()
    assert (rows["truncated"] & ~rows["terminated"]).any()
    assert not trained("ddpg-her", steps=100).learner.sample()["terminated"].any()


def test_targets_are_clipped_to_the_possible_returns():
    learner = learner_of("ddpg-her", discount=0.9)
    rows = {"reward": np.array([-1, -1, -1, -1.0]), "terminated": np.array([False, False, False, True])}
    assert learner.targets(rows, torch.tensor([-50.0, 50, -2, -2])).tolist() == pytest.approx(
        [-10, 0, -2.8, -1]
    )


def test_a_cycle_of_100_steps_is_40_updates_and_one_move_of_the_targets():
    trainer = trainer_of("ddpg-her", steps=100, episodes_per_cycle=4, target_every=40)
    critic = trainer.learner.critic
    first = critic.weights.clone()
    trainer.train(None, lambda record: None)
    assert trainer.learner.updates == 40
    torch.testing.assert_close(critic.target_weights, 0.95 * first + 0.05 * critic.weights)


@pytest.mark.training
def test_hindsight_solves_bit_flipping_where_plain_dqn_does_not():
    rates = [
        train("dqn-her", BITS, env_option={"bits": 10}, steps=4000, relabel=rule).success_rate
        for rule in ("future", "none")
    ]
    assert rates[0] > 0.9 > 0.2 > rates[1]


@pytest.mark.training
def test_ddpg_her_learns_to_reach():
    small = {"hidden_layers": (32, 32), "batch_size": 64}
    assert train("ddpg-her", PUSH, env_option={"task": "reach"}, steps=4000, **small).success_rate > 0.7


@pytest.mark.parametrize("algorithm", ["ddpg-her", "tdm"])
def test_a_first_episode_may_be_longer_than_the_warm_up_and_the_replay(algorithm):
    assert trained(algorithm, steps=50, warm_up=3, max_transitions=10).learner.updates == 18


def test_ornstein_uhlenbeck_noise_lingers():
    for decay, correlation in ((1.0, 0.0), (0.1, 0.9)):
        exploration = learner_of("ddpg-her", noise=0.05, noise_decay=decay, random_actions=0).exploration()
        choose = exploration.start(EpisodeSpec(0, 1, True))
        noise = np.array([choose(lambda: 0.0)[0] for _ in range(3000)])
        assert np.corrcoef(noise[1:], noise[:-1])[0, 1] == pytest.approx(correlation, abs=0.05)


class Rewarding(gymnasium.Wrapper):
    def __init__(self, compute_reward):
        super().__init__(gymnasium.make(PUSH))
        self.compute_reward, self.steps = compute_reward, 0

    def step(self, action):
        self.steps += 1
        return *super().step(action)[:4], {"toll": 2.0}


@pytest.mark.parametrize(
    "reward",
    [
        lambda achieved, goal, info: -float(np.linalg.norm(achieved - goal) > 0.1),
        lambda achieved, goal, info: 0 if abs(achieved - goal).sum(-1) < 0.1 else -1,
        lambda achieved, goal, info: -abs(achieved - goal).sum(-1) / abs(achieved).sum(),
    ],
)
def test_a_reward_that_cannot_take_batches_is_named_before_any_step(reward):
    env = Rewarding(reward)
    with pytest.raises(InputError, match="compute_reward cannot take batches"):
        train("ddpg-her", env, steps=50)
    assert env.steps == 0


@pytest.mark.parametrize(
    "toll",
    [
        lambda info: info["toll"],
        lambda info: (
            info["toll"]
            if isinstance(info, dict) and np.ndim(info["toll"]) == 0
            else np.array([one["toll"] for one in info])
        ),
    ],
)
def test_infos_reach_the_reward_as_columns_or_as_rows(toll):
    env = Rewarding(lambda achieved, goal, info: -toll(info) * (abs(achieved - goal).sum(-1) > 0))
    assert {
        *train("ddpg-her", env, steps=50, hidden_layers=[8], final_episodes=1).policy.learner.sample()[
            "reward"
        ]
    } == {0, -2}
