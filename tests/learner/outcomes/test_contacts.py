"""Where contacts are placed, and what they close."""

import numpy as np
import pytest

from raycmax.planner.outcomes.model import NO_DOUBT
from tests.parts import Bench
from tests.planner.agents.floors import STRIDES, Hall

EAST, NORTH_EAST, WEST = 0, 1, 4


@pytest.fixture
def bench():
    bench = Bench(Hall(), [1.0, 1.0], [13, 5])
    for action, stride in enumerate(STRIDES):
        bench.observe([2.0, 2.0], action, 2 + stride)
    return bench


def contacts(bench):
    outcomes = bench.belief.outcomes
    return outcomes.obstacles.tree.points * outcomes.workspace.step


def test_a_slide_along_a_wall_marks_where_it_began(bench):
    bench.observe([5.9, 5.0], NORTH_EAST, [6.0, 5 + STRIDES[NORTH_EAST, 1]], bumped=True)
    assert contacts(bench) == pytest.approx(np.array([[6.0, 5.1]]))


def test_leaving_a_wall_with_the_bumper_pressed_marks_nothing(bench):
    bench.observe([5.9, 5.0], EAST, [6.0, 5.0], bumped=True)
    bench.observe([6.0, 5.0], WEST, [5.0, 5.0], bumped=True)
    assert contacts(bench) == pytest.approx(np.array([[6.0, 5.0]]))


def test_a_door_between_contacts_is_cheaper_than_the_wall(bench):
    for y in (1.0, 3.0, 6.5, 8.5):
        bench.observe([5.9, y], EAST, [6.0, y], bumped=True)
    outcomes = bench.belief.outcomes
    door, wall = (outcomes.hazard_of(bench.model, np.array([5.5, y]), EAST, NO_DOUBT)[0] for y in (4.75, 2.0))
    assert door < 0.4 < 0.6 < wall
