"""Gymnasium's Acrobot. The model's second link has three quarters of the real mass."""

import gymnasium
import numpy as np

from raycmax.common.angles import short_way
from raycmax.common.arrays import Bools, Floats
from raycmax.worlds.primitives import MotionPrimitives
from raycmax.worlds.problem import Problem
from raycmax.worlds.tasks.controls import ControlModel, Counted, trips

GRAVITY, SECONDS = 9.8, 0.2
TOP_RATES = np.array([4 * np.pi, 9 * np.pi])
USUAL_WORK = 0.5
"""Joules that the elbow adds in a step, at 2.5 radians a second."""


class Pendulums(ControlModel):
    """A state is two angles and their rates, and a goal is a height for the tip."""

    periods = (2 * np.pi, 2 * np.pi, 0, 0)
    mass = 0.75

    def inertias(self, elbows: Floats) -> tuple[Floats, Floats, float]:
        """Of the shoulder, between the joints, and of the elbow."""
        cosine = np.cos(elbows)
        return 2.25 + self.mass * (1.25 + cosine), 1 + self.mass * (0.25 + cosine / 2), 1 + self.mass / 4

    def slopes(self, states: Floats, torques: Floats) -> Floats:
        first, second, first_rate, second_rate = states.T
        whole, coupling, last = self.inertias(second)
        swing, outer = self.mass * np.sin(second) / 2, self.mass * GRAVITY / 2 * np.sin(first + second)
        inner = outer + (0.5 + self.mass) * GRAVITY * np.sin(first)
        inner -= swing * second_rate * (second_rate + 2 * first_rate)
        elbow = (torques + coupling / whole * inner - swing * first_rate**2 - outer) / (
            last - coupling**2 / whole
        )
        return np.column_stack([first_rate, second_rate, -(coupling * elbow + inner) / whole, elbow])

    def advance(self, states: Floats, controls: Floats) -> Floats:
        """One step of Runge and Kutta's method."""
        slopes = [self.slopes(states, controls[:, 0] - 1)]
        for share in (0.5, 0.5, 1):
            slopes.append(self.slopes(states + share * SECONDS * slopes[-1], controls[:, 0] - 1))
        reached = states + SECONDS / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
        angles = short_way(reached[:, :2])
        return np.hstack([angles, reached[:, 2:].clip(-TOP_RATES, TOP_RATES)])

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        """The steps in which the elbow makes up the energy of a level first link and an upright second."""
        first, second, first_rate, second_rate = states.T
        whole, coupling, last = self.inertias(second)
        kinetic = (whole * first_rate**2 + last * second_rate**2) / 2 + coupling * first_rate * second_rate
        lift = (0.5 + self.mass) * np.cos(first) + self.mass / 2 * (goals[:, 0] + np.cos(first + second))
        return np.asarray((GRAVITY * lift - kinetic).clip(0) / USUAL_WORK)

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        return np.asarray(-np.cos(states[:, 0]) - np.cos(states[:, 0] + states[:, 1]) > goals[:, 0])


def angles_and_rates(seen: Floats) -> Floats:
    return np.append(np.arctan2(seen[[1, 3]], seen[[0, 2]]), seen[4:])


def make_acrobot(seed: int, true_model: bool = False) -> Problem:
    env = MotionPrimitives(Counted(gymnasium.make("Acrobot-v1")), hold=2)
    model = Pendulums(env)
    if true_model:
        model.mass = env.get_wrapper_attr("LINK_MASS_2")
    return Problem(env, model, angles_and_rates, goal=[1.0], settings=trips(env))
