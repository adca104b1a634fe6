"""A decision ends, and says why if it ends without a way."""

import logging
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from raycmax import Agent, Stuck
from raycmax.learner.outcomes.regression import REGRESSION
from raycmax.planner.agents.memory import deliberation
from raycmax.planner.model.calibration import calibrate
from raycmax.planner.outcomes.table import TableOutcomes
from raycmax.planner.search import pace
from tests.planner.agents.floors import STRIDES, Hall, Robot, box, nowhere
from tests.support import MOVES

both_kinds = pytest.mark.parametrize("moves", [MOVES, STRIDES], ids=["lattice", "smooth"])


def ring(places):
    return np.abs(np.abs(places - [13, 5]).max(axis=-1) - 3) < 0.8


@both_kinds
@pytest.mark.parametrize(
    ("known", "sensed", "cause"),
    [
        (ring, [], "the model has no way from .* its walls"),
        (box(11, 3, 15, 7), [], r"the goal \[13.*\] is not a valid state"),
        (box(-1, 3, 3, 7), [], r"the start \[1.*\] is not a valid state"),
        (nowhere, [(13, 5), *([13, 5] + 0.6 * STRIDES)], "a sensed point lies on the goal"),
        (nowhere, [13, 5] + 3 * np.array([(np.cos(a), np.sin(a)) for a in np.arange(63) / 10]), "the margin"),
    ],
)
def test_on_an_endless_floor_it_is_soon_stuck_and_names_the_cause(moves, known, sensed, cause):
    agent, start = Agent(Hall(moves, None, known)), np.array([1, 5], moves.dtype)
    agent.prepare(start, [13, 5], compile_all=False)
    agent.sense(blocked=sensed)
    with pytest.raises(Stuck, match=cause):
        agent.act(start, [13, 5])
    assert agent.context.since_step.spent < 100_000


def test_a_hidden_enclosure_on_an_endless_floor_ends_stuck():
    robot = Robot(Hall(MOVES, None), wall=lambda place: np.abs(place - [13, 5]).max() == 1)
    assert robot.trip().outcome == "stuck"
    assert "a move that did not get through, near" in robot.stuck


@both_kinds
def test_a_door_at_the_back_of_a_large_enclosure_is_found(moves):
    def walls(places):
        return (np.abs(np.abs(places - [30, 5]).max(axis=-1) - 20) < 0.8) & ~box(40, 4, 60, 6)(places)

    assert (
        Agent(Hall(moves, None, walls), values="table").route(np.array([1, 5], moves.dtype), [30, 5]).complete
    )


def test_an_endless_wall_ends_stuck(monkeypatch):
    monkeypatch.setattr(deliberation, "DELIBERATION", deliberation.DELIBERATION._replace(exhaustive=30_000))
    with pytest.raises(Stuck, match="expansions found no way that costs under"):
        Agent(Hall(MOVES, None, lambda places: places[..., 0] == 3), expansions=60_000).act([1, 5], [5, 5])


@both_kinds
def test_the_searches_of_a_decision_share_its_expansions_and_its_progress_line(moves, monkeypatch, caplog):
    monkeypatch.setattr(pace, "FIRST_REPORT_SECONDS", 0)
    agent = Agent(Hall(moves, None, lambda places: np.abs(places[..., 0] - 7) < 1), expansions=20_000)
    with caplog.at_level(logging.WARNING):
        agent.act(np.array([1, 5], moves.dtype), [13, 5])
    assert 17_000 < agent.context.since_step.spent <= 20_010
    counts = [record.args[1:] for record in caplog.records if "Still searching" in record.msg]
    expanded = [int(count.replace(",", "")) for count, _ in counts]
    assert expanded == sorted(expanded)
    assert {most for _, most in counts} == {"20,000"}


def test_a_repeated_task_does_not_take_more_searching_as_its_weight_falls():
    class Vague(Hall):
        def heuristic(self, states, goals):
            return 0.7 * super().heuristic(states, goals)

    robot = Robot(Vague(size=(60, 40)), noise=0.002, start=(1, 20), goal=(50, 27))
    expansions = [robot.trip().expansions for _ in range(14)]
    assert max(expansions) <= expansions[0] + 1500
    assert sum(expansions[-4:]) <= 4 * expansions[0] + 1000


def test_a_corridor_takes_no_rounding_error_for_a_step():
    agent = Agent(Hall(size=(9, 0.9)), values="table")
    agent.act([1.0, 0.4], [8, 0.4])
    assert agent.context.frame.space.scales.tolist() == [1, 1]


def test_nor_is_the_settling_of_a_simulated_block_one():
    moves = np.array([[0.02, 4e-13], [-0.02, 4e-13]])
    model = SimpleNamespace(successors=lambda states: (states[:, None] + moves, np.ones((len(states), 2))))
    assert calibrate(model, np.array([1.0, 1.3])).scales == pytest.approx([0.02, 1])


def test_with_many_axes_each_is_fitted_to_few_features_and_its_gain_is_learned():
    rng = np.random.default_rng(0)
    moves = np.hstack([STRIDES, rng.normal(0, 0.3, (8, 48))])

    class Arm(Hall):
        def successors(self, states):
            return states[:, None] + moves, np.ones((len(states), 8))

        def is_valid(self, states):
            return np.ones(len(states), bool)

        def heuristic(self, states, goals):
            return super().heuristic(states[:, :2], goals)

        def is_goal(self, states, goals):
            return super().is_goal(states[:, :2], goals)

    agent, state = Agent(Arm(), values="table"), np.zeros(50)
    for action in rng.integers(8, size=30):
        end = state + 0.8 * moves[action] + rng.normal(0, 0.002, 50)
        agent.observe(state, action, None, state := end, goal=[99, 0])
    route, fitted = agent.route(state, np.add(state[:2], [3, 0])), agent.context.belief.outcomes
    assert route.states[1] - state == pytest.approx(0.8 * moves[route.actions[0]], abs=0.02)
    assert 0 < np.count_nonzero(fitted.residual.weights, axis=1).max() <= REGRESSION.chosen
    assert len(fitted.margin.offsets) == 16


@pytest.mark.parametrize("stray", [0, 3])
def test_one_stray_pose_does_not_take_the_robot_off_its_lattice_for_good(stray, tmp_path):
    agent, bumps = Agent(Hall(1.0 * MOVES, None), values="table"), []
    places = [
        [0.0, 5],
        [1, 5],
        [2, 5],
        [3, 5],
        [3, 5],
        [3, 6],
        [4, 6],
        [5, 6],
        [6, 6],
        [7, 6],
        [8, 6],
        [9, 6],
    ]
    poses = np.array(places) + 0.05 * (np.array(places) == places[stray]).all(axis=1, keepdims=True)
    for start, action, end in zip(poses, [0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0], poses[1:], strict=False):
        bumps.append(agent.observe(start, action, None, end, goal=[13, 6]).blocked)
    agent.save(tmp_path / "agent")
    for each in (agent, Agent.load(tmp_path / "agent", Hall(1.0 * MOVES, None))):
        assert isinstance(each.context.belief.outcomes, TableOutcomes)
        assert [found.state.tolist() for found in each.discrepancies()] == [pytest.approx([3, 5])]
        assert each.route([3.0, 5.0], [5, 5]).actions[0] != 0


def test_faint_noise_is_not_taken_for_a_lattice():
    agent, rng = Agent(Hall(1.0 * MOVES, None), values="table"), np.random.default_rng(0)
    poses = np.arange(9)[:, None] * [1, 0] + rng.normal(0, 1e-3, (9, 2))
    for start, end in pairwise(poses):
        agent.observe(start, 0, None, end, goal=[13, 0])
    assert not isinstance(agent.context.belief.outcomes, TableOutcomes)
