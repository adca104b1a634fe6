import numpy as np
import pytest

from raycmax import Agent
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.residual import ResidualTrainer
from raycmax.learner.values.targets import ActionValueTargets, Goals, Rollout, Samples, ValueTargets
from raycmax.planner.search.lockstep import Limits
from tests.support import DETOUR, RIGHT, Floor, run_floor

WALL = "S#G .#. ..."


def perform(agent, task):
    return task(agent.model, agent.context.snapshot())


def fixed(*goals):
    return Goals(np.array(goals, float), np.array(goals, float), np.zeros(len(goals), bool))


@pytest.mark.parametrize(("clip", "expected"), [(20, [4, 2, 0, 0, 0, 0]), (3, [3, 2, 0, 0, 0, 0])])
def test_every_expanded_state_gives_a_clipped_residual(clip, expected):
    agent = Agent(Floor(WALL), "rtaa", clip=clip)
    agent.act([0, 0], [2, 0])
    samples = perform(agent, ValueTargets(agent.strategy, Limits(50), np.zeros((1, 2)), fixed([2, 0])))
    assert samples.residuals.tolist() == expected


@pytest.mark.parametrize(("limits", "stall"), [(None, 1), (Limits(50), 5)])
def test_q_targets_are_the_cost_plus_the_next_value_and_zero_at_the_goal(limits, stall):
    agent = Agent(Floor(WALL), "cmaxpp")
    agent.act([0, 0], [2, 0])
    states, reached = np.array([[0.0, 0], [2, 1], [1, 2]]), np.array([[0.0, 0], [2, 0], [2, 2]])
    falls = np.array([False, False, True])
    task = ActionValueTargets(
        agent.strategy,
        limits,
        states,
        np.arange(3),
        np.array([1, 2.5, 1]),
        reached,
        falls,
        fixed(*[[2, 0]] * 3),
    )
    assert perform(agent, task).residuals.tolist() == [stall, 1.5, 20]


def test_hindsight_goals_are_used_only_where_the_model_accepts_them():
    class Fixed(Floor):
        def is_goal(self, states, goals):
            return (states == [2, 0]).all(axis=1)

    goals = Goals(np.array([[2.0, 0]] * 2), np.array([[0.0, 1]] * 2), np.array([True, False]))
    for model, expected in ((Floor(WALL), [[0, 1], [2, 0]]), (Fixed(WALL), [[2, 0], [2, 0]])):
        agent = Agent(model, "rtaa", values="table")
        agent.act([0, 0], [2, 0])
        assert goals.resolve(agent.context.model).tolist() == expected


def test_a_rollout_stops_at_an_experience_leaf():
    agent = Agent(Floor("S.....G"), "cmaxpp", radius=0)
    agent.observe([3, 0], RIGHT, 1.0, [5, 0])
    agent.act([0, 0], [6, 0])
    states = perform(agent, Rollout(agent.strategy, Limits(5), np.zeros(2), np.array([6.0, 0]), 10))
    assert states[:, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.training
def test_a_trainer_fits_the_chosen_outputs_and_exports_what_it_computes():
    rng = np.random.default_rng(0)
    trainer = ResidualTrainer(3, 2, LearnerSettings(), rng)
    features, outputs = rng.normal(5, 2, (256, 3)).astype(np.float32), rng.integers(0, 2, 256)
    targets = 100 * np.where(outputs, np.abs(features[:, 0] - 5), 3)
    assert not trainer.export(100)[0].network(features).any()
    for _ in range(300):
        before = trainer.target
        trainer.fit([Samples(features, targets, outputs)], cost_scale=100)
    exported = trainer.export(100)[0].network(features)
    assert np.abs(100 * exported[np.arange(256), outputs] - targets).mean() < 10
    computed = trainer.architecture.forward(trainer.normaliser(features))[0]
    np.testing.assert_allclose(exported, computed, atol=1e-4)
    np.testing.assert_allclose(trainer.target, (before + trainer.weights) / 2, atol=1e-6)


@pytest.mark.training
def test_lookahead_q_targets_learn_the_detour():
    assert run_floor(
        DETOUR, "cmaxpp", values="neural", q_target="lookahead", radius=0, repetitions=2
    ).succeeded
