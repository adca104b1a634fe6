"""The racing car against F1TENTH's simulator, its wrong model, and the rules of a lap."""

import numpy as np
import pytest

from raycmax import InputError
from raycmax.worlds.race import make_race
from tests.worlds.files import PUBLIC

TRACE = PUBLIC / "f1tenth" / "trace.csv"
TRACED = [0, 1, 5, 3, 2, 6, 7]
"""The axes of x, y, steering angle, speed, yaw, yaw rate and slip."""


def driven(controls, **options):
    car = make_race(0, **{"mismatch": 0, "lag": 0, "true_model": True} | options).model
    states = [np.zeros((1, 11))]
    for control in np.array(controls, float):
        states.append(car.step(states[-1], control[None])[0])
    return np.vstack(states[1:])


def lap(env, seen, speed=2.5):
    """Steers for the centre line a metre ahead."""
    circuit, steps, over = env.car.circuit, 0, False
    while not over:
        x, y, yaw, _, progress = seen["observation"][:5]
        ahead = circuit.line[int((progress + 1) / circuit.length * len(circuit.line)) % len(circuit.line)]
        bearing = np.arctan2(ahead[1] - y, ahead[0] - x) - yaw
        seen, reward, over, _, info = env.step([0.8 * np.sin(bearing), speed])
        steps -= reward
    return seen, steps, info


@pytest.mark.skipif(not TRACE.exists(), reason="the simulator's trace is absent")
def test_the_standard_car_reproduces_the_whole_trace():
    trace = np.loadtxt(TRACE, delimiter=",", skiprows=1)
    np.testing.assert_allclose(driven(trace[:, :2])[:, TRACED], trace[:, 2:], atol=1e-6)


def test_the_standard_car_pulls_away_as_in_the_simulator():
    states = driven([(angle, 7.5) for angle in (0, 0.025, 0.049, 0.073, 0.096)])
    expected = 0.176123, 0.003416, 0.096, 1.878225, 0.017726, 0.362024, 0.026592
    np.testing.assert_allclose(states[-1, TRACED], expected, atol=1e-6)


def test_the_lag_delays_the_car_and_the_seed_draws_its_friction_and_mass():
    assert driven([(0, 2)] * 5, lag=0.05)[-1, 3] < driven([(0, 2)] * 5)[-1, 3] - 0.1
    cars = [make_race(seed).env.car for seed in range(6)]
    shares = np.array([(car.friction / 1.0489, car.mass / 3.74) for car in cars])
    assert 0.15 < np.abs(shares - 1).max() <= 0.3
    assert len(np.unique(shares)) == shares.size


def test_a_heavy_car_with_much_grip_is_steady_at_a_walking_pace():
    car, state = make_race(0, true_model=True).model, np.zeros((1, 11))
    car.friction, car.mass = 1.3 * 1.0489, 1.3 * 3.74
    for _ in range(100):
        yaw, state = state[0, 2], car.step(state, np.array([[0.2, 0.7]]))[0]
    assert (state[0, 2] - yaw) / 0.04 == pytest.approx(0.7 * np.tan(0.2) / 0.3302, rel=0.1)


def test_the_kinematic_model_is_nearly_right_when_slow_and_wrong_when_fast():
    model, errors = make_race(0).model, []
    for speed in (1.5, 7):
        before, after = driven([(0.192, speed)] * 60)[-2:, :5]
        errors.append(np.abs(model.step(before[None], np.array([[0.192, speed]]))[0][0] - after)[:2].max())
    assert errors[0] < 0.01 < 0.05 < errors[1]


@pytest.mark.parametrize("seed", range(4))
def test_a_generated_track_is_lapped_from_rest_each_time(seed):
    env = make_race(seed).env
    first = env.reset(seed=0)[0]
    seen, steps, info = lap(env, first)
    length = env.car.circuit.length
    assert 60 <= length <= 100
    assert info == {"is_success": True, "collision": False}
    assert 0 <= seen["observation"][4] - 0.995 * length < 0.2
    assert steps == pytest.approx(length / 2.5 * 25, rel=0.1)
    np.testing.assert_array_equal(env.reset()[0]["observation"], first["observation"])


def test_a_flying_lap_rolls_on_until_a_crash():
    env = make_race(0, flying=True).env
    last = lap(env, env.reset(seed=0)[0])[0]["observation"]
    seen = env.reset()[0]
    np.testing.assert_allclose(seen["observation"], last - (0, 0, 0, 0, env.car.circuit.length))
    assert 0 <= seen["observation"][4] < 0.2
    assert lap(env, seen)[2]["is_success"]
    assert lap(env, env.reset()[0], speed=8)[2] == {"is_success": False, "collision": True}
    assert env.reset()[0]["observation"][3:].tolist() == [0, 0]


def test_progress_counts_on_beyond_the_finish_line():
    circuit = make_race(1).model.circuit
    metres = np.linspace(0, circuit.length, len(circuit.line), endpoint=False) + circuit.length
    np.testing.assert_allclose(circuit.progress(*circuit.line.T, metres - 0.3), metres, atol=0.02)


@pytest.mark.parametrize("true_model", [False, True])
def test_wild_states_are_invalid(true_model):
    model = make_race(0, true_model=true_model).model
    states = np.array([1e3, -1e30, np.inf, np.nan])[:, None].repeat(len(model.periods), axis=1)
    with np.errstate(invalid="ignore"):
        assert not model.is_valid(np.vstack([states, model.step(states, np.ones((4, 2)))[0]])).any()


@pytest.mark.parametrize("action", [1, [0, np.nan], [0, 1, 2], "go"])
def test_a_bad_control_is_refused(action):
    with pytest.raises(InputError, match="2 finite numbers"):
        make_race(0).env.step(action)


def test_the_scenery_is_free_along_the_centre_line_and_not_everywhere():
    model = make_race(0).model
    scenery = model.scenery()
    columns, rows = ((model.circuit.line - scenery.corner) / scenery.cell_size).astype(int).T
    assert scenery.free[rows, columns].all()
    assert not scenery.free.all()
