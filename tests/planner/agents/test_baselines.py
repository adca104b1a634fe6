"""`model-knn`, `model-nn` and `qlearning`."""

import numpy as np
import pytest

from raycmax import Agent, GridModel, StepModel
from raycmax.learner.qlearning import DoubleQTargets, Greedy, q_values
from raycmax.learner.values.targets import Goals
from raycmax.planner.search.network import Layers, Network
from raycmax.planner.search.values import Residual
from tests.support import DETOUR, DOWN, LEFT, RIGHT, Floor, costs, run_floor

BASELINES = ["model-knn", "model-nn", "qlearning"]
OPEN = GridModel(np.ones((20, 20), bool))


def corrected(agent, state, action):
    view = agent.context.view(agent.strategy.rules()[0])
    return view.expand(np.array([state], float), np.zeros((1, 2)) - 5)[0][0, action].tolist()


def test_knn_takes_the_mean_error_of_that_actions_steps_within_the_radius():
    agent = Agent(OPEN, "model-knn", values="table")
    agent.observe([5, 5], 0, 1.0, [6, 9])  # 4 off
    agent.observe([5, 7], 0, 1.0, [6, 7])  # right
    assert corrected(agent, [5, 6], 0) == [6, 8]
    assert corrected(agent, [5, 2], 0) == [6, 6], "only the first is within 3"
    assert corrected(agent, [5, 1], 0) == [6, 1], "none is"
    assert corrected(agent, [5, 5], 2) == [5, 6], "another action"


def test_the_network_learns_where_an_action_goes_wrong():
    agent = Agent(OPEN, "model-nn", values="table", learning_rate=0.01)
    for x, y in np.random.default_rng(0).integers(2, 17, (120, 2)):
        agent.observe([x, y], 0, 1.0, [x + 1, y + 2 * (x >= 10)])
    assert corrected(agent, [14, 8], 0) == [15, 10]
    assert corrected(agent, [4, 8], 0) == [5, 8]


def test_without_snap_a_model_is_only_given_states_that_exist():
    agent = Agent(Floor("S.... ....G"), "model-knn", values="table")
    agent.observe([0, 0], RIGHT, 1.0, [4, 0])
    assert corrected(agent, [0, 0], RIGHT) == [4, 0], "the robot has been there"
    assert corrected(agent, [3, 0], RIGHT) == [4, 0]
    assert corrected(agent, [2, 1], RIGHT) == [3, 1], "not [6, 1], which is off the floor"


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("model-knn", {"radius": 0, "values": "table"}),
        ("model-knn", {"radius": 0, "values": "neural"}),
        ("qlearning", {"values": "table"}),
    ],
)
def test_a_hidden_wall_is_got_round(name, settings):
    assert run_floor(DETOUR, name, repetitions=1, **settings).succeeded


@pytest.mark.parametrize(("name", "values"), [("model-nn", "table"), ("qlearning", "neural")])
def test_the_networks_get_off_a_belt(name, values):
    """Not round a wall: one bump teaches a network that the action never works."""
    assert run_floor("S..<..G .......", name, values=values, repetitions=1, max_steps=100).succeeded


@pytest.mark.parametrize("name", BASELINES)
def test_each_works_on_float_states(name):
    model = StepModel(
        lambda x, a: x + (0.1, -0.1)[a], 2, heuristic=lambda x, g: 10 * abs(x - g)[0], resolution=0.1
    )
    agent, state = Agent(model, name, values="table"), np.zeros(1)
    while (action := agent.act(state, [0.6])) is not None and agent.steps < 50:
        reached = state + (0.2 if abs(state[0] - 0.2) < 0.01 else 0.1, -0.1)[action]
        agent.observe(state, action, 1.0, reached)
        state = reached
    assert action is None


@pytest.mark.parametrize("name", BASELINES)
def test_a_saved_baseline_goes_on_as_the_original_and_forgets_on_request(name, tmp_path):
    agent = Agent(Floor(DETOUR), name, learning_rate=0.02)
    for _ in range(12):
        agent.observe([1, 1], RIGHT, 1.0, [1, 1], goal=[6, 1])
    agent.save(tmp_path / "agent")
    twin, query = Agent.load(tmp_path / "agent", Floor(DETOUR)), ([[1, 1]], [[6, 1]])
    for one in (agent, twin):
        one.observe([1, 1], DOWN, 1.0, [1, 2])
    assert agent.lookahead(*query).values == twin.lookahead(*query).values > 5
    twin.forget()
    assert twin.lookahead(*query).values == 5


def test_greedy_q_tables_converge_to_the_real_optimum_without_a_search():
    result = run_floor(DETOUR, "qlearning", epsilon=0, repetitions=15)
    assert costs(result)[-1] == 10
    assert not any(done.expansions for done in result.repetitions)


def test_q_starts_at_the_models_cost_plus_h_and_the_route_follows_it():
    agent = Agent(Floor("S.G"), "qlearning")
    route = agent.route([0, 0], [2, 0])
    assert (route.actions.tolist(), route.cost, route.complete) == ([RIGHT, RIGHT], 2, True)
    values = q_values(agent.context.view(Greedy()), np.array([[1.0, 0]]), np.array([[2.0, 0]]))
    assert values.tolist() == [[1, np.inf, 3, np.inf]]


def test_epsilon_is_the_share_of_random_actions_among_the_allowed():
    agent = Agent(Floor("S.G"), "qlearning", values="table", epsilon=0.4)
    actions = np.array([agent.act([1, 0], [2, 0]) for _ in range(400)])
    assert set(actions) == {RIGHT, LEFT}
    assert (actions == LEFT).mean() == pytest.approx(0.2, abs=0.05)


def test_update_every_sets_how_often_the_network_is_fitted():
    agent = Agent(Floor(DETOUR), "qlearning", update_every=4, updates_per_step=2)
    for _ in range(9):
        agent.observe([1, 1], RIGHT, 1.0, [1, 1], goal=[6, 1])
    assert agent.context.learner.values.updates == 4


def test_the_online_network_chooses_the_next_action_and_the_target_network_values_it():
    agent = Agent(Floor("S....G"), "qlearning")
    agent.act([0, 0], [5, 0])

    def constant(*biases):
        layers = Layers((6, 4), np.append(np.zeros(24), biases))
        return Residual(Network(np.zeros(6, np.float32), np.ones(6, np.float32), 5.0, layers), 1.0)

    parts = {"action values": constant(9, 0, 0, 0), "target action values": constant(0, 0, 7, 0)}
    goals = Goals(np.array([[5.0, 0]]), np.zeros((1, 2)), np.array([False]))
    step = np.array([[1.0, 0]]), np.array([RIGHT]), np.ones(1), np.array([[2.0, 0]]), np.array([False])
    samples = DoubleQTargets(Greedy(), None, *step, goals)(agent.model, agent.context.snapshot(**parts))
    # From 2, the online network prefers left, which is worth 5 + 7. The pair itself starts at 4.
    assert samples.residuals.tolist() == [1 + 12 - 4]
