import tracemalloc
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raycmax
from raycmax import Agent, GridModel
from raycmax.planner.model.space import Space
from raycmax.planner.search.lockstep import Limits, search
from raycmax.planner.search.oracle import plain_search
from raycmax.worlds.grid.world import make_grid


class RandomGraph:
    """Costs and values are small multiples of a half, so that ties are common and sums exact."""

    def __init__(self, seed, states, actions, informed=True):
        rng = np.random.default_rng(seed)
        shape = (states, actions)
        self.next = rng.integers(0, states, shape)
        self.costs = rng.choice([0.5, 1, 1, 2, 3, 100, np.inf], shape)  # 100 is a penalty
        self.leaves = np.where(rng.random(shape) < 0.1, rng.choice([2, 4.5, 9, 30, np.inf], shape), np.nan)
        self.values = (
            rng.choice([0, 0.5, 1, 2, 4, 7, np.inf], (states, states))
            if informed
            else np.zeros((states, states))
        )
        self.space = Space(actions, True, np.ones(1), np.zeros(1), np.ones(1), np.zeros(1), 1.0)
        self.rounds = 0

    def expand(self, states, goals):
        self.rounds += 1
        rows = states[:, 0].astype(int)
        return self.next[rows][..., None].astype(float), self.costs[rows], self.leaves[rows]

    def evaluate(self, states, goals):
        at_goal = states[:, 0] == goals[:, 0]
        return np.where(at_goal, 0, self.values[states[:, 0].astype(int), goals[:, 0].astype(int)]), at_goal

    def edges(self, state):
        for action in np.flatnonzero(np.isfinite(self.costs[state])):
            if np.isnan(self.leaves[state, action]):
                yield action, self.next[state, action], self.costs[state, action]
            else:
                yield action, None, self.leaves[state, action]

    def oracle(self, root, goal, expansions):
        return plain_search(root, self.edges, lambda s: self.values[s, goal], lambda s: s == goal, expansions)


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 6), st.integers(1, 40))
def test_a_batch_matches_the_oracle(seed, states, actions, expansions):
    graph = RandomGraph(seed, states, actions)
    roots, goals = np.random.default_rng(seed).integers(0, states, (2, 9, 1))
    found = search(graph, roots * 1.0, goals * 1.0, Limits(expansions))
    assert graph.rounds == found.expansions.max()
    owners = np.arange(9).repeat(found.expanded_counts)
    for row in range(9):
        expected = graph.oracle(roots[row, 0], goals[row, 0], expansions)
        assert (found.actions[row], found.values[row]) == (expected.action, expected.value)
        assert found.expansions[row] == len(expected.targets)
        mine = owners == row
        assert dict(zip(found.expanded_states[mine, 0], found.targets[mine], strict=True)) == expected.targets


@pytest.mark.parametrize("seed", range(5))
def test_deep_and_wide_searches_find_the_best_route(seed):
    graph = RandomGraph(seed, 3000, 4, informed=False)
    graph.leaves[:] = np.nan
    expected = graph.oracle(0, 1, 10**6)
    rounds = []
    for width in (1, 64):
        graph.rounds = 0
        found = search(graph, np.zeros((1, 1)), np.ones((1, 1)), Limits(10**6, width))
        assert found.values[0] == expected.value
        states, actions = found.route_states[:-1, 0].astype(int), found.route_actions[:-1]
        assert graph.next[states, actions].tolist() == found.route_states[1:, 0].tolist()
        assert expected.value == np.inf or graph.costs[states, actions].sum() == expected.value
        rounds.append(graph.rounds)
    assert rounds[1] <= rounds[0] / 4 + 20


def test_a_deadline_that_has_passed_still_gives_an_action():
    graph = RandomGraph(1, 3000, 4, informed=False)
    graph.costs[:], graph.leaves[:] = 1, np.nan
    found = search(graph, np.zeros((1, 1)), -np.ones((1, 1)), Limits(1000, deadline=0.0))
    assert found.expansions[0] == 1
    assert found.actions[0] >= 0


@pytest.mark.parametrize("name", ["rtaa", "cmax", "cmaxpp"])
def test_the_compiled_loop_matches_the_lockstep_one(name):
    problem = make_grid(3, ice=0.2, hidden_walls=0.05)
    assert isinstance(problem.model, GridModel)
    agent = Agent(problem.model, name, values="table", expansions=300)
    observation, _ = problem.env.reset(seed=0)
    state, goal = observation["observation"], observation["desired_goal"]
    for step in range(25):
        action = agent.act(state, goal)
        if action is None:
            break
        view = agent.context.view(agent.strategy)
        assert view._tables()
        query = (state[None] * 1.0, goal[None] * 1.0, Limits(1 + 40 * step), np.arange(8) != step % 9)
        compiled, lockstep = view.search(*query), search(view, *query)
        for field in fields(compiled):
            np.testing.assert_allclose(getattr(compiled, field.name), getattr(lockstep, field.name))
        observation, reward, *_ = problem.env.step(action)
        agent.observe(state, action, -reward, observation["observation"])
        state = observation["observation"]
    assert agent.discrepancies()


def test_a_subclass_that_changes_a_compiled_model_is_searched_as_changed():
    class Dear(GridModel):
        def successors(self, states):
            reached, costs = super().successors(states)
            return reached, 3 * costs

    assert Agent(Dear(np.ones((1, 5), bool)), "rtaa", values="table").route([0, 0], [4, 0]).cost == 12


def test_one_long_search_does_not_make_its_batch_as_large():
    free = np.ones((150, 150), bool)
    free[-2:, -2:] = [[False, False], [False, True]]

    class InLockstep(GridModel):
        def successors(self, states):
            return super().successors(states)

    agent = raycmax.Agent(InLockstep(free), values="table")

    def peak_and_values(goals):
        tracemalloc.start()
        found = agent.lookahead(np.zeros((len(goals), 2), int), goals)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, found.values.tolist(), found.route_states[:, 0].tolist()

    batch = [[1, 0], [2, 0], [149, 149], [3, 0], *[[0, 0]] * 4]
    peak_and_values(batch)
    alone, together = peak_and_values([[149, 149]]), peak_and_values(batch)
    assert together[1] == [1, 2, np.inf, 3, 0, 0, 0, 0]
    assert together[2] == [0, 1, 0, 1, 2, 0, 1, 2, 3, 0, 0, 0, 0]
    assert together[0] < 2 * alone[0]
