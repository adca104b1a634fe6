"""A fleet under continuous controls."""

import numpy as np
import pytest

import raycmax
from raycmax.planner.outcomes.model import Moves
from tests.driver.fleet.support import heard

GOAL = np.array([6.0, 0])


class Puck:
    control_bounds = (-2, -2), (2, 2)

    def step(self, states, controls):
        speeds = 0.9 * states[:, 2:] + 0.1 * controls
        return np.hstack([states[:, :2] + 0.1 * speeds, speeds]), np.ones(len(states))

    def heuristic(self, states, goals):
        return np.linalg.norm(states[:, :2] - goals, axis=1) / 0.3

    def is_goal(self, states, goals):
        return np.linalg.norm(states[:, :2] - goals, axis=1) < 0.4


def drive(agent, gain=1.0, wall=0.0, pit=0.0, mud=1.0):
    """A wall, a pit or mud may lie half way."""
    state, fell = np.zeros(4), False
    while not fell and agent.tally.steps < 300 and (control := agent.act(state, GOAL)) is not None:
        reached = Puck().step(state[None], gain * control[None])[0][0]
        if abs(state[0] - 3) < 1:
            reached[2:] *= mud
        if hit := abs(reached[0] - 3) < 0.2 and abs(reached[1]) < wall:
            reached = np.append(state[:2], (0, 0))
        fell = np.linalg.norm(reached[:2] - (3, 0)) < pit
        agent.observe(state, control, None, reached, fell, collided=hit)
        state = reached
    return agent.end_repetition()


def gained(agent, state):
    """The speed that it expects of a step at full thrust along x."""
    agent.act(np.zeros(4), GOAL)
    model, moves = agent.context.model, Moves.of(agent.context.model, np.array([state], float))
    agent.context.belief.outcomes.expect(model, moves)
    return moves.next_states[0, model.bounds.basics.tolist().index([1, 0]), 2]


def test_a_wall_is_shared_and_each_has_its_own_thrust_which_starts_from_the_others():
    with raycmax.Fleet(Puck()) as fleet:
        weak, strong = fleet.agent("weak"), fleet.agent("strong")
        assert sum(drive(weak, 0.6, wall=0.4).collisions for _ in range(2))
        assert gained(strong, [0, 0, 0, 0]) < 0.17
        trips = [drive(strong, 1.2, wall=0.4) for _ in range(2)]
        assert [(trip.outcome, trip.collisions) for trip in trips] == [("goal", 0)] * 2
        assert gained(weak, [0, 0, 0, 0]) == pytest.approx(0.12, abs=0.03)
        assert gained(strong, [0, 0, 0, 0]) == pytest.approx(0.24, abs=0.03)
        fleet.forget("weak")
        strong.act(np.zeros(4), GOAL)
        assert not len(heard(strong))
        assert not strong.context.belief.outcomes.patches


def test_so_is_a_fall():
    with raycmax.Fleet(Puck()) as fleet:
        assert [drive(fleet.agent(name), pit=0.2).outcome for name in "ab"] == ["terminated", "goal"]


def test_and_mud():
    with raycmax.Fleet(Puck()) as fleet:
        first = fleet.agent("first")
        for _ in range(2):
            drive(first, mud=0.8)
        late = fleet.agent("late")
        assert gained(late, [3, 0, 0.6, 0]) < 0.9 * gained(late, [0.5, 0, 0.6, 0])
