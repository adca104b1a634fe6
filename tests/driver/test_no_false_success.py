"""A task counts as done only if it was, and one that cannot be done says why."""

import numpy as np
import pytest

import raycmax
from raycmax import Agent, ModelError, StepModel, Stuck
from raycmax.driver.cli.progress import summary
from tests.support import DETOUR, MOVES, RIGHT, Floor, RealFloor


def walker(length, **options):
    return StepModel(lambda state, action: state + length * MOVES[action], 4, **options)


def manhattan(state, goal):
    return 10 * np.abs(state - goal).sum()


def test_a_repetition_that_ends_elsewhere_is_aborted(tmp_path):
    agent = Agent(Floor("S.G"), values="table")
    outcomes = [agent.end_repetition().outcome]
    agent.act([0, 0], [2, 0])
    outcomes.append(agent.end_repetition().outcome)
    agent.observe([0, 0], RIGHT, 1, [1, 0])
    outcomes.append(agent.end_repetition().outcome)
    assert outcomes == ["aborted"] * 3

    agent.observe([1, 0], RIGHT, 1, [2, 0])
    agent.save(tmp_path / "agent")
    assert agent.end_repetition().outcome == "goal"
    assert agent.end_repetition().outcome == "aborted"
    assert Agent.load(tmp_path / "agent", Floor("S.G")).end_repetition().outcome == "goal"
    assert agent.act([2, 0], [2, 0]) is None
    assert agent.end_repetition().outcome == "goal"
    assert agent.end_repetition("goal").outcome == "goal"


def test_a_threshold_needs_a_heuristic():
    for model in (walker(0.1), raycmax.CachedModel(walker(0.1))):
        with pytest.raises(ModelError, match="every state would count as the goal"):
            Agent(model, values="table", goal_threshold=0.5).act([0.0, 0.0], [1.0, 0.0])
    agent = Agent(walker(0.1, heuristic=manhattan), values="table", goal_threshold=0.5)
    assert agent.act([0.0, 0.0], [1.0, 0.0]) == RIGHT


def test_microscopic_moves_need_their_scale():
    start, goal = [0.0, 0.0], [5e-6, 0.0]
    with pytest.raises(ModelError, match="too short for the default goal test"):
        Agent(walker(1e-6), values="table").act(start, goal)
    with pytest.raises(ModelError, match="too short for the default goal test"):
        raycmax.check_model(walker(1e-6), start, goal)
    assert Agent(walker(1e-6, scales=1e-6), values="table").route(start, goal).actions.tolist() == [RIGHT] * 5


def test_a_goal_between_the_states_is_pointed_out_once(caplog):
    agent = Agent(walker(0.1, heuristic=manhattan), values="table", expansions=1000)
    for goal in ([0.33, 0.0], [0.0, 0.33]):
        agent.act([0.0, 0.0], goal)
    [warning] = caplog.messages
    assert "ends at the goal [0.33, 0.0]; the nearest state is [0.3, 0.0]" in warning


def test_a_goal_behind_a_wall_is_no_near_miss(caplog):
    with pytest.raises(Stuck):
        Agent(Floor("S. .# #G"), values="table").act([0, 0], [1, 2])
    assert not caplog.messages


def test_the_summary_does_not_rate_the_survivors_alone():
    env, model = (kind(DETOUR) for kind in (RealFloor, Floor))
    result = raycmax.run(env, model, values="table", repetitions=6, max_steps=11, optimal_cost=10)
    assert 0 < [done.outcome for done in result.repetitions].count("goal") < 6
    assert summary(result).endswith("The real optimum is 10.00.")
