"""Beliefs are frozen, and their versions tell what is outdated."""

import numpy as np
import pytest

from raycmax.planner.outcomes.model import CAREFUL
from raycmax.planner.outcomes.smooth import SmoothOutcomes
from raycmax.planner.outcomes.table import TableOutcomes
from tests.parts import Bench
from tests.planner.agents.test_continuous import EAST, GOAL, Plane
from tests.support import DETOUR, MOVES, RIGHT, Floor

START = np.array([0.0, 1.0])


@pytest.fixture
def bench():
    return Bench(Floor(DETOUR), [0, 1], [6, 1])


def cost(bench, belief):
    return bench.solver(belief).probe(START, CAREFUL).cost


def test_a_belief_stays_as_it_was_whatever_is_learned_later(bench):
    bench.observe([0, 1], RIGHT, [1, 1])
    bench.sense(blocked=[[4, 3]])
    early = bench.belief
    for y in range(3):
        bench.observe([1, y], RIGHT, [1, y])
    bench.sense(blocked=[[5, 1]], free=[[4, 3]])
    assert cost(bench, bench.belief) >= 10
    assert (cost(bench, early), early.steps, len(early.log)) == (6, 1, 1)
    assert early.sensed.points.tolist() == [[4, 3]]


def test_only_news_raises_the_version_and_only_a_cheaper_way_the_reliefs(bench):
    def counts():
        return bench.belief.version > version, bench.belief.reliefs

    version = bench.belief.version
    bench.observe([0, 1], RIGHT, [1, 1])
    assert counts() == (False, 0)
    bench.observe([1, 1], RIGHT, [1, 1])
    assert counts() == (True, 0)
    version = bench.belief.version
    bench.observe([1, 1], RIGHT, [1, 1])
    bench.learner.end_trip()
    assert counts() == (False, 0)
    bench.observe([1, 1], RIGHT, [2, 1])
    assert counts() == (True, 1)


@pytest.mark.parametrize("smooth", [False, True])
def test_a_fit_reads_only_what_was_there_when_it_was_asked_for(bench, smooth):
    bench = Bench(Plane(), [0.0, 0.0], GOAL) if smooth else bench
    stalls = [([x, y], EAST if smooth else RIGHT, [x, y]) for x, y in ([1, 1], [3, 2])]
    bench.observe(*stalls[0])
    job = bench.learner.next_fit(urgent=True)
    bench.observe(*stalls[1])
    bench.learner.adopt(job())
    outcomes = bench.learner.belief.outcomes
    assert len(outcomes.failures.steps if smooth else outcomes.risk.centres) == 1
    assert bench.learner.next_fit(urgent=True), "the second stall is yet to be fitted"


def test_a_state_off_the_lattice_makes_the_outcome_model_a_smooth_one():
    class Metres(Floor):
        def successors(self, states):
            return 1.0 * super().successors(np.round(states).astype(int))[0], np.ones((len(states), 4))

    bench = Bench(Metres(DETOUR), [2.0, 1.0], [6, 1])
    bench.observe([2.0, 1.0], RIGHT, [3.0, 1.0])
    assert isinstance(bench.belief.outcomes, TableOutcomes)
    bench.observe([3.0, 1.0], RIGHT, [3.6, 1.0])
    assert isinstance(bench.belief.outcomes, SmoothOutcomes)


def test_poses_that_were_matched_count_as_measured_once_states_do_not_repeat():
    class Stretching(Floor):
        def successors(self, states):
            return 2.0 * states[:, None] + MOVES, np.ones((len(states), 4))

    bench = Bench(Stretching(DETOUR), [0.0, 0.0], [6, 1])
    bench.observe([0.0, 0.0], RIGHT, [1.0 + 1e-4, 0.0])
    bench.observe([1.0 + 1e-4, 0.0], RIGHT, [3.6, 0.0])
    assert bench.belief.log["model_move"][1, 0] == pytest.approx(2.0001, abs=1e-9)


def test_a_new_fitter_concludes_from_the_log_that_things_move(bench):
    for trip in range(12):
        for x in range(3):
            bench.observe([x, 3], RIGHT, [x + trip % 2, 3] if trip else [x + 1, 3], trip=trip)
        bench.learner.end_trip()
    followed = bench.learner.fitter.derived()["volatility"]
    bench.learner.start_fitting(may_repeat=True)
    assert bench.learner.fitter.derived()["volatility"] == followed
    assert followed.lifetime < 5
