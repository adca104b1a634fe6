"""The value residual of the default agent: its bound, its targets, and when it is trained and trusted."""

from dataclasses import replace

import numpy as np
import pytest

import raycmax
from raycmax.learner.values.route_costs import Labelling
from raycmax.planner.agents.memory.agent import Memory
from raycmax.planner.outcomes.model import CAREFUL
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.network import Network
from raycmax.planner.search.values import Residual
from raycmax.planner.solvers.explored import Explored, Trace
from raycmax.planner.solvers.practice import Practice
from tests.support import Floor, RealFloor, random_floor

HALL = " ".join(["." * 24] * 24)
QUICK = {"route_fits": 60, "hidden_layers": (32, 32)}


class Blind(Floor):
    def heuristic(self, states, goals):
        return np.zeros(len(states))


def rule_of(agent):
    return agent.strategy.solver(agent.context).rule(CAREFUL)


def network_of(forward):
    return Residual(Network(np.zeros(6), np.ones(6), 1e9, forward), 1.0)


def make_trips(agent, floor, numbers, goal=None):
    """Each number seeds one task. The model is right."""
    free = np.argwhere(floor.cells != "#")[:, ::-1]
    for number in numbers:
        state, drawn = np.random.default_rng(number).choice(free, 2, replace=False)
        while (action := agent.act(state, drawn if goal is None else goal)) is not None:
            reached = floor.successors(state[None])[0][0, action]
            agent.observe(state, action, 1.0, reached)
            state = reached
        agent.end_repetition()
    return np.array([(done.expansions, done.cost) for done in agent.repetitions[-len(numbers) :]])


@pytest.mark.parametrize("width", [1, 64])
@pytest.mark.parametrize("kind", [Floor, Blind])
@pytest.mark.parametrize("spoil", [np.nan, 1e9, -1e9, 30.0])
def test_no_network_breaks_the_bound(spoil, kind, width):
    for seed in range(6):
        picture = random_floor(seed, 14, ".#", (0.75, 0.25))
        real, rng = RealFloor(picture), np.random.default_rng(seed)
        agent = raycmax.Agent(kind(picture), values="table")
        agent.act(real.start, real.goal)
        view = agent.context.view(replace(rule_of(agent), residual_share=1.0, bound=1.2))
        noise = network_of(lambda inputs, rng=rng: spoil * rng.random((len(inputs), 1)))
        view.parts = {**view.parts, "values": noise}
        found = view.search(1.0 * real.start[None], 1.0 * real.goal[None], Limits(10**5, width))
        assert found.reached_goal[0]
        assert len(found.route_states) - 1 <= found.values[0] <= 1.2 * real.optimum()


def test_the_bound_is_what_stops_a_network_that_shuns_the_best_way():
    real = RealFloor(picture := "S...G .###. .###. .###. .....")
    agent = raycmax.Agent(Floor(picture), values="table")
    agent.act(real.start, real.goal)

    def cost(bound):
        view = agent.context.view(replace(rule_of(agent), residual_share=1.0, bound=bound))
        view.parts = {**view.parts, "values": network_of(lambda inputs: 99.0 * (inputs[:, 1:2] == 0))}
        return view.search(1.0 * real.start[None], 1.0 * real.goal[None], Limits(1000)).values[0]

    assert (cost(None), cost(2.0)) == (12, 4)


def test_a_search_gives_the_cost_to_go_of_every_state_that_it_expanded():
    agent, goal = raycmax.Agent(Blind(HALL), values="table"), np.array([20.0, 20.0])
    agent.act([0, 0], goal)
    rule = replace(rule_of(agent), trace=Trace())
    agent.context.search(rule, np.zeros(2), goal, limits=Limits(10**4))
    explored = Explored.of(rule.trace, goal, agent.context.frame.space.lattice)
    own, *hindsight = Labelling(explored, True, None, 0)(Blind(HALL), agent.context.snapshot()).samples
    assert len(hindsight) > 3
    assert own.residuals.max() > agent.context.frame.clip
    for samples in (own, *hindsight):
        states, goals = samples.features[:, -4:-2], samples.features[:, -2:]
        np.testing.assert_array_equal(samples.residuals, np.abs(states - goals).sum(axis=1))


def test_it_saves_expansions_on_new_tasks():
    floor, spent = Blind(HALL), {}
    for values in ("neural", "table"):
        agent = raycmax.Agent(floor, values=values, **QUICK)
        spent[values] = make_trips(agent, floor, range(30))[20:].sum(axis=0)
    expansions, cost = spent["neural"] / spent["table"]
    assert expansions < 0.67
    assert cost < 1.03


def test_training_expands_a_quarter_of_what_the_robot_does_at_most():
    agent = raycmax.Agent(floor := Blind(HALL), route_fits=1)
    own = make_trips(agent, floor, range(20))[:, 0].sum()
    assert 0 < agent.context.learner.values.expansions <= own / 4


def test_trivial_and_repeated_tasks_train_nothing():
    for floor, numbers in ((Floor(HALL), range(40)), (Blind(HALL), [3] * 12)):
        agent = raycmax.Agent(floor)
        make_trips(agent, floor, numbers)
        assert (agent.context.learner.values.updates, agent.context.learner.values.expansions) == (0, 0)


def test_a_network_that_does_not_predict_is_not_trusted():
    class Misled(Memory):
        def decide(self, mind, *query):
            mind.learner.values.parts = {"values": network_of(lambda inputs: 50 * np.sin(7 * inputs[:, :1]))}
            return super().decide(mind, *query)

    floor = Floor(random_floor(0, 16, ".#", (0.95, 0.05)))
    ours, plain = (
        make_trips(agent, floor, range(8))
        for agent in (raycmax.Agent(floor, Misled), raycmax.Agent(floor, values="table"))
    )
    np.testing.assert_array_equal(ours, plain)


def test_trust_ends_when_predictions_fail():
    practice, costs = Practice(), np.arange(10.0, 0, -1)
    practice.judge(costs, 0 * costs, costs)
    assert practice.trusted
    practice.judge(costs, 0 * costs, 3 * costs)
    assert not practice.trusted


def test_a_saved_agent_goes_on_as_an_undisturbed_one(tmp_path):
    agent = raycmax.Agent(floor := Blind(HALL), **QUICK)
    make_trips(agent, floor, range(14))
    assert agent.strategy.practice.trusted
    agent.act([0, 0], [20, 20])  # its search is yet to be learned from
    agent.save(tmp_path / "saved")
    both = agent, raycmax.Agent.load(tmp_path / "saved", floor)
    np.testing.assert_array_equal(*(make_trips(each, floor, range(14, 18))[1:] for each in both))
    np.testing.assert_equal(*(each.context.learner.values.state_dict() for each in both))
