import numpy as np
import pytest

import raycmax
from raycmax.planner.agents.papers import beta_after
from raycmax.planner.settings import PlannerSettings
from tests.support import DETOUR, RIGHT, Floor, RealFloor, costs, random_floor, run_floor

# The only route steps off `>`, where the model is wrong, and the hidden walls keep the model optimistic.
ONLY_THROUGH_AN_ERROR = """
    S.x.#....
    ..x.>..x.
    ....#..xG
"""


@pytest.mark.parametrize("seed", range(12))
def test_cmax_finishes_within_its_bound(seed):
    picture = random_floor(seed)
    env, model = RealFloor(picture), Floor(picture)
    states = int(model.free.sum())
    with raycmax.Agent(model, "cmax", values="table", expansions=states) as agent:
        state, steps = env.start, 0
        while (action := agent.act(state, env.goal)) is not None:
            reached, cost = env.move(state, action)
            agent.observe(state, action, cost, reached)
            state, steps = reached, steps + 1
            assert steps <= states * (len(agent.discrepancies()) + 1)
        assert all(found.tries == 1 for found in agent.discrepancies())


def test_rtaa_never_notices():
    assert costs(run_floor(DETOUR, "rtaa", repetitions=2, max_steps=50)) == ["step-limit"] * 2


def test_cmax_is_stuck_where_the_only_route_crosses_an_incorrect_pair():
    assert costs(run_floor(ONLY_THROUGH_AN_ERROR, "cmax", expansions=50, repetitions=3))[1:] == ["stuck"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["cmaxpp", "acmaxpp"])
@pytest.mark.parametrize("expansions", [1, 5, 50])
def test_experience_converges_to_the_real_optimum_through_an_incorrect_pair(agent, expansions):
    real = costs(run_floor(ONLY_THROUGH_AN_ERROR, agent, expansions=expansions, repetitions=60))
    assert all(isinstance(cost, float) for cost in real)
    assert real[-3:] == [RealFloor(ONLY_THROUGH_AN_ERROR).optimum()] * 3


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["cmaxpp", "acmaxpp"])
@pytest.mark.parametrize("seed", range(4))
def test_experience_converges_on_random_floors(agent, seed):
    picture = random_floor(seed, size=5)
    assert costs(run_floor(picture, agent, expansions=25, repetitions=60))[-1] == RealFloor(picture).optimum()


@pytest.mark.training
@pytest.mark.parametrize("agent", ["cmax", "cmaxpp", "acmaxpp"])
@pytest.mark.parametrize("cost", [1.0, 1000.0])
def test_neural_agents_get_round_a_hidden_wall_whatever_a_move_costs(agent, cost):
    result = run_floor(DETOUR, agent, cost, values="neural", radius=0, repetitions=3, max_steps=150)
    assert result.succeeded
    assert (result.settings["clip"], result.settings["penalty"]) == (20 * cost, 100 * cost)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("exponential", [4, 2, 0.125, 0]),
        ("linear", [4, 3.5, 1.5, 0]),
        ("time", [4, 2, 2 / 3, 0]),
        ("step", [4, 4, 3.5, 0]),
    ],
)
def test_beta_schedules(schedule, expected):
    settings = PlannerSettings(beta_schedule=schedule)
    assert [beta_after(n, settings) for n in (0, 1, 5, 10**6)] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("beta", "search"), [(4, "cmax"), (0, "cmaxpp")])
def test_beta_decides_which_search_is_followed(beta, search):
    agent = raycmax.Agent(Floor(DETOUR), "acmaxpp", values="table", expansions=50, beta=beta)
    agent.observe([1, 1], RIGHT, 1.0, [1, 1], goal=[6, 1])
    action = agent.act([1, 1], [6, 1])
    assert agent.observe([1, 1], action, 1.0, [1, 1]).search == search


def test_a_dead_end_is_stuck_and_the_run_goes_on():
    assert costs(run_floor("S.#G", "cmaxpp", repetitions=2)) == ["stuck"] * 2


def test_a_goal_threshold_widens_the_goal_and_lowers_the_heuristic():
    agent = raycmax.Agent(Floor("S......G"), "cmax", values="table", goal_threshold=2, expansions=1)
    assert agent.act([5, 0], [7, 0]) is None
    assert agent.lookahead([[0, 0]], [[7, 0]]).values[0] == 5


class Dial:
    periods = 2 * np.pi
    step = np.pi / 6

    def successors(self, states):
        return states[:, None] + np.array([[self.step], [-self.step]]), np.ones((len(states), 2))

    def heuristic(self, states, goals):
        return np.zeros(len(states))

    def is_goal(self, states, goals):
        return np.cos(states - goals)[:, 0] > 0.999


def test_axes_wrap_in_the_search_in_predictions_and_in_the_radius():
    agent = raycmax.Agent(Dial(), "cmax", values="table", expansions=100, radius=1)
    assert agent.lookahead([[0.0]], [[0.2]]).expansions[0] == 12  # one turn, then a dead end
    assert not agent.observe([0.0], 1, 1.0, [11 * Dial.step]).discrepancy
    agent.observe([0.0], 0, 1.0, [0.0])
    near = agent.context.experience.incorrect.contains(Dial.step * np.array([[11.0], [10.0], [25.0]]))
    assert near.tolist() == [[True, False], [False, False], [True, False]]
