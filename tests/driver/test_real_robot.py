"""A robot that is interrupted, overridden and restarted."""

from contextlib import suppress

import numpy as np
import pytest

from raycmax import Agent, Stuck
from tests.support import DETOUR, DOWN, LEFT, MOVES, RIGHT, UP, Floor, RealFloor

START, GOAL = np.array([0, 1]), np.array([6, 1])
REAL = RealFloor(DETOUR)


@pytest.fixture(params=["memory", "cmaxpp"])
def make(request):
    settings = {"values": "table", "expansions": 50, "retry_budget": 0}
    return lambda picture=DETOUR: Agent(Floor(picture), request.param, **settings)


def drive(agent, world=REAL, meddle=lambda state: None):
    """One repetition, as a log of (state, action, cost, next state)."""
    state, log = world.start, []
    while meddle(state) or (action := agent.act(state, world.goal)) is not None:
        reached, cost = world.move(state, action)
        agent.observe(state, action, cost, reached)
        log.append((state.tolist(), action, cost, reached.tolist()))
        state = reached
        assert len(log) < 200
    agent.end_repetition()
    return log


def blocked(agent):
    return sorted((*wrong.state.tolist(), wrong.action) for wrong in agent.discrepancies())


def test_moves_that_were_never_made_teach_nothing(make):
    plain, interrupted = make(), make()

    def meddle(state):
        interrupted.act(state, GOAL)
        with suppress(Stuck):
            interrupted.act(state, GOAL, allowed=[False, True, False, True])

    for _ in range(5):
        assert drive(interrupted, meddle=meddle) == drive(plain)


def test_a_robot_that_was_carried_off_goes_on_from_there(make):
    agent = make()
    assert agent.act(START, GOAL) == RIGHT
    assert agent.act([6, 3], GOAL) == UP
    assert not agent.observe([6, 3], UP, None, [6, 2]).discrepancy
    assert agent.end_repetition("aborted").steps == 1
    assert not agent.discrepancies()
    assert drive(agent)[-1][3] == GOAL.tolist()


def test_the_goal_may_change_at_any_step(make):
    agent = make()
    agent.observe([1, 1], agent.act([1, 1], GOAL), 1, [1, 1])
    assert agent.act([1, 1], [0, 1]) == LEFT
    assert agent.act([1, 1], [1, 1]) is None
    assert drive(agent)[-1][3] == GOAL.tolist()


def test_an_operators_move_is_learned_like_the_agents_own(make):
    agent = make()
    assert agent.act([1, 1], [1, 3]) == DOWN
    record = agent.observe([1, 1], RIGHT, 1, [1, 1])
    assert (record.action, record.discrepancy, record.blocked) == (RIGHT, True, True)
    assert blocked(agent) == [(1, 1, RIGHT)]


def test_what_the_model_forbids_stays_forbidden(make):
    agent = make("S#G ...")
    agent.observe([0, 0], RIGHT, 1, [1, 0], goal=[2, 0])
    agent.observe([1, 0], RIGHT, 1, [2, 0])
    agent.end_repetition()
    assert len(drive(agent, RealFloor("S.G ..."))) == 4
    with pytest.raises(Stuck):
        agent.act([0, 0], [2, 0], allowed=[True, False, False, False])


def test_a_replayed_log_teaches_what_living_it_did(make):
    lived, replayed = make(), make()
    for _ in range(10):
        for step in drive(lived):
            replayed.observe(*step, goal=GOAL)
        replayed.end_repetition()
    assert blocked(replayed) == blocked(lived) != []
    assert len(drive(replayed)) == len(drive(lived)) == 10


def test_a_shuffled_log_without_goals_is_of_use_too(make):
    agent, pairs = (
        make(),
        [(cell, action) for cell in np.argwhere(np.ones((2, 4))) for action in (RIGHT, DOWN)],
    )
    for row in np.random.default_rng(0).permutation(len(pairs)):
        reached, cost = REAL.move(*pairs[row])
        agent.observe(*pairs[row], cost, reached)
    assert {(1, y, RIGHT) for y in range(3)} <= set(blocked(agent))
    assert [len(drive(agent)) for _ in range(10)][-1] == 10


def test_allowed_restricts_one_step_only(make):
    agent = make()
    for action in (DOWN, UP):
        assert agent.act(START, GOAL, allowed=np.arange(4) == action) == action
    assert agent.act(START, GOAL) == RIGHT
    with pytest.raises(Stuck):
        agent.act(START, GOAL, allowed=[False] * 4)
    assert agent.act(START, GOAL) == RIGHT


def test_the_route_is_the_models_at_first_and_the_real_one_later(make):
    agent = make()
    first = agent.route(START, GOAL)
    assert (first.actions.tolist(), first.cost, first.complete) == ([RIGHT] * 6, 6, True)
    for _ in range(12):
        drive(agent)
    route = agent.route(START, GOAL)
    assert (route.cost, route.complete, route.states.dtype.kind) == (10, True, "i")
    assert np.array_equal(np.diff(route.states, axis=0), MOVES[route.actions])
    assert drive(agent)[0][1] == route.actions[0]
    assert [2, 3] in route.states.tolist()
    assert len(agent.route(GOAL, GOAL).actions) == 0


def test_there_is_no_route_through_a_known_wall(make):
    with pytest.raises(Stuck):
        make("S#G").route([0, 0], [2, 0])


def test_discrepancies_set_the_prediction_beside_the_outcome(make):
    agent = make()
    assert agent.discrepancies() == []
    for cost, reached in ((1, [2, 1]), (1, [1, 1]), (1, [1, 1])):
        agent.observe([1, 1], RIGHT, cost, reached)
    agent.observe([0, 0], DOWN, 5, [0, 1])
    wall, mud = agent.discrepancies()
    assert (wall.predicted.tolist(), wall.observed.tolist(), wall.count, wall.tries) == ([2, 1], [1, 1], 2, 3)
    assert (mud.observed.tolist(), mud.predicted_cost, mud.observed_cost) == ([0, 1], 1, 5)


def test_a_door_that_was_opened_is_used_once_it_is_forgotten(make):
    agent, opened = make(), RealFloor(DETOUR.replace("S.x", "S.."))
    for _ in range(12):
        drive(agent)
    assert len(drive(agent, opened)) == 10
    agent.observe([6, 3], LEFT, None, [6, 3])
    known = blocked(agent)
    assert agent.forget([1, 1], radius=1) > 0
    assert blocked(agent) == [(x, y, action) for x, y, action in known if abs(x - 1) + abs(y - 1) > 1] != []
    assert [len(drive(agent, opened)) for _ in range(3)][-1] == 6
    assert agent.forget() > 0
    assert agent.discrepancies() == []


def test_a_route_includes_the_move_that_only_experience_values():
    agent = Agent(Floor("S>..G"), "cmaxpp", values="table")
    agent.observe([1, 0], RIGHT, 1, [3, 0], goal=[4, 0])
    route = agent.route([1, 0], [4, 0])
    assert (route.states.tolist(), route.actions.tolist()) == ([[1, 0], [3, 0]], [RIGHT])
    assert not route.complete
