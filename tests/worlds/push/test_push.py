import pickle

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import raycmax
from raycmax.worlds.push.world import PushEnv, PushModel, make_push


def test_the_finger_pushes_the_block_one_cell_and_the_edges_are_forbidden():
    states = np.array([[8, 10, 10, 10], [8, 11, 10, 10], [8, 12, 10, 10], [25, 0, 27, 2], [25, 9, 27, 9]])
    reached, costs = PushModel().successors(states)
    assert reached[:3, 0].tolist() == [[9, 10, 11, 10], [9, 11, 11, 10], [9, 12, 10, 10]]
    assert reached[0, 2].tolist() == [7, 10, 10, 10], "it never pulls"
    assert (costs[3, 3], costs[4, 0]) == (np.inf, np.inf)


def test_an_obstacle_stops_the_real_block_only():
    env = PushEnv(np.array([8, 10, 10, 10]), np.array([20, 10]), np.array([[14.5, 10, 1, 3, 0]]))
    env.reset()
    assert [env.step(0)[0]["observation"][2] for _ in range(4)] == [11, 12, 12, 12]
    assert PushModel().successors(np.array([[10, 10, 12, 10]]))[0][0, 0, 2] == 13


def test_without_obstacles_the_model_is_right_and_the_heuristic_a_lower_bound():
    problem = make_push(1, obstacles=0)
    [done] = raycmax.run(problem, agent="replan", repetitions=1).repetitions
    estimate = problem.model.heuristic(problem.env.start[None], problem.env.goal[None])[0]
    assert (done.outcome, done.discrepancies) == ("goal", 0)
    assert estimate <= done.cost <= estimate + 4


def test_the_model_is_sound_and_travels():
    problem = make_push(0)
    raycmax.check_model(pickle.loads(pickle.dumps(problem.model)), [problem.env.start], [problem.env.goal])
    check_env(problem.env, skip_render_check=True)


@pytest.mark.parametrize("agent", ["memory", "cmax"])
def test_the_block_gets_round_the_obstacles(agent):
    [done] = raycmax.run(make_push(104), agent=agent, repetitions=1, values="table").repetitions
    assert done.outcome == "goal"
    assert done.discrepancies
