"""What is found out about a robot by trying its model."""

import numpy as np
import pytest

import raycmax
from raycmax.worlds.race.world import make_race
from raycmax.worlds.tasks.lunar_lander import Lander, WindyLander
from tests.controls import Mass
from tests.vehicles import vehicles


def body_of(model, state):
    agent = raycmax.Agent(model)
    agent.at_goal(state, np.full(2, 100.0))
    return agent.context.belief.outcomes.body


class Pusher:
    """A finger (x, y), and a block that it takes along once it is there."""

    control_bounds = -np.ones(2), np.ones(2)
    heuristic, is_goal = Mass.heuristic, Mass.is_goal

    def step(self, states, controls):
        near = np.linalg.norm(states[:, :2] - states[:, 2:], axis=1, keepdims=True) < 0.1
        return states + 0.05 * np.hstack([controls, controls * near]), np.ones(len(states))


class Tallying:
    """A model whose state goes on with axes that `change(values, controls)` moves."""

    heuristic, is_goal = Mass.heuristic, Mass.is_goal

    def __init__(self, model, axes, change):
        self.model, self.axes, self.change, self.control_bounds = model, axes, change, model.control_bounds

    def step(self, states, controls):
        body, rest = np.split(states, [self.axes], axis=1)
        reached, costs = self.model.step(body, controls)
        return np.hstack([reached, self.change(rest, controls)]), costs


def tick(times, _):
    return times + 0.1


def drain(charges, controls):
    return charges - 1e-4 * np.abs(controls).sum(axis=1, keepdims=True)


def circle(phases, _):
    return phases @ [[0.96, 0.28], [-0.28, 0.96]]


class Sinker:
    """(x, y, z), which can only lose height."""

    control_bounds = (-1, -1, -1), (1, 1, -0.1)
    heuristic, is_goal = Mass.heuristic, Mass.is_goal

    def step(self, states, controls):
        return states + 0.1 * controls, np.ones(len(states))


class Undeclared(vehicles.Base):
    periods = None


@pytest.mark.parametrize(
    ("model", "state", "places", "inner", "heading"),
    [
        (Mass(), [0, 0, 0, 0], [0, 1], [2, 3], -1),
        (Mass(), [3, 1, 0.8, -0.5], [0, 1], [2, 3], -1),
        (vehicles.Car(), [0, -4, 0, 0, 0], [0, 1], [3], 2),
        (vehicles.Car(), [0, -4, 0, 5, 0], [0, 1], [3], 2),
        (vehicles.Base(), [1, 1, 0], [0, 1], [], 2),
        (vehicles.Base((0.8, 1.5)), [1, 1, 0], [0, 1], [], 2),
        (Undeclared(), [1, 1, 0], [0, 1], [], 2),
        (vehicles.Quadrotor(), [-3, 1.5, 0, 0, 0, 0], [0, 1], [2, 3, 4, 5], -1),
        (Lander(), [0, 9, 2, -3, 0, 0.2], [0, 1], [2, 3, 4, 5], -1),
        (vehicles.Pendulum(), [np.pi, 0], [], [0, 1], -1),
        (Sinker(), [0, 0, 9], [0, 1, 2], [], -1),
        (Tallying(Sinker(), 3, tick), [0, 0, 9, 0], [0, 1, 2], [], -1),
        (Tallying(vehicles.Kart(), 5, tick), [2, 2, 0, 0, 0, 30], [0, 1], [3, 4], 2),
        (Tallying(vehicles.Kart(), 5, drain), [2, 2, 0, 0, 0, 1], [0, 1], [3, 4], 2),
        (Tallying(Mass(), 4, circle), [0, 0, 0, 0, 1, 0], [0, 1], [2, 3], -1),
        (WindyLander(20, 1.5), [0, 9, 2, -3, 0, 0.2, 1443, -1999], [0, 1], [2, 3, 4, 5], -1),
    ],
)
def test_the_axes_are_told_apart(model, state, places, inner, heading):
    body = body_of(model, state)
    assert (body.places.tolist(), body.inner.tolist(), body.heading) == (places, inner, heading)


def test_a_lap_count_is_no_place_and_a_block_is_only_pushed():
    problem = make_race(100)
    state = problem.env.reset(seed=0)[0]["observation"]
    agent = raycmax.Agent(problem.model)
    agent.at_goal(state, [50.0])
    car = agent.context.belief.outcomes.body
    assert (car.places.tolist(), car.looked_up.tolist()) == ([0, 1], [4])
    assert car.mirror.tolist() == [-1, 1, 1, -1, -1, 1, 1]
    pusher = body_of(Pusher(), [0, 0, 1, 1])
    assert (pusher.places.tolist(), pusher.pushed.tolist()) == ([0, 1], [2, 3])


def test_a_rotorcraft_does_not_sink_to_spare_its_battery():
    hovering = body_of(Tallying(vehicles.Quadrotor(), 6, drain), [-3, 1.5, 0, 0, 0, 0, 1])
    assert hovering.trim == pytest.approx([9.81 / 10 - 1] * 2, abs=0.005)
    assert hovering.attitude.tolist() == [2, 5]


def test_a_rotorcraft_rests_by_hovering_and_a_glider_not_at_all():
    hovering = body_of(vehicles.Quadrotor(), [-3, 1.5, 0.2, 1, -1, 0])
    assert np.abs(hovering.rest[2:]).max() < 0.05
    assert hovering.trim == pytest.approx([9.81 / 10 - 1] * 2, abs=0.02)
    assert hovering.slowest < 0.02 < 0.3 < body_of(vehicles.Base((0.8, 1.5)), [1, 1, 0]).slowest
