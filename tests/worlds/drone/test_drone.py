"""The drone in rotorpy, and its two models."""

import numpy as np
import pytest

from raycmax import InputError
from raycmax.worlds.drone import make_drone, world

pytest.importorskip("rotorpy")


@pytest.mark.parametrize("options", [{}, {"drag": False, "delay": 0}, {"wind": 6, "delay": 2}])
def test_the_true_model_follows_rotorpy_through_a_second_of_wild_commands(options):
    problem = make_drone(0, true_model=True, **options)
    states = problem.env.reset(seed=0)[0]["observation"][None]
    for control in np.random.default_rng(0).uniform(-6, 6, (10, 3)).repeat(2, axis=0):
        real, states = (
            problem.env.step(control)[0]["observation"],
            problem.model.step(states, control[None])[0],
        )
        np.testing.assert_allclose(states[0, :10], real[:10], atol=0.02)
        np.testing.assert_array_equal(states[0, 17:], real[17:])


def test_the_point_mass_is_right_about_a_nominal_drones_climb():
    problem = make_drone(0, overweight=0, drag=False, delay=0)
    start = problem.env.reset(seed=0)[0]["observation"]
    predicted = problem.model.step(start[None], np.array([[0, 0, 2.0]]))[0][0]
    np.testing.assert_allclose(problem.env.step([0, 0, 2])[0]["observation"], predicted, atol=0.015)


def test_a_command_acts_a_step_late_and_the_heavy_drone_sinks_to_a_crash():
    env = make_drone(0, wind=0).env
    env.reset(seed=0)
    steps = [env.step([0, 0, 0])]
    while not steps[-1][2]:
        steps.append(env.step([0, 0, 0]))
    speeds = [seen["observation"][5] for seen, *_ in steps]
    assert speeds[:2] == pytest.approx([0, -0.05 * 9.81 / 5], abs=0.015)
    assert steps[-1][4] == {"is_success": False, "collision": True}


@pytest.mark.parametrize("seed", range(2))
def test_the_way_is_through_the_doorway_and_not_straight(seed):
    problem = make_drone(seed)
    env, door = problem.env, problem.model.rooms.door
    seen = env.reset(seed=0)[0]
    straight = np.linspace(seen["observation"][:3], seen["desired_goal"], 50)
    assert not problem.model.is_valid(straight).all()
    trim = np.append(-0.55 * env.truth.wind[:2], 9.81 / 4)
    for target in ((-0.8, door, 1), (0.8, door, 1), seen["desired_goal"]):
        for _ in range(40):
            place, velocity = np.split(seen["observation"], 2)
            seen, _, over, _, info = env.step(trim + 6 * (target - place) - 4.5 * velocity)
            assert not info["collision"]
            if over:
                break
    assert info["is_success"]
    assert np.linalg.norm(seen["observation"][3:]) <= 0.5


@pytest.mark.parametrize("true_model", [False, True])
def test_wild_states_are_invalid(true_model):
    problem = make_drone(0, true_model=true_model)
    states = np.array([1e3, -1e30, np.nan])[:, None] * np.ones(
        problem.env.observation_space["observation"].shape
    )
    assert not problem.model.is_valid(problem.model.step(states, np.ones((3, 3)))[0]).any()


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(world, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"needs rotorpy.*\[drone\]"):
        make_drone(0)


def test_the_scenery_has_the_wall_on_both_sides_of_the_doorway():
    model = make_drone(0).model
    left, right = model.scenery().boxes
    doorway = (left[1, 1] + right[0, 1]) / 2
    places = np.array([left.mean(axis=0), right.mean(axis=0), (0, doorway, 1)])
    assert model.is_valid(places).tolist() == [False, False, True]
