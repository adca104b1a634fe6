"""The lander's models, and Gymnasium's verdict on a touchdown."""

import numpy as np
import pytest

from raycmax.worlds.tasks import make_lunar_lander
from raycmax.worlds.tasks.lunar_lander import Lander

pytest.importorskip("Box2D")


def descend(state):
    x, y, vx, vy, angle, spin = state
    lean = np.clip(0.15 * x + 0.3 * vx, -0.5, 0.5) * np.clip(y / 0.3, 0, 1)
    wanted = -min(0.6 + 0.8 * max(y, 0), 3) if abs(x) < 0.8 else np.clip(0.8 * (1 + 0.6 * abs(x) - y), -3, 1)
    return np.clip([6 * (wanted - vy), 12 * (angle - lean) + 5 * spin], -1, 1)


def flown(problem, seed, controller, limit=1000):
    states = [problem.state(problem.env.reset(seed=seed)[0])]
    for _ in range(limit):
        seen, _, over, _, info = problem.env.step(controller(states[-1]))
        states.append(problem.state(seen))
        if over:
            break
    return np.array(states), info


@pytest.mark.parametrize("seed", range(3))
def test_a_gentle_touchdown_is_valid_and_gymnasium_pays_for_it(seed):
    problem = make_lunar_lander(0, wind_power=5)
    states, info = flown(problem, seed, descend)
    assert info == {"is_success": True, "collision": False}
    assert not problem.env.unwrapped.lander.awake
    assert problem.model.is_goal(states[-1:], np.array([problem.goal]))[0]
    assert problem.model.is_valid(states).all()


def test_a_free_fall_crashes_and_the_model_knows():
    problem = make_lunar_lander(0)
    states, info = flown(problem, 0, lambda _: np.zeros(2))
    assert info == {"is_success": False, "collision": True}
    assert not problem.model.is_valid(states[-2:]).all()


def test_the_model_rests_after_a_gentle_touchdown_but_not_after_a_hard_one():
    model, valid = Lander(), []
    states = np.array([(0, 0.01, 0.3, -0.6, 0.05, 0), (0, 0.01, 0, -2, 0, 0), (5, 0.01, 0, 0, 0, 0)])
    for _ in range(100):
        states = model.step(states, np.zeros((3, 2)))[0]
        valid.append(model.is_valid(states))
    assert np.all(valid, axis=0).tolist() == [True, False, False]
    np.testing.assert_allclose(states[0, 1:], 0, atol=0.01)


def test_only_the_true_model_foresees_the_wind():
    errors, control = [], np.array([0.2, 0.0])
    for true_model in (True, False):
        problem = make_lunar_lander(0, true_model)
        states = flown(problem, 1, lambda _: control, limit=60)[0]
        predicted = problem.model.step(states[:-1], np.tile(control, (60, 1)))[0]
        errors.append(np.abs((predicted - states[1:])[:, 2:4].reshape(3, 20, 2).sum(axis=1)).max())
    assert errors[0] < 0.4 < 0.8 < errors[1]
