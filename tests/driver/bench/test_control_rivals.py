"""The rivals on models with continuous controls, and the figures of a ride."""

import numpy as np
import pytest

from raycmax import InputError
from raycmax.driver.bench import drive
from raycmax.driver.bench.tasks import by_hand, mppi
from raycmax.driver.bench.tasks.learned_error import LEARNERS
from raycmax.driver.bench.tasks.moves import SingleMoves
from raycmax.worlds.tasks import make_u_wall

U_WALL, LANDER = (f"raycmax.worlds.tasks:make_{task}" for task in ("u_wall", "lunar_lander"))


def test_jerk_is_in_half_ranges_and_a_ramp_has_none():
    low, high = np.array([0.0, -1]), np.array([8.0, 1])
    assert drive.jerk([(0, 0), (1, 0), (2, 0), (3, 0)], low, high) == 0
    assert drive.jerk([(0, -1), (8, 1), (0, -1), (8, 1)], low, high) == 4
    assert drive.jerk([(0, -1), (8, 1)], low, high) == 0


def test_pure_pursuit_laps_and_crashes_when_it_asks_for_too_much_grip():
    [lap], [crash] = (
        by_hand.pursuit_trips(0, {"grip": grip}, world="race", repetitions=1, max_steps=900)
        for grip in (4, 60)
    )
    assert (lap["outcome"], lap["crashed"], lap["cost"]) == ("goal", 0, lap["steps"])
    assert 0 < lap["jerk"] < 0.1
    assert (crash["outcome"], crash["crashed"], crash["cost"]) == ("terminated", 1, 900)


def test_gymnasiums_heuristic_lands_in_still_air():
    pytest.importorskip("Box2D")
    trips = by_hand.lander_trips(0, world=LANDER, wind_power=0, repetitions=3)
    assert [(trip["outcome"], trip["crashed"]) for trip in trips] == [("goal", 0)] * 3


@pytest.mark.parametrize("measure", [by_hand.pursuit_trips, by_hand.lander_trips])
def test_a_controller_for_one_task_refuses_another(measure):
    with pytest.raises(InputError, match="is for"):
        measure(0, world=U_WALL)


def test_the_smoothing_variant_is_smoother_than_plain_mppi():
    settings = {"horizon": 10, "samples": 50, "noise": 0.5, "temperature": 10}
    [plain], [smooth] = (
        mppi.trips(0, settings | changes, world=U_WALL, repetitions=1, max_steps=20)
        for changes in ({}, {"noise": 0.1, "smoothing": 10})
    )
    assert (plain["outcome"], plain["steps"], plain["crashed"]) == ("step-limit", 20, 0)
    assert 0 < smooth["jerk"] < plain["jerk"]


@pytest.mark.parametrize("name", LEARNERS)
def test_an_error_is_learned_for_a_model_that_declares_no_units(name):
    wrong, true = (make_u_wall(0, known).model for known in (False, True))
    rng, learner = np.random.default_rng(0), LEARNERS[name](SingleMoves(wrong, np.zeros(4)), 4, 2)
    states, commands = rng.normal(0, 0.03, (90, 4)), rng.choice([-1.0, 1.0], (90, 2))
    predicted, reached = (model.step(states, 2 * commands)[0] for model in (wrong, true))
    for step in zip(states[:60], commands, predicted, reached, strict=False):
        learner.add(*step)
    errors = (reached - predicted)[60:]
    assert (
        np.abs(errors - learner(states[60:], commands[60:], predicted[60:])).mean()
        < np.abs(errors).mean() / 3
    )


def test_a_trip_with_a_list_of_actions_has_no_jerk():
    [trip] = drive.trips(0, world="grid", size=8, repetitions=1, values="table")
    assert (trip["outcome"], trip["crashed"], trip["jerk"]) == ("goal", 0, None)
