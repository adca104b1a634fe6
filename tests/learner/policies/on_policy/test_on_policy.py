import gymnasium
import numpy as np
import pytest
import torch

import raycmax
from raycmax.learner.policies.distributions import Categorical, Gaussian
from raycmax.learner.policies.on_policy.actor_critic import advantages_of
from raycmax.learner.policies.on_policy.ppo import clipped_gain, value_loss
from raycmax.learner.policies.on_policy.trpo import (
    conjugate_gradient,
    gain_and_divergence,
    line_search,
    trust_region_update,
)
from tests.learner.policies.support import CUE, MAZE, trained, trainer_of

ENVS = ["CartPole-v1", "Pendulum-v1"]


def collected(algorithm, env, **settings):
    """After an update, so that the statistics are in use."""
    trainer = trained(
        algorithm, env, steps=100, update_interval=100, max_episode_steps=25, epochs=1, **settings
    )
    return trainer.learner, trainer.sample(5, True)


@pytest.mark.parametrize(
    ("terminated", "wanted"), [(True, [1.8932, 1.31, 0.5]), (False, [2.12648, 1.634, 0.95])]
)
def test_advantages_tell_truncation_from_termination(terminated, wanted):
    assert advantages_of(np.ones(3), np.full(4, 0.5), terminated, 0.9, 0.8) == pytest.approx(wanted)


def test_the_distributions_are_pytorchs():
    a, b, c, d = torch.randn(4, 5, 3, generator=torch.Generator().manual_seed(0))
    theirs = torch.distributions
    normal = [theirs.Independent(theirs.Normal(mean, log.exp()), 1) for mean, log in ((a, b), (c, d))]
    for ours, wanted, actions in (
        ([Gaussian(a, b), Gaussian(c, d)], normal, c),
        (
            [Categorical(x.log_softmax(1)) for x in (a, c)],
            [theirs.Categorical(logits=x) for x in (a, c)],
            c.argmax(1),
        ),
    ):
        torch.testing.assert_close(ours[0].log_probability(actions), wanted[0].log_prob(actions))
        torch.testing.assert_close(ours[0].entropy(), wanted[0].entropy())
        torch.testing.assert_close(ours[0].divergence(ours[1]), theirs.kl_divergence(*wanted))


@pytest.mark.parametrize("units", [0, 8])
@pytest.mark.parametrize("env", ENVS)
def test_the_first_minibatch_has_ratio_one_and_batches_match_single_steps(env, units):
    learner, episodes = collected("ppo", env, recurrent_units=units, sequence_length=4)
    data = learner.agent.dataset(episodes)
    pieces = next(data.sequences.shuffled(learner.rng, 32))
    torch.testing.assert_close(learner.ratios(data, pieces)[0], torch.ones(len(pieces.rows)))
    while_acting = np.concatenate([episode["log_probability"] for episode in episodes])
    np.testing.assert_allclose(data.old_log_probabilities, while_acting, atol=1e-5)
    assert (data.advantages.mean().item(), data.advantages.std(correction=0).item()) == pytest.approx(
        (0, 1), abs=1e-5
    )


def test_recurrent_values_are_the_same_step_by_step_and_in_pieces():
    learner, episodes = collected(
        "ppo", ENVS[0], recurrent_units=8, sequence_length=4, normalise_values=False
    )
    data, critic, singly = learner.agent.dataset(episodes), learner.agent.critic.module, []
    for episode in episodes:
        memory = critic.blank(1)
        for inputs in torch.from_numpy(learner.agent.value_inputs(episode)):
            value, memory = critic(inputs[None], memory)
            singly.append(value.item())
    np.testing.assert_allclose(
        learner.agent.predicted_values(data, data.sequences).detach(), singly, atol=1e-5
    )
    np.testing.assert_allclose(data.old_values, singly, atol=1e-5)


def test_value_targets_are_returns_whatever_is_standardised():
    learner, episodes = collected("ppo", ENVS[0], gae_lambda=1, discount=1)
    fallen = [episode for episode in episodes if episode["terminated"][-1]]
    targets, returns = learner.agent.dataset(fallen).value_targets.numpy(), learner.agent.returns
    wanted = np.concatenate([np.arange(len(episode["reward"]), 0, -1) for episode in fallen])
    np.testing.assert_allclose(returns.mean + returns.spread * targets, wanted, atol=1e-3)


def test_clipped_rows_give_no_gradient():
    ratios = torch.tensor([1.3, 1.1, 1.3, 0.7]).requires_grad_()
    gain = clipped_gain(ratios, torch.tensor([1.0, 1, -1, -1]), 0.2)
    assert torch.autograd.grad(4 * gain, ratios)[0].tolist() == [0, 1, -1, 0]
    values, old, targets = torch.tensor([[3.0], [0.0], [4.0]])
    assert [value_loss(values, old, targets, clip).item() for clip in (None, 1.0)] == [1, 9]


def test_the_unclipped_action_is_kept_and_the_clipped_one_is_executed():
    trainer = trainer_of("ppo", ENVS[1], initial_sigma=3)
    assert abs(trainer.sample(1, True)[0]["action"]).max() > 3
    assert (
        abs(
            raycmax.TrainedPolicy(trainer.learner).rollout(gymnasium.make(ENVS[1]), explore=True)["action"]
        ).max()
        == 2
    )


class Dial(gymnasium.Env):
    """The first axis pays 2 at its centre and nothing at its bounds. The second axis has no bounds."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(np.float32([-2, -np.inf]), np.float32([2, np.inf]))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 2 - abs(action[0]), False, False, {}


def with_means_at(mean, algorithm, **settings):
    trainer = trainer_of(algorithm, Dial(), initial_sigma=0.3, max_episode_steps=32, **settings)
    *_, last = (
        part for name, part in trainer.learner.agent.actor.module.named_parameters() if "bias" in name
    )
    last.detach().fill_(mean)
    return trainer


@pytest.mark.training
@pytest.mark.parametrize(
    ("algorithm", "quick"), [("ppo", {"learning_rate": 0.03}), ("trpo", {"max_divergence": 0.3})]
)
def test_a_mean_whose_every_draw_is_clipped_comes_back(algorithm, quick):
    """Clipped draws earn 0, as a new critic expects. Any other reward would leave rounding errors as the
    advantages, and once standardised those walk the mean to wherever a CPU's last bits take it."""

    def final_return(**settings):
        pace = {"steps": 1280, "update_interval": 64, "epochs": 2, "gae_lambda": 0, "anneal": False}
        trainer = with_means_at(2.5, algorithm, entropy_weight=0, **pace, **quick, **settings)
        trainer.train(None, lambda record: None)
        return trainer.evaluate(1).mean_return

    assert final_return(bound_weight=0) == 0
    assert final_return() > 32


@pytest.mark.parametrize(("mean", "outside"), [(0.9, 0), (3, 2), (-3, 2)])
def test_only_the_distance_outside_a_real_bound_is_penalised(mean, outside):
    trainer = with_means_at(mean, "ppo", bound_weight=0.5)
    agent = trainer.learner.agent
    bonus = agent.exploration_bonus(agent.dataset(trainer.sample(1, True)).old)
    assert bonus.item() == pytest.approx(-0.5 * outside**2)


def test_conjugate_gradient_matches_a_dense_solve():
    root, wanted = torch.randn(7, 6, generator=torch.Generator().manual_seed(0)).double().split(6)
    matrix = root @ root.T + torch.eye(6)
    torch.testing.assert_close(
        conjugate_gradient(matrix.matmul, wanted[0], 10), torch.linalg.solve(matrix, wanted[0])
    )
    assert not conjugate_gradient(matrix.matmul, 0 * wanted[0], 10).any()


@pytest.mark.parametrize("settings", [{}, {"recurrent_units": 8}, {"critic": "linear"}])
@pytest.mark.parametrize("env", ENVS)
def test_a_trust_region_step_gains_within_its_bound(env, settings):
    learner, episodes = collected("trpo", env, entropy_weight=0, **settings)
    data = learner.agent.dataset(episodes)
    trust_region_update(learner.agent, episodes, learner.settings)
    gain, divergence = gain_and_divergence(learner.agent, data)
    assert gain > 1e-3
    assert 0.001 < divergence <= 0.01


@pytest.mark.parametrize("size", [-1.0, float("nan")])
def test_a_rejected_search_leaves_the_weights_as_they_were(size):
    learner, episodes = collected("trpo", ENVS[0])
    agent, before = learner.agent, learner.agent.actor.weights.clone()
    gain = gain_and_divergence(agent, data := agent.dataset(episodes))[0]
    assert line_search(agent, data, size * agent.actor.gradient(gain), gain.item(), 0.01, 11) == 0
    assert torch.equal(agent.actor.weights, before)


@pytest.mark.training
def test_only_memory_solves_the_cue():
    settings = {
        "env_option": {"delay": 2},
        "steps": 2500,
        "update_interval": 256,
        "learning_rate": 0.005,
        "final_episodes": 100,
    }
    with_memory, without = (
        raycmax.train("ppo", CUE, recurrent_units=n, **settings).success_rate for n in (8, 0)
    )
    assert with_memory > 0.95
    assert 0.35 < without < 0.65


@pytest.mark.training
@pytest.mark.parametrize("algorithm", ["ppo", "trpo"])
def test_cartpole_is_balanced_for_longer(algorithm):
    """Where one training ends depends on the CPU's last bits, and may be not far above the bar."""
    settings = {"steps": 5000, "update_interval": 512, "final_episodes": 3}
    returns = [raycmax.train(algorithm, ENVS[0], seed=seed, **settings).mean_return for seed in range(3)]
    assert np.median(returns) > 100


def test_a_rollout_starts_where_asked_gives_probabilities_and_leaves_statistics_alone():
    learner, env = collected("ppo", MAZE)[0], gymnasium.make(MAZE)
    policy, count = raycmax.TrainedPolicy(learner), learner.agent.policy_inputs.normaliser.count
    likeliest = policy.rollout(env, options={"place": (2, 2)})
    assert likeliest["observation"][0].tolist() == [0, 0, 2, 2]
    np.testing.assert_allclose(likeliest["action"], likeliest["mean"])
    sampled = policy.acting(sampled_evaluation=True).rollout(env)
    assert not np.allclose(sampled["action"], sampled["mean"])
    assert learner.agent.policy_inputs.normaliser.count == count
    chances = raycmax.TrainedPolicy(collected("ppo", ENVS[0])[0]).rollout(gymnasium.make(ENVS[0]))
    assert (chances["probabilities"].argmax(axis=1) == chances["action"]).all()
    assert chances["probabilities"].sum(axis=1) == pytest.approx(1)
