import gymnasium
import numpy as np
import pytest

import raycmax
from raycmax import Agent, InputError, TableModel
from raycmax.planner.model.adapters.transitions import Transitions
from raycmax.planner.search import lookahead


def chain(states, reward=-1):
    """Action 0 goes back and action 1 on, to the last state."""
    return [
        [[(1.0, max(s - 1, 0), -1, False)], [(1.0, min(s + 1, states - 1), reward, s >= states - 2)]]
        for s in range(states)
    ]


@pytest.mark.parametrize(
    ("env_id", "noise"),
    [("FrozenLake-v1", "is_slippery"), ("CliffWalking-v1", "is_slippery"), ("Taxi-v4", "is_rainy")],
)
def test_a_noisy_table_gives_the_intended_moves(env_id, noise):
    noisy, calm = (TableModel(gymnasium.make(env_id, **{noise: on}).unwrapped.P) for on in (True, False))
    assert np.array_equal(noisy.next_states, calm.next_states)
    assert np.array_equal(noisy.costs, calm.costs)


def test_a_hole_can_be_entered_but_not_left():
    model = TableModel(gymnasium.make("FrozenLake-v1"))
    next_states, costs = model.successors(np.array([[1], [5]]))
    assert (next_states[0, 1, 0], costs.tolist()) == (5, [[1] * 4, [np.inf] * 4])
    assert model.goal.tolist() == [15]
    assert model.heuristic(np.array([[0], [5], [15]]), np.array([[15]] * 3)).tolist() == [6, np.inf, 0]


def test_a_fall_back_to_an_ordinary_state_is_forbidden():
    table = chain(4)
    table[2][0] = [(1.0, 0, -100, True)]
    model = TableModel(table)
    assert model.costs.tolist() == [[1, 1], [1, 1], [np.inf, 1], [np.inf, np.inf]]


def test_taxi_has_four_successes_and_its_prize_costs_a_step():
    env = gymnasium.make("Taxi-v4").unwrapped
    model = TableModel(env, step_cost=2)
    assert {env.decode(state) for state in model.successes} == {(*at, i, i) for i, at in enumerate(env.locs)}
    assert model.costs[env.encode(0, 0, 4, 0)].tolist() == [1, 1, 1, 1, 10, 2]
    states = np.array([[env.encode(0, 0, 0, 0)], [env.encode(2, 0, 0, 2)]])
    assert model.is_goal(states, np.tile(model.goal, (2, 1))).tolist() == [True, False]
    assert model.heuristic(states, np.tile(model.goal, (2, 1))).tolist() == [0, 2 + 1 + 4 + 2]


@pytest.mark.parametrize(("states", "backwards"), [(50, 10), (1100, 0)])
def test_any_state_can_be_the_goal(states, backwards):
    model = TableModel(chain(states))
    assert model.heuristic(np.array([[10], [30]]), np.array([[20], [20]])).tolist() == [10, backwards]
    raycmax.check_model(model, [[0], [40], [3]], [[20], [20], [-1]])
    assert Agent(model, "rtaa", values="table").route([30], [20]).cost == 10


def test_the_compiled_search_is_used_and_agrees_with_the_other(monkeypatch):
    calls, search = [], lookahead.search_compiled
    monkeypatch.setattr(lookahead, "search_compiled", lambda *given: calls.append(1) or search(*given))

    def trace(wrap):
        env = gymnasium.make("Taxi-v4", is_rainy=True)
        result = raycmax.run(env, wrap(TableModel(env)), "cmaxpp", values="table", repetitions=4)
        return [(done.outcome, done.cost, done.expansions) for done in result.repetitions]

    plain = trace(raycmax.CachedModel)
    assert not calls
    assert trace(lambda model: model) == plain
    assert calls


def test_networks_learn_on_a_table_with_dead_ends():
    env = gymnasium.make("FrozenLake-v1", success_rate=0.8)
    model = TableModel(env)
    features = model.features(np.arange(16)[:, None], np.full((16, 1), 15))
    assert len(np.unique(features, axis=0)) == 16
    with Agent(model, "cmaxpp") as agent:
        for seed in range(3):
            state, ended = env.reset(seed=seed)[0], False
            while not ended:
                reached, _, ended, *_ = env.step(action := agent.act(state, model.goal))
                assert np.isfinite(
                    [*agent.observe(state, action, None, reached, ended).losses.values()]
                ).all()
                state = reached
            agent.end_repetition("aborted")
        assert np.isfinite(agent.lookahead([[0]], [[15]]).values[0])


def test_expected_costs_by_hand():
    # From 0, the gamble costs 1 and works one time in four; the sure way costs 5; state 2 is a hole.
    gamble, sure = [(0.25, 1, -1, True), (0.75, 0, -1, False)], [(1.0, 1, -5, True)]
    risky, ended = [(0.99, 1, -1, True), (0.01, 2, -9, True)], [[[(1.0, s, 0, True)]] * 2 for s in (1, 2)]
    for actions, wanted in (([gamble, sure], 4), ([risky, sure], 5), ([risky, risky], np.inf)):
        costs = Transitions([actions, *ended]).least_expected_costs(1.0)
        assert costs.tolist() == pytest.approx([wanted, 0, np.inf])


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([(1.0, 9, -1, False)], r"P\[1\]\[0\].*there are 4 states"),
        ([(0.5, 0, -1, False)], r"P\[1\]\[0\].*probabilities are \[0.5\]"),
        ([(1.0, 0, -1)], r"P\[1\]\[0\].*must list"),
        ([], r"P\[1\]\[0\]"),
        ([(1.0, 0, 3, False)], "reward 3.0 away from the goal"),
    ],
)
def test_a_fault_in_a_table_is_named(outcomes, message):
    table = chain(4)
    table[1][0] = outcomes
    with pytest.raises(InputError, match=message):
        TableModel(table)


@pytest.mark.parametrize("name", ["memory", "cmaxpp"])
@pytest.mark.parametrize(("state", "goal"), [([4], [3]), ([-1], [3]), ([0], [4]), ([0, 0], [3])])
def test_a_state_outside_the_table_is_refused(name, state, goal):
    with pytest.raises(InputError, match=r"states are 0 to 3|one number"):
        Agent(TableModel(chain(4)), name, values="table").act(state, goal)


def test_one_pair_with_many_outcomes_takes_no_room_from_the_others():
    count = 3000
    table = [[[(1.0, max(state - 1, 0), -1, state <= 1)]] for state in range(count)]
    table[-1] = [[(1 / (count - 1), state, -1, state == 0) for state in range(count - 1)]]
    transitions = Transitions(table)
    assert transitions.chances.size == 2 * (count - 1)
    assert transitions.least_expected_costs(1.0)[-1] == pytest.approx(count / 2)
