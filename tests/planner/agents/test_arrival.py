"""A goal that is only grazed may be missed, so what lies beyond it still counts."""

import numpy as np
import pytest

import raycmax
from raycmax.planner.control.backup import BACKUP, _dangers
from raycmax.planner.control.foresight import Foresight
from raycmax.planner.control.pricing import Pricing
from raycmax.planner.control.risks import Surroundings
from tests.vehicles import vehicles

GOAL = np.array([18.0, 8.0])


class Unguided(vehicles.Puck):
    def heuristic(self, states, goals):
        return np.zeros(len(states))


def coasting(x, steps):
    """Northwards at 3 m/s, through the goal, whose radius is 0.5 m, and on to a wall at y = 10."""
    agent = raycmax.Agent(Unguided())
    agent.at_goal([2.0, 2, 0, 0], GOAL)
    around = Surroundings(agent.context.model, agent.context.belief.outcomes, None, 0)
    state, commands = np.array([x, 7.7, 0, 3]), np.zeros((steps, 1, 2))
    memory = around.outcomes.blank_memories(around.model, state[None])
    rollouts = around.outcomes.motion.roll(around.model, state, memory, commands)
    return Pricing(around, GOAL, Foresight(), 0.0), rollouts


def test_a_crash_beyond_a_grazed_goal_counts_in_full_for_the_shield():
    def danger(x):
        pricing, rollouts = coasting(x, 12)
        return _dangers(pricing, rollouts, pricing.around.outcomes.body.speed(rollouts.moves))[0]

    assert danger(18.49) == pytest.approx(danger(18.51))
    assert danger(18.0) == pytest.approx(BACKUP.after_goal * danger(18.51), rel=0.05)


def test_a_plan_pays_for_only_grazing_the_goal():
    def score(x):
        pricing, rollouts = coasting(x, 2)
        scores, _, arrived = pricing.scores(rollouts, np.zeros((2, 2)))
        assert arrived[1, 0]
        return scores[0]

    assert score(18.49) - score(18.0) == pytest.approx(3)
