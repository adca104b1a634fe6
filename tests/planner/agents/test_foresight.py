"""The cost to go under continuous controls has no hollow in which a robot would stay."""

from dataclasses import replace

import numpy as np
import pytest

import raycmax
from raycmax.planner.control.foresight import Foresight, foresee
from raycmax.planner.control.pricing import Pricing
from raycmax.planner.control.risks import RISKS, Surroundings
from raycmax.planner.outcomes.patches import Patches
from tests.controls import START, Mass
from tests.vehicles import vehicles


def surroundings(model, goal, start=START):
    agent = raycmax.Agent(model)
    agent.act(start, goal)
    return Surroundings(agent.context.model, agent.context.belief.outcomes, None, 0, guarded=False)


def test_a_step_out_of_a_pocket_gains_though_it_leads_away_from_a_wide_goal():
    class Pocketed(Mass):
        def is_valid(self, states):
            x, y = states[:, 0], np.abs(states[:, 1])
            return (x < -2) | (x > 0.8) | (y > 0.9) | ((x < 0.5) & (y < 0.6))

        def heuristic(self, states, goals):
            return (np.linalg.norm(states[:, :2] - goals, axis=1) - 2.5).clip(0) / 0.1

        def is_goal(self, states, goals):
            return self.heuristic(states, goals) == 0

    around = surroundings(Pocketed(), goal := np.array([4.0, 0]))
    pricing = Pricing(around, goal, foresee(around, START, goal, 0.0, None), 0.0)
    inner, outer = pricing.values(np.array([START, [-1, 0, 0, 0]]))[0]
    assert outer < inner - 1


def test_a_guessed_wall_that_the_best_way_crosses_aslant_costs_less_than_that_gains():
    around, price = surroundings(Mass(), goal := np.array([4.0, 2.5])), 50.0
    place, endless = np.array([[0.5, 0]]) / around.outcomes.body.unit, np.array([1e3])
    wall = Patches(np.zeros(1, int), place, np.eye(2)[:1], endless, endless, np.ones(1), np.zeros((1, 4, 2)))
    around = replace(around, outcomes=replace(around.outcomes, patches=wall))
    pricing = Pricing(around, goal, foresee(around, START, goal, price, None), price)
    memory = around.outcomes.blank_memories(around.model, START[None])
    through = around.outcomes.motion.roll(around.model, START, memory, np.tile([1.0, 0], (8, 1, 1)))
    risks = around.risks(through, RISKS.plan)
    before, after = pricing.values(through.states[[0, -1], 0])[0]
    assert risks.collisions.sum() > 1
    assert pricing.prices(through, risks).sum() < before - after


def test_a_swing_is_paid_for_only_if_it_outlasts_the_plan():
    start, goal = np.array([-3.0, 0, 0, 0, 0, 0, 0, 0]), np.array([3, 0])
    around = surroundings(vehicles.Crane(), goal, start)
    memory = around.outcomes.blank_memories(around.model, start[None])
    resting = np.tile(around.outcomes.body.trim, (10, 3, 1))
    rollouts = around.outcomes.motion.roll(around.model, start, memory, resting)
    rollouts.states[1:-1, 1, 4] = rollouts.states[-1, 2, 4] = 0.2
    pricing = Pricing(around, goal, Foresight(), 0.0)
    level, on_the_way, at_the_end = pricing.scores(rollouts, resting[0, :2])[0]
    assert on_the_way == pytest.approx(level)
    assert at_the_end > level + 0.1
