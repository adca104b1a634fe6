import numpy as np
import pytest

import raycmax
from raycmax.planner.agents.memory.agent import Memory
from raycmax.planner.search.network import Layers, Network
from raycmax.planner.search.values import Residual
from raycmax.planner.solvers import rule
from raycmax.worlds.grid.world import make_grid
from raycmax.worlds.lift.world import make_lift
from tests.support import DETOUR, RIGHT, Floor, RealFloor, costs, random_floor, run_floor

TWO_CORRIDORS = """
    S......{}G
    .#######.
    .#######.
    .........
"""


class Changing(RealFloor):
    """Takes its picture from `schedule(repetition)`."""

    def __init__(self, schedule, **options):
        super().__init__(schedule(0), **options)
        self.schedule, self.repetition = schedule, -1

    def reset(self, *, seed=None, options=None):
        self.repetition += 1
        self.floor = Floor(self.schedule(self.repetition))
        return super().reset(seed=seed)


def run_door(closed, repetitions, slip=0.0, **settings):
    env = Changing(lambda repetition: TWO_CORRIDORS.format("x" if repetition in closed else "."), slip=slip)
    return raycmax.run(
        env, Floor(TWO_CORRIDORS.format(".")), values="table", repetitions=repetitions, **settings
    )


def test_it_is_the_default():
    assert raycmax.Agent(Floor(DETOUR)).name == "memory"


@pytest.mark.slow
@pytest.mark.parametrize("expansions", [1, 10, 1000])
@pytest.mark.parametrize("seed", range(5))
def test_every_repetition_finishes_and_the_best_route_ends_up_optimal(seed, expansions):
    picture = random_floor(seed, 6, ".#x~<", (0.6, 0.05, 0.15, 0.1, 0.1))
    result = run_floor(
        picture, "memory", expansions=expansions, repetitions=80, exploration_budget=0.5, retry_budget=0
    )
    assert result.succeeded
    assert min(costs(result)[-3:]) == RealFloor(picture).optimum()


@pytest.mark.parametrize("seed", range(3))
def test_a_route_that_worked_is_never_lost(seed):
    real = costs(raycmax.run(make_grid(seed, size=20, ice=0.3), values="table", repetitions=15))
    for end in range(4, 16):
        assert min(real[end - 3 : end]) <= min(real[: end - 3]) + 1e-9


@pytest.mark.parametrize("spoil", [np.nan, 1e6, -1e6])
def test_a_bad_network_cannot_trap_it(spoil):
    class Misled(Memory):
        def decide(self, mind, *query):
            weights = np.random.default_rng(mind.repetition).normal(size=(6, 1)) * spoil
            network = Network(np.zeros(6), np.ones(6), 5.0, Layers((6, 1), np.append(weights, 0)))
            mind.learner.values.parts = {"values": Residual(network, 1.0)}
            return super().decide(mind, *query)

    assert run_floor(DETOUR, Misled, expansions=2, repetitions=5).succeeded


def test_it_does_the_same_whatever_a_move_costs():
    picture = random_floor(1, 9)
    runs = [run_floor(picture, "memory", cost, repetitions=8) for cost in (1.0, 1024.0, 1 / 1024)]
    assert len({tuple(done.steps for done in result.repetitions) for result in runs}) == 1


@pytest.mark.slow
def test_lift_ends_at_the_optimum():
    result = raycmax.run(make_lift(0), values="table")
    assert result.succeeded
    assert min(costs(result)[-3:]) == result.optimal_cost


def test_with_neural_values_a_short_search_reads_the_network_and_ends_at_the_optimum(monkeypatch):
    outputs, residuals = [], rule.learned_residuals
    monkeypatch.setattr(
        rule, "learned_residuals", lambda *given: outputs.append(residuals(*given)) or outputs[-1]
    )
    pocket = "........... ..#######.. ........#.. ........#.. S.......#.G ........#.. ..#######.. ....x......"
    result = run_floor(pocket, "memory", values="neural", expansions=3, repetitions=12)
    assert np.concatenate(outputs).max() > 0.1
    assert result.succeeded
    assert min(costs(result)[-3:]) == RealFloor(pocket).optimum()


def test_a_wrong_cost_is_a_discrepancy_only_beyond_the_tolerance():
    agent = raycmax.Agent(Floor("S..G ...."), values="table")
    assert not agent.observe([0, 0], RIGHT, 1.04, [1, 0]).discrepancy
    assert agent.observe([1, 0], RIGHT, 9.0, [2, 0]).discrepancy
    assert [2, 1] in agent.route([0, 0], [3, 0]).states.tolist()


def test_a_fall_is_not_repeated():
    assert costs(run_floor("S.o.G .....", "memory", repetitions=25))[:3] == ["terminated", 6, 6]


def test_a_walled_off_goal_ends_stuck():
    assert costs(run_floor("S.x. ..xG", "memory", repetitions=2)) == ["stuck"] * 2


@pytest.mark.parametrize("closed", [range(5, 15), range(10), range(5, 47)])
def test_a_door_that_closes_costs_no_failure_and_is_used_again_once_it_reopens(closed):
    never_worked = {} if closed.start else {"retry_budget": 0.1}
    real = costs(run_door(closed, closed.stop + 22, **never_worked))
    assert all(isinstance(cost, float) for cost in real)
    assert real[closed.start + 1] == 14
    assert real[closed.stop + 19 :] == [8] * 3


@pytest.mark.slow
@pytest.mark.parametrize("budget", [0, 0.05, 0.2])
def test_retries_stay_within_their_budget(budget):
    real = np.array(costs(run_door(range(2, 999), 103, retry_budget=budget))[3:])
    wasted, one_retry = (real - 14).sum(), 13
    assert budget * 1400 / 2 <= wasted <= budget * real.sum() + one_retry * bool(budget)


def test_a_wall_found_for_one_goal_is_avoided_for_another():
    picture = TWO_CORRIDORS.format("x")
    env, agent = RealFloor(picture), raycmax.Agent(Floor(picture), values="table")
    bumps = []
    for goal in ([8, 0], [8, 1], [8, 2]):
        state = env.start
        while (action := agent.act(state, goal)) is not None:
            reached, cost = env.move(state, action)
            agent.observe(state, action, cost, reached)
            state = reached
        bumps.append(agent.end_repetition().discrepancies)
    assert bumps == [1, 0, 0]


def test_exact_values_stay_within_their_bound():
    def sizes(max_values):
        strategy, seen = Memory(), []

        class Counting(raycmax.Watcher):
            def repetition(self, index, repetition):
                seen.append(sum(notes.size for notes in strategy.notes.goals.values()))

        settings = {"values": "table", "expansions": 3, "max_values": max_values}
        raycmax.run(make_grid(0, size=16, stations=8), agent=strategy, watcher=Counting(), **settings)
        return seen

    assert 0 < max(sizes(60)) <= 60 < max(sizes(10**6))


def test_slipping_costs_about_what_value_iteration_says():
    result = raycmax.run(make_grid(0, size=14, slip=0.2), values="table", repetitions=50)
    assert result.succeeded
    assert np.mean(costs(result)[10:]) <= 1.15 * result.optimal_cost


def test_noise_makes_it_keep_away_from_pits_and_never_makes_it_stuck():
    real = costs(run_floor("..... ..... S...G ooooo", "memory", slip=0.3, repetitions=60))
    assert "stuck" not in real
    assert real[20:].count("terminated") <= 4


def test_a_door_in_a_noisy_world():
    result = run_door(range(10, 25), 55, slip=0.1)
    assert result.succeeded
    assert np.median(costs(result)[12:25]) < 22
    assert np.median(costs(result)[45:]) < 12


@pytest.mark.parametrize("seed", range(5))
def test_replan_ends_at_the_optimum_and_hits_each_wall_once(seed):
    picture = random_floor(seed)
    result = run_floor(picture, "replan", repetitions=12)
    assert costs(result)[-1] == RealFloor(picture).optimum()
    assert result.repetitions[-1].discrepancies == 0


def test_a_long_run_of_one_outcome_in_a_long_noisy_life_is_no_change():
    agent, rng = raycmax.Agent(Floor("S.G"), "rtaa", values="table"), np.random.default_rng(0)
    for moved in [*(rng.random(600) < 1 / 3), *[False] * 22]:
        agent.observe([0, 0], RIGHT, 1.0, [int(moved), 0])
    assert len(agent.context.experience.outcomes(np.zeros(2), RIGHT)) == 2


def test_without_budgets_it_keeps_to_the_route_that_it_knows():
    def later_surprises(**settings):
        result = run_floor(DETOUR, "memory", repetitions=8, retry_budget=0, **settings)
        return sum(done.discrepancies for done in result.repetitions[1:]), len(set(costs(result)[1:]))

    assert later_surprises(exploration_budget=0) == (0, 1)
    assert later_surprises()[0] > 0
