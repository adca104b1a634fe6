"""Worlds with one way only, in which a wrong `Stuck` or an endless loop is near."""

import numpy as np
import pytest

import raycmax
from raycmax import Agent, InputError, Stuck
from tests.support import DETOUR, LEFT, RIGHT, Floor, costs, run_floor

LINE, START, GOAL = "S......G", [0, 0], [7, 0]


def trip(agent, move, goals=(GOAL,), limit=400, **options):
    """`move(x, action)` gives the next x, or None for a fall."""
    x = 0
    for step in range(limit):
        try:
            action = agent.act([x, 0], goals[step % len(goals)], **options)
        except Stuck:
            action = None
        if action is None:
            return agent.end_repetition().outcome
        reached = move(x, action)
        agent.observe([x, 0], action, 1.0, [x if reached is None else reached, 0], terminated=reached is None)
        if reached is None:
            return agent.end_repetition().outcome
        x = reached
    return agent.end_repetition("step-limit").outcome


def walk(x, action):
    return x + (action == RIGHT) - (action == LEFT)


def stalling_once():
    stalls = [3]
    return lambda x, action: stalls.pop() if x in stalls else walk(x, action)


@pytest.mark.parametrize("chance", [lambda x: 0.05, lambda x: 0.2, lambda x: 0.6 * (x == 9)])
def test_stalls_in_a_corridor_never_leave_it_stuck(chance):
    rng, agent = np.random.default_rng(0), Agent(Floor("." * 41), values="table")

    def move(x, action):
        return x if rng.random() < chance(x) else walk(x, action)

    assert {trip(agent, move, [[40, 0]]) for _ in range(8)} == {"goal"}


def test_a_mask_at_every_step_does_not_switch_off_retries():
    assert trip(Agent(Floor(LINE), values="table"), stalling_once(), allowed=[1, 0, 1, 1]) == "goal"


@pytest.mark.parametrize("name", ["memory", "cmaxpp", "replan"])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_mask_that_allows_only_stepping_back_restricts_one_step(name, compiled):
    model, back = (raycmax.GridModel(np.ones((1, 8), bool)), 4) if compiled else (Floor(LINE), LEFT)
    agent = Agent(model, name, values="table")
    assert agent.act([2, 0], GOAL, allowed=np.arange(8 if compiled else 4) == back) == back


@pytest.mark.parametrize(
    ("settings", "falls"), [({}, 1), ({"retry_budget": 0.5}, 1), ({"fall_retries": 2}, 3)]
)
def test_a_fall_on_the_only_way_is_risked_again_only_on_request(settings, falls):
    agent = Agent(Floor(LINE), values="table", **settings)
    outcomes = [trip(agent, lambda x, action: None if x == 3 else walk(x, action)) for _ in range(5)]
    assert outcomes == ["terminated"] * falls + ["stuck"] * (5 - falls)


def test_one_stall_on_an_endless_line():
    class Endless(Floor):
        def successors(self, states):
            return states[:, None] + [[1, 0], [0, 0], [-1, 0], [0, 0]], np.ones((len(states), 4))

    assert trip(Agent(Endless(LINE), values="table", expansions=1000), stalling_once(), limit=30) == "goal"


def test_a_wall_is_stuck_also_with_goals_that_alternate():
    agent = Agent(Floor(LINE), values="table")
    assert trip(agent, lambda x, action: min(3, walk(x, action)), [GOAL, [6, 0]]) == "stuck"


def test_a_wall_is_stuck_also_in_a_noisy_world():
    assert (
        costs(run_floor("S.x. ..x. ..xG", "memory", slip=0.2, repetitions=4, max_steps=1000)) == ["stuck"] * 4
    )


def test_a_route_to_another_goal_leaves_the_pending_step_its_goal():
    agent = Agent(Floor(LINE), values="table")
    action = agent.act([6, 0], GOAL)
    assert agent.route([6, 0], START).cost == 6
    assert agent.observe([6, 0], action, 1.0, GOAL, terminated=True).goal == GOAL
    assert agent.end_repetition().outcome == "goal"


def test_a_log_without_goals_has_its_falls_and_arrivals_told_apart_later():
    agent = Agent(Floor("S.G ..."), values="table")
    agent.observe([0, 0], RIGHT, None, [1, 0], terminated=True)
    agent.observe([1, 0], RIGHT, None, [2, 0], terminated=True)
    assert agent.route([0, 0], [2, 0]).actions[0] != RIGHT
    assert [found.state.tolist() for found in agent.discrepancies()] == [[0, 0]]


def test_costs_that_were_never_measured_follow_an_edited_model(tmp_path):
    agent = Agent(Floor(LINE), values="table")
    agent.observe([0, 0], RIGHT, None, [1, 0])
    agent.observe([1, 0], RIGHT, 1.0, [2, 0])
    agent.save(tmp_path / "agent")
    edited = Agent.load(tmp_path / "agent", Floor(LINE, cost=2.0), model_changed=True)
    assert [found.state.tolist() for found in edited.discrepancies()] == [[1, 0]]


def test_a_forgotten_wall_is_tried_at_once():
    agent = Agent(Floor(DETOUR), values="table")
    for y in range(3):
        agent.observe([1, y], RIGHT, 1.0, [1, y])
    agent.forget([1, 1])
    assert agent.route([0, 1], [6, 1]).cost == 6


def test_two_agents_cannot_share_one_strategy():
    first = Agent(Floor(LINE), strategy := raycmax.Strategy(), values="table")
    assert Agent(Floor(LINE), strategy, values="table").act(START, GOAL) == RIGHT
    with pytest.raises(InputError, match="give each its own"):
        first.act(START, GOAL)
