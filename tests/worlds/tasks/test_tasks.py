"""The public tasks: the true models are true, the others are wrong, and the environments keep their rules."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import raycmax
from raycmax import InputError
from raycmax.driver.robot import Robot
from raycmax.worlds import tasks
from raycmax.worlds.rover import make_rover
from raycmax.worlds.tasks.controls import make_from

OFFICE = Path(__file__).parents[3] / "examples" / "office.yaml"


def largest_error(problem, actions):
    model = problem.model() if callable(problem.model) else problem.model
    robot, errors = Robot(problem, model), []
    robot.reset(0)
    for action in actions:
        predicted = model.successors(robot.state[None])[0][0, action]
        robot.step(action)
        errors.append(np.abs(np.sin(robot.state - predicted))[:4].max())  # angles wrap
    return max(errors)


@pytest.mark.parametrize(
    ("factory", "actions"),
    [
        (tasks.make_mountain_car, [0, 0, 2, 2]),
        (tasks.make_acrobot, [0, 0, 2, 2, 0]),
        (tasks.make_parking, [8, 6, 3, 2]),
        (tasks.make_fetch_push, [0, 7, 7, 2, 1]),
    ],
)
def test_the_true_model_predicts_the_environment_and_the_other_does_not(factory, actions):
    assert largest_error(factory(0, true_model=True), actions) < 1e-4
    assert largest_error(factory(0), actions) > 1e-3


def test_only_the_true_maze_foresees_the_inner_wall_that_the_ball_hits():
    wrong, true = tasks.make_point_maze(0), tasks.make_point_maze(0, true_model=True)
    state = wrong.env.reset(seed=0, options={"reset_cell": (1, 2), "goal_cell": (6, 6)})[0]["observation"]
    east = 7
    for _ in range(10):
        seen, _, _, _, info = wrong.env.step(east)
        predicted, allowed = true.model.move(state[None], true.model.controls[[east]])
        if info["collision"]:
            break
        assert allowed[0]
        state = seen["observation"]
        np.testing.assert_allclose(state, predicted[0], atol=0.01)
    assert info["collision"]
    assert not allowed[0]
    assert wrong.model.successors(state[None])[1][0, east] == 8


@pytest.mark.parametrize(
    ("factory", "steps"),
    [
        (tasks.make_mountain_car, 200),
        (tasks.make_acrobot, 500),
        (tasks.make_point_maze, 600),
        (tasks.make_fetch_push, 50),
        (tasks.make_parking, 500),
    ],
)
def test_a_trip_has_the_environments_own_time_limit(factory, steps):
    problem = factory(0)
    assert problem.settings["max_steps"] * problem.model.hold == steps


def test_the_parking_models_goal_is_the_environments():
    problem, rng = tasks.make_parking(0), np.random.default_rng(0)
    lot, goal = problem.env.unwrapped, problem.goal(problem.env.reset(seed=0)[0])
    verdicts = []
    for state in np.append(goal, 0) + rng.normal(0, (0.7, 2, 0.3, 1), (30, 4)):
        lot.vehicle.position, lot.vehicle.heading = state[:2], state[2]
        seen = lot.observation_type.observe()
        verdicts.append(bool(lot._is_success(seen["achieved_goal"], seen["desired_goal"])))
        assert problem.model.is_goal(state[None], goal[None])[0] == verdicts[-1]
    assert 0 < sum(verdicts) < len(verdicts)


def test_a_crash_ends_the_trip_without_success():
    env = tasks.make_parking(0).env
    env.reset(seed=0)
    while not (result := env.step(7))[2]:
        assert not result[4]["collision"]
    assert result[4]["collision"]
    assert not result[4]["is_success"]


def test_the_depot_is_the_rover_with_continuous_controls():
    runs = [
        raycmax.run(factory(0), repetitions=1, values="table").repetitions[0]
        for factory in (partial(tasks.make_depot, map=OFFICE), partial(make_rover, map=OFFICE))
    ]
    assert len({(done.outcome, done.cost, done.collisions) for done in runs}) == 1
    assert runs[0].outcome == "goal"


def test_a_missing_package_is_named():
    with pytest.raises(InputError, match=r"Some-v0 needs no_such_package.*\[bench\]"):
        make_from("no_such_package", "Some-v0")
