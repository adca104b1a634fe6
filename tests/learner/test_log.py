import numpy as np

from raycmax.learner.log import Log
from raycmax.learner.values.replay import Replay
from raycmax.planner.experience.step import links
from tests.parts import Bench
from tests.support import RIGHT, Floor

ROWS = " ".join(["." * 300] * 2)


def two_robots_in_turn(steps):
    """Each drives along a row of its own."""
    bench = Bench(Floor(ROWS), [0, 0], [299, 0])
    for x in range(steps):
        for robot in range(2):
            bench.observe([x, robot], RIGHT, [x + 1, robot], robot=robot, trip=7 * robot)
    return bench


def test_a_step_carries_its_robot_its_trip_and_the_step_that_it_continues():
    rows = two_robots_in_turn(3).learner.log.everyone
    assert rows[["number", "robot", "trip", "previous"]].tolist() == [
        *((1, 0, 0, 0), (2, 1, 7, 0), (3, 0, 0, 1), (4, 1, 7, 2), (5, 0, 0, 3), (6, 1, 7, 4))
    ]
    assert links(rows).tolist() == [-1, -1, 0, 1, 2, 3]
    assert links(rows[[0, 3, 4, 5]]).tolist() == [-1, -1, -1, 1]


def test_a_robot_that_was_carried_off_continues_nothing():
    bench = two_robots_in_turn(1)
    bench.observe([9, 0], RIGHT, [10, 0])
    assert bench.learner.log.rows["previous"][-1] == 0


def test_a_step_that_is_sent_again_is_logged_once():
    bench = two_robots_in_turn(0)
    step = bench.step([0, 0], RIGHT, [1, 0])
    for _ in range(2):
        bench.learner.observe(step)
    assert (bench.learner.log.count, bench.learner.experience.pairs["tries"].tolist()) == (1, [1])


def test_a_full_log_drops_old_steps_but_no_contact_or_fall():
    bench = two_robots_in_turn(0)
    log = Log(bench.model.space, 20)
    for x in range(200):
        step = bench.step([x, 0], RIGHT, [x + (x != 3), 0], fell=x == 5)
        log.add(type(step)(**vars(step) | {"index": x + 1}))
    assert len(log.rows) <= 20 + 6 + 2
    assert log.rows[:2][["number", "contact", "fell"]].tolist() == [(4, True, False), (6, False, True)]
    assert log.rows["number"][-20:].tolist() == list(range(181, 201))


def test_rows_that_were_handed_out_never_change():
    bench = two_robots_in_turn(5)
    rows = bench.learner.log.rows
    before = rows.copy()
    bench.learner.forget(lambda states: states[:, 0] > 2)
    for x in range(100):
        bench.observe([x, 0], RIGHT, [x + 1, 0])
    np.testing.assert_array_equal(rows, before)


def test_hindsight_goals_come_from_the_same_robots_later_steps():
    replay, rng = Replay(two_robots_in_turn(10).learner.log, 100), np.random.default_rng(0)
    positions = replay.sample(rng, 300)
    here, there = replay.read("state", positions), replay.read("state", replay.later(rng, positions))
    assert (here[:, 1] == there[:, 1]).all()
    assert set(there[:, 0] - here[:, 0]) == set(range(10))


def test_the_replay_has_only_the_latest_steps_that_the_model_allows():
    bench = two_robots_in_turn(5)
    bench.observe([0, 0], 2, [0, 0])  # off the floor
    replay = Replay(bench.learner.log, 4)
    assert set(replay.sample(np.random.default_rng(0), 99)) == set(replay.newest(9)) == {6, 7, 8, 9}
