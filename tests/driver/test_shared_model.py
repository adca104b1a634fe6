import gc
import logging
import os
import time

import numpy as np
import pytest

import raycmax
from raycmax import Agent, ModelError
from raycmax.driver.core.model_timing import ModelTiming
from raycmax.driver.core.shared_model import SharedModel
from raycmax.planner.search import pace

MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
GOAL = [14, 0]


class Yard:
    """A wall that the heuristic does not know makes the searches wide."""

    def __init__(self, seconds=0.0):
        self.seconds, self.asked, self.home = seconds, [], os.getpid()

    def successors(self, states):
        time.sleep(self.seconds * len(states))
        self.asked += map(tuple, states.tolist())
        reached = states[:, None] + MOVES
        x, y = reached[..., 0], reached[..., 1]
        return reached, np.where((x == 10) & (abs(y) < 9), np.inf, 1.0)

    def heuristic(self, states, goals):
        return np.abs(states - goals).sum(axis=1)

    def is_goal(self, states, goals):
        return (states == goals).all(axis=1)


def drive(agent, trips=2):
    """The real yard also has a fence. Returns the actions."""
    actions = []
    for _ in range(trips):
        state = np.array([0, 0])
        while (action := agent.act(state, GOAL)) is not None:
            assert len(actions) < 5000
            reached = state + MOVES[action]
            reached = state if abs(reached[1]) == 5 and 5 < reached[0] < 10 else reached
            agent.observe(state, action, 1.0, reached)
            state = reached
            actions.append(action)
        agent.end_repetition()
    return actions


@pytest.mark.parametrize("name", ["memory", "replan"])
def test_workers_share_the_calls_and_change_no_action(shared_ray, name):
    settings = {"values": "table", "first_expansions": 0}
    with Agent(Yard(), name, model_batch=0, **settings) as plain:
        expected, route = drive(plain), plain.route([0, 3], [15, -2]).actions
    with Agent(Yard(0.001), name, workers=2, **settings) as agent:
        agent.prepare([0, 3], [15, -2])  # or the driver may be done before the actors have started
        assert drive(agent) == expected
        np.testing.assert_array_equal(agent.route([0, 3], [15, -2]).actions, route)
        assert agent.settings.model_batch > 0
        assert agent.work.states_on_workers > 100


def test_a_costly_model_is_asked_about_each_state_once():
    with Agent(model := Yard(), model_batch=1) as agent:
        drive(agent)
        assert agent.work.states_cached > 100
    assert len(model.asked) == len(set(model.asked)) + 1  # the one that was timed again


def test_clearing_a_models_own_cache_reaches_the_searches_and_the_workers(shared_ray):
    class Movable(Yard):
        reach = 9

        def successors(self, states):
            reached, costs = super().successors(states)
            return reached, np.where(
                (reached[..., 0] == 10) & (abs(reached[..., 1]) < self.reach), np.inf, costs
            )

    model = raycmax.CachedModel(Movable(0.001))
    with Agent(model, "replan", workers=2, model_batch=1) as agent:
        assert agent.route([0, 0], GOAL).cost == 14 + 2 * 9
        model.model.reach = 12
        model.cache.clear()
        assert agent.route([0, 0], GOAL).cost == 14 + 2 * 12


def test_a_cheap_model_stays_on_the_driver(shared_ray):
    with Agent(Yard(), workers=2, values="table") as agent:
        agent.prepare([0, 0], GOAL, compile_all=False)
        drive(agent, 1)
        assert (agent.settings.model_batch, agent.work.states_on_workers) == (0, 0)


def test_the_actions_of_one_state_are_shared_too(shared_ray):
    def step(state, action):
        time.sleep(0.006)
        tried.append(action)
        return state + MOVES[action]

    tried, ahead = [], lambda state, goal: np.abs(state - goal).sum()
    with Agent(raycmax.StepModel(step, 4, heuristic=ahead), workers=2, model_batch=1) as agent:
        agent.prepare([0, 0], GOAL, compile_all=False)
        tried.clear()
        assert agent.route([0, 0], GOAL).actions.tolist() == [0] * 14
    assert len(tried) < 20


class BatchSensitive(Yard):
    def successors(self, states):
        reached, costs = super().successors(states)
        return reached, costs * (1 + 1e-3 * np.arange(len(states))[:, None])


@pytest.mark.parametrize("batch", [1, 4])
def test_answers_that_depend_on_their_batch_do_not_depend_on_the_workers(shared_ray, batch):
    routes = []
    for workers in (0, 1, 2):
        settings = {"values": "table", "model_batch": batch, "first_expansions": 0}
        with Agent(BatchSensitive(0.001), workers=workers, **settings) as agent:
            route = agent.route([0, 0], GOAL)
            routes.append((route.cost, list(route.actions)))
            assert (agent.work.states_on_workers > 0) == (workers > 0)
    assert routes[0] == routes[1] == routes[2]


class Fragile(Yard):
    def __init__(self, fault):
        super().__init__(0.001)
        self.fault = fault

    def successors(self, states):
        if os.getpid() != self.home and (states == (6, 3)).all(axis=1).any():
            {"exits": lambda: os._exit(1), "hangs": lambda: time.sleep(600), "raises": lambda: 1 / 0}[
                self.fault
            ]()
        return super().successors(states)


@pytest.mark.parametrize("fault", ["exits", "hangs", "raises"])
def test_a_worker_that_fails_changes_no_action(shared_ray, fault):
    with Agent(Yard(), values="table") as plain:
        expected = drive(plain, 1)
    with Agent(Fragile(fault), values="table", workers=2, model_batch=1, first_expansions=0) as agent:
        assert drive(agent, 1) == expected


def test_the_models_own_error_is_raised_as_without_workers(shared_ray):
    class Faulty(Yard):
        def successors(self, states):
            reached, costs = super().successors(states)
            return reached, np.where(states[:, :1] == 7, -1.0, costs)

    with Agent(Faulty(0.001), workers=2) as agent, pytest.raises(ModelError, match="a negative cost"):
        drive(agent)


def test_first_expansions_give_an_action_soon_and_later_ones_search_further(tmp_path):
    with Agent(model := Yard(0.008), values="table", first_expansions=48, out=tmp_path) as agent:
        assert agent.act([0, 0], GOAL) is not None
        assert len(model.asked) <= 100
        assert (agent.settings.first_expansions, agent.settings.model_batch > 0) == (48, True)
    assert Agent.load(tmp_path, Yard(), out=None).settings.first_expansions == 48
    with Agent(Yard(), values="table", first_expansions=48) as bounded, Agent(Yard(), values="table") as free:
        assert len(drive(free, 1)) < len(drive(bounded, 1)) < 2 * free.steps


@pytest.mark.parametrize(
    ("per_call", "per_state", "batch"),
    [
        (4e-4, 1e-6, 0),
        (0, 2e-3, 1),
        (1e-4, 0.1, 1),
        (1e-3, 3e-4, 8),
        (0.02, 0, 256),
    ],
)
def test_the_cost_of_a_call_is_told_from_that_of_a_state(per_call, per_state, batch):
    timing = ModelTiming()
    timing.note(1, 3.0)  # it compiled
    timing.note(8, 3 * (per_call + 8 * per_state))  # it was held up
    timing.note(8, per_call + 8 * per_state)
    cost = timing.cost(per_call + per_state)
    assert cost.batch == batch


def test_a_long_search_names_the_settings_that_bound_it(monkeypatch, caplog):
    monkeypatch.setattr(pace, "FIRST_REPORT_SECONDS", 1e-4)
    with caplog.at_level(logging.WARNING), raycmax.Agent(Yard(), values="table") as agent:
        agent.act([0, 0], GOAL)
    assert "of at most 400,000 states" in caplog.text
    assert "expansions and deadline_ms" in caplog.text


def walk(state, action):
    return state + MOVES[action]


def distance(state, goal):
    return np.abs(state - goal).sum()


def test_a_models_own_cache_is_the_agents_too_and_keeps_what_the_workers_found(shared_ray):
    model = raycmax.CachedModel(Yard(0.001))
    with Agent(model, "replan", workers=2, model_batch=1) as agent:
        agent.prepare([0, 0], GOAL, compile_all=False)
        route = agent.route([0, 0], GOAL)
        assert agent.work.states_on_workers > 50
    model.model.asked.clear()
    model.successors(route.states[:-1])
    assert model.model.asked == []


def test_an_agent_lends_its_memory_to_a_costly_models_cache_while_it_lives():
    model = raycmax.CachedModel(Yard(), megabytes=0.01)
    with Agent(model, "replan", model_batch=1, successor_megabytes=0.05) as agent:
        agent.route([0, 0], GOAL)
        assert 0.04e6 < model.cache.bytes_held <= 0.05e6
    del agent
    gc.collect()
    model.successors(np.array([[-99, -99]]))
    assert model.cache.bytes_held <= 0.01e6


def test_a_subclass_that_alters_cached_answers_is_asked_itself():
    class Dearer(raycmax.StepModel):
        def successors(self, states):
            reached, costs = super().successors(states)
            return reached, 2 * costs

    with Agent(Dearer(walk, 4, heuristic=distance), "replan", model_batch=1) as agent:
        assert [agent.route([0, 0], goal).cost for goal in ([3, 0], [0, 2])] == [6, 4]


def test_answers_that_were_under_way_do_not_refill_a_cleared_cache(shared_ray):
    model, start = raycmax.CachedModel(Yard(0.001)), np.zeros((1, 2), np.int64)
    with Agent(model, workers=2, model_batch=1) as agent:
        agent.prepare([0, 0], GOAL, compile_all=False)
        shared = SharedModel(model, agent.pool, agent.settings)
        shared.fetch(start + 50, lambda: start + np.arange(100, 200)[:, None], None)
        while agent.pool.idle < 2:
            agent.pool.wait(1)
        shared.fetch_ahead(0.02)
        model.cache.clear()
        while agent.pool.idle < 2:
            agent.pool.wait(1)
        shared.fetch_ahead(0.02)
        assert len(model.cache) == 0
