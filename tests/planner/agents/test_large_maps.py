"""What lets the default agent cross large maps: the compiled loop and sweeps."""

from dataclasses import replace

import numpy as np
import pytest

import raycmax
from raycmax.planner.outcomes.model import CAREFUL
from raycmax.planner.search.lockstep import Limits, search
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers import lattice
from raycmax.worlds.grid.world import make_grid

DEEP = Limits(100_000, targets=False)


@pytest.fixture
def eager_sweeps(monkeypatch):
    monkeypatch.setattr(lattice, "SWEEPS", lattice.SWEEPS._replace(least_waste=10))


def has_swept(agent):
    return any(len(notes.swept) for notes in agent.strategy.notes.goals.values())


def drive(agent, problem, steps):
    """Yields the state and the goal before each step, starting over at the goal."""
    observation = problem.env.reset(seed=0)[0]
    state, goal = observation["observation"], observation["desired_goal"]
    for _ in range(steps):
        action = agent.act(state, goal)
        yield state, goal
        observation, reward, arrived, *_ = problem.env.step(action)
        agent.observe(state, action, -reward, observation["observation"])
        if arrived:
            agent.end_repetition()
            observation = problem.env.reset()[0]
        state = observation["observation"]


@pytest.mark.parametrize("agent_name", ["memory", "replan"])
@pytest.mark.parametrize("sensing", [False, True])
def test_the_compiled_loop_costs_what_the_lockstep_one_does(agent_name, sensing):
    problem = make_grid(3, size=40, ice=0.15, hidden_walls=0.05)
    agent, rng = raycmax.Agent(problem.model, agent_name, values="table"), np.random.default_rng(0)
    for step, (state, goal) in enumerate(drive(agent, problem, 90)):
        if step % 10:
            continue
        if sensing:
            agent.sense(blocked=rng.integers(40, size=(1, 2)))
        view = agent.context.view(agent.strategy.lookahead(agent.context).rule)
        assert view._tables()
        query = (state[None] * 1.0, goal[None] * 1.0, DEEP, np.arange(8) != step % 9)
        assert view.search(*query).values == pytest.approx(search(view, *query).values)
    assert agent.discrepancies()


def test_a_sweep_gives_the_costs_that_searches_find_and_spares_them_their_work():
    problem = make_grid(3, size=40, ice=0.15, hidden_walls=0.05)
    agent = raycmax.Agent(problem.model, values="table")
    goal = list(drive(agent, problem, 80))[-1][1] * 1.0
    rule = agent.strategy.solver(agent.context).rule(CAREFUL)
    swept = agent.context.view(rule).sweep(goal)
    for start in np.argwhere(problem.model.free)[::150, None, ::-1].astype(float, order="C"):
        plain = search(agent.context.view(rule), start, goal[None], DEEP)
        guided = agent.context.view(replace(rule, swept=swept)).search(start, goal[None], DEEP)
        assert swept.values[problem.model.compiled().numbers_of(start)] == pytest.approx(plain.values)
        assert guided.values == pytest.approx(plain.values)
        assert guided.expansions[0] <= 1.5 * len(guided.route_states)


def test_sweeps_save_expansions(monkeypatch):
    def expansions():
        worlds = [make_grid(seed, size=48, hidden_walls=0.1) for seed in range(3)]
        results = [raycmax.run(world, values="table", repetitions=1) for world in worlds]
        assert all(result.succeeded for result in results)
        return sum(result.repetitions[0].expansions for result in results)

    monkeypatch.setattr(lattice, "SWEEPS", lattice.SWEEPS._replace(least_waste=10**9))
    without = expansions()
    monkeypatch.setattr(lattice, "SWEEPS", lattice.SWEEPS._replace(least_waste=10))
    assert expansions() < 0.7 * without


def test_an_agent_saved_with_a_sweep_goes_on_as_it_would_have(eager_sweeps, tmp_path):
    problem = make_grid(1, size=48, hidden_walls=0.1)
    agent, twin = raycmax.Agent(problem.model, values="table"), None
    observation = problem.env.reset(seed=0)[0]
    state, goal = observation["observation"], observation["desired_goal"]
    while (action := agent.act(state, goal)) is not None:
        assert not twin or twin.act(state, goal) == action
        observation, reward, *_ = problem.env.step(action)
        for each in filter(None, (agent, twin)):
            each.observe(state, action, -reward, observation["observation"])
        state = observation["observation"]
        if not twin and has_swept(agent):
            agent.save(tmp_path / "agent")
            twin = raycmax.Agent.load(tmp_path / "agent", problem.model)
            assert has_swept(twin)
    assert twin


def test_a_sweep_does_not_hide_a_place_that_is_seen_free_again(eager_sweeps):
    free = np.ones((30, 30), bool)
    free[1:-1, 15] = False
    agent = raycmax.Agent(raycmax.GridModel(free), values="table")
    short = agent.route([0, 0], [29, 0]).cost
    for blocked in ([15, 0], [15, 0], [14, 28], [13, 26], [16, 28]):
        agent.sense(blocked=[blocked])
        agent.strategy.plan = Plan.none()
        assert agent.route([0, 0], [29, 0]).cost > 2 * short
    assert has_swept(agent)
    agent.sense(free=[[15, 0]])
    assert agent.route([0, 0], [29, 0]).cost == short
