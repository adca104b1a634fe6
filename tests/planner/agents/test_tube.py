"""How near a wall feels to a trajectory under continuous controls."""

import numpy as np
import pytest

import raycmax
from raycmax.planner.control.risks import RISKS, Surroundings
from tests.controls import GOAL, START, Mass


class Flier(Mass):
    control_bounds = -np.ones(3), np.ones(3)

    def step(self, states, controls):
        return states + 0.1 * controls, np.ones(len(states))

    def is_valid(self, states):
        return states[:, 1] < 1

    def heuristic(self, states, goals):
        return np.linalg.norm(states - goals, axis=1) / 0.2

    def is_goal(self, states, goals):
        return np.linalg.norm(states - goals, axis=1) < 0.2


def nearness(model, task, states, command, steps, clocks=1):
    """(clocks, steps, B) of holding a command from each state, for a new agent with that task."""
    agent = raycmax.Agent(model)
    agent.act(*task)
    model, outcomes = agent.context.model, agent.context.belief.outcomes
    commands = np.tile(command, (steps, len(states), 1))
    rollouts = outcomes.motion.roll(model, states, outcomes.blank_memories(model, states), commands)
    arounds = [Surroundings(model, outcomes, None, clock) for clock in range(clocks)]
    return np.array([around.risks(rollouts, RISKS.plan).nearness for around in arounds])


def felt_in_space(speed):
    """For each of 40 times, at how many of 1,000 distances a step beside the wall feels it."""
    states = np.outer(np.linspace(-1, 0.999, 1000), [0, 1, 0])
    felt = nearness(Flier(), (np.zeros(3), [3, 0, 0]), states, [speed, 0, 0], steps=1, clocks=40)
    return np.count_nonzero(felt, axis=(1, 2))


def test_in_space_a_step_feels_a_wall_about_as_far_off_whenever_it_is_made():
    felt = felt_in_space(1.0)
    assert 0.6 * felt.max() < felt.min() < felt.max() < 1000


@pytest.mark.parametrize("speed", [0.0, 0.01])
def test_in_space_a_slow_step_looks_four_ways_too(speed):
    felt = felt_in_space(speed)
    assert felt.mean() > 0.68 * felt.max()


def test_creeping_at_a_wall_feels_no_safer_than_standing_before_it():
    class Walled(Mass):
        def is_valid(self, states):
            return states[:, 0] < 1

    states = np.array([[0.99, 0, 0, 0], [0.99, 0, 1e-3, 0]])
    standing, creeping = nearness(Walled(), (START, [0.5, 0.5]), states, [0.0, 0], steps=20)[0].sum(axis=0)
    assert creeping >= 0.9 * standing > 0


def test_a_tube_that_reaches_beyond_a_thin_wall_still_feels_it():
    class Fenced(Mass):
        def is_valid(self, states):
            return np.abs(states[:, 1] - 1.3) > 0.3

    states = np.array([[0, y, 1.5, 0] for y in (0.4, 0.6, 0.9)])
    far, nearer, nearest = nearness(Fenced(), (START, GOAL), states, [1.0, 0], steps=12)[0, -1]
    assert 0 < far <= nearer <= nearest
