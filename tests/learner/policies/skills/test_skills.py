import copy
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch

import raycmax
from raycmax import InputError
from raycmax.learner.policies.reward_settings import HaarSettings
from raycmax.learner.policies.skills.haar import decisions_of, skill_rewards
from raycmax.worlds.toy.point_maze import FENCE, GOAL, GOAL_RADIUS, moved
from tests.learner.policies.support import MAZE, learner_of, trained, trainer_of

OPEN = {"task": "speed"}


@pytest.fixture(scope="module")
def skills(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skills")
    settings = {
        "skills": 4,
        "update_interval": 960,
        "critic": "linear",
        "hidden_layers": [16],
        "max_divergence": 0.05,
    }
    return folder, raycmax.train("snn4hrl", MAZE, env_option=OPEN, steps=24_000, out=folder, **settings)


def staying(skill, place):
    seen = np.tile([0.0, 0, place, 0], (3, 1))
    return {
        "observation": seen * 0,
        "next_observation": seen,
        "context": np.eye(4)[[skill] * 3],
        "reward": np.ones(3),
    }


@pytest.mark.parametrize(
    ("places", "settings", "bonus"),
    [
        ([0, 1, 2, 3], {}, 0),
        ([1, 1, 1, 1], {}, 0.05 * np.log(1 / 4)),
        (
            [2, -2, 2, -2],
            {"visitation_weight": 0, "novelty_weight": 1, "distance_weight": 3, "survival_bonus": 7},
            6**-0.5 + 13,
        ),
    ],
)
def test_the_visitation_bonus_leaves_the_true_rewards_alone(places, settings, bonus):
    episodes = [staying(*pair) for pair in enumerate(places)]
    before = copy.deepcopy(episodes)
    for paid in learner_of("snn4hrl", MAZE, OPEN, skills=4, **settings).with_bonuses(episodes):
        assert paid["reward"] == pytest.approx(1 + bonus)
    np.testing.assert_equal(episodes, before)


def test_the_policy_reads_the_body_the_code_and_their_products():
    inputs = learner_of("snn4hrl", MAZE, OPEN, skills=2).agent.policy_inputs
    assert inputs({"observation": np.array([[2, 3, 9, 9]]), "context": np.array([[0, 1]])}).tolist() == [
        [2, 3, 0, 1, 0, 2, 0, 3]
    ]


@pytest.mark.parametrize(
    "settings", [{}, {"regressor_units": 4, "regressor_noise": 0.1, "regressor_actions": [0]}]
)
@pytest.mark.parametrize(("places", "bound"), [([0, 1, 2, 3], np.log(4)), ([1, 1, 1, 1], 0)])
def test_the_regressor_bounds_the_information(places, bound, settings):
    learner = learner_of("snn4hrl", MAZE, OPEN, skills=4, regressor_weight=1, learning_rate=0.02, **settings)
    episodes = [staying(*pair) | {"action": np.zeros((3, 2))} for pair in enumerate(places)]
    for _ in range(30):
        learner.bonuses["LatentRegressor"].fit(episodes)
    assert learner.bonuses["LatentRegressor"].rewards(episodes).mean() + np.log(4) == pytest.approx(
        bound, abs=0.1
    )


def test_a_bonus_of_ones_own_is_logged_apart_from_the_true_return():
    class Constant(raycmax.Bonus):
        weight = 2.0

        def rewards(self, episodes):
            return np.full(sum(len(episode["reward"]) for episode in episodes), 50)

    [record] = trained("snn4hrl", MAZE, OPEN, plugins=[Constant], steps=240, update_interval=240).progress
    assert record.figures["bonus: Constant"] == 100
    assert record.mean_return < 4


def test_skills_can_be_told_apart_by_where_they_end(skills):
    assert skills[1].findings["skills_recognised"] > 0.9
    untrained = raycmax.train("snn4hrl", MAZE, env_option=OPEN, steps=0, skills=4)
    assert untrained.findings["skills_recognised"] < 0.5


SEGMENTS = {
    "chosen": np.arange(7) % 3 == 0,
    "skill": np.array([1, 1, 1, 0, 0, 0, 2]),
    "reward": np.array([1.0, 1, 1, 2, 2, 2, 100]),
    "observation": np.arange(7),
    "next_observation": np.arange(1, 8),
    "terminated": np.arange(7) == 6,
    "truncated": np.zeros(7, bool),
}
VALUES = np.array([10.0, 20, 40, 80])


def test_the_manager_sees_segments_with_a_short_last_one():
    seen = {name: column.tolist() for name, column in decisions_of(SEGMENTS).items()}
    assert (seen["observation"], seen["next_observation"], seen["action"]) == (
        [0, 3, 6],
        [3, 6, 7],
        [1, 0, 2],
    )
    assert (seen["reward"], seen["terminated"]) == ([3, 6, 100], [False, False, True])


def test_each_segments_rewards_sum_to_the_managers_advantage():
    rewards = skill_rewards(SEGMENTS, VALUES, HaarSettings(manager_discount=0.5), True)
    assert np.add.reduceat(rewards, [0, 3, 6]) == pytest.approx([3 + 10 - 10, 6 + 20 - 20, 100 - 40])


def test_the_simpler_form_telescopes_and_the_external_one_is_the_environments():
    rewards = skill_rewards(
        SEGMENTS, VALUES, HaarSettings(skill_reward="value-difference", goal_prize=99), True
    )
    assert (rewards[:6].sum(), rewards[6]) == pytest.approx((40 - 10, 1))
    assert skill_rewards(SEGMENTS, VALUES, HaarSettings(skill_reward="external"), True) is SEGMENTS["reward"]


@pytest.mark.parametrize("mode", ["frozen", "advantage"])
def test_skills_start_warm_and_only_frozen_ones_stay_the_same(skills, mode):
    settings = {
        "env_option": OPEN,
        "steps": 400,
        "update_interval": 200,
        "max_episode_steps": 50,
        "final_episodes": 1,
    }
    learner = raycmax.train("haar", MAZE, start_from=skills[0], skill_reward=mode, **settings).policy.learner
    source = skills[1].policy.learner.agent
    assert torch.equal(learner.agent.actor.weights, source.actor.weights) == (mode == "frozen")
    assert torch.cosine_similarity(learner.agent.actor.weights, source.actor.weights, 0) > 0.9
    assert (learner.agent.policy_inputs.normaliser.count == source.policy_inputs.normaliser.count) == (
        mode == "frozen"
    )


def test_both_levels_start_warm_only_from_a_hierarchy(skills, tmp_path):
    short = {"env_option": OPEN, "update_interval": 100, "max_episode_steps": 50, "final_episodes": 1}
    first = raycmax.train("haar", MAZE, steps=100, out=tmp_path, **short).policy.learner
    second = raycmax.train(
        "haar", MAZE, steps=0, start_from=tmp_path, warm_start="both", **short
    ).policy.learner
    assert torch.equal(first.manager.actor.weights, second.manager.actor.weights)
    with pytest.raises(InputError, match="no manager"):
        raycmax.train("haar", MAZE, start_from=skills[0], warm_start="both")
    with pytest.raises(InputError, match="must fit"):
        raycmax.train("haar", MAZE, start_from=skills[0], skills=5)


def test_the_pool_includes_the_last_batch_and_is_then_emptied():
    trainer, seen = (
        trainer_of("haar", MAZE, OPEN, steps=300, update_interval=100, max_episode_steps=50, manager_every=2),
        [],
    )
    manager = trainer.learner.manager
    dataset = manager.dataset
    manager.dataset = lambda episodes: seen.append(len(episodes)) or dataset(episodes)
    trainer.train(None, lambda record: None)
    assert (seen, len(trainer.learner.pooled)) == ([4], 2)


def test_a_batch_in_which_nothing_happened_changes_neither_level():
    fresh, lost = (
        trained("haar", MAZE, steps=steps, update_interval=20, max_episode_steps=5).learner
        for steps in (0, 40)
    )
    assert lost.updates == 2
    assert all(
        torch.equal(network.weights, fresh.networks[name].weights) for name, network in lost.networks.items()
    )


def test_the_skill_length_anneals_to_its_end():
    trainer, lengths = trainer_of("haar", MAZE, first_skill_length=100), []
    for trainer.learner.updates in (0, 50, 100, 999):
        lengths.append(np.flatnonzero(trainer.sample(1, False)[0]["chosen"])[1])
    assert lengths == [100, 31, 10, 10]


def test_the_planner_gets_round_a_hidden_wall_with_skills_as_its_actions(skills):
    """Four briefly trained skills need not cover all directions, so two plain moves go with them."""
    plain = [[[0, 1]] * 5, [[-1, 0]] * 5]
    env = raycmax.SkillActions(gymnasium.make(MAZE, start_noise=0), skills[1].policy, 5, plain)
    model = env.step_model(
        partial(moved, walls=FENCE),
        heuristic=lambda state, goal: 10 * max(0, np.linalg.norm(state[2:] - goal) - GOAL_RADIUS),
        is_goal=lambda state, goal: np.linalg.norm(state[2:] - goal) <= GOAL_RADIUS,
        achieved_goal=lambda state: state[2:],
        resolution=[1, 1, 0.2, 0.2],
    )
    start = env.reset()[0]
    np.testing.assert_allclose(model.successors(start[None])[0][0, 1], env.step(1)[0], atol=1e-6)
    result = raycmax.run(env, model, goal=GOAL, repetitions=10, values="table")
    assert result.succeeded
    assert result.repetitions[0].discrepancies > 0
    assert min(done.cost for done in result.repetitions) < result.repetitions[0].cost
