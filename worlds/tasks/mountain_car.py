"""Gymnasium's MountainCar. The model overrates the engine by 40%."""

import gymnasium
import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.worlds.primitives import MotionPrimitives
from raycmax.worlds.problem import Problem
from raycmax.worlds.tasks.controls import ControlModel, Counted, trips

GRAVITY, TOP_SPEED = 0.0025, 0.07


class Car(ControlModel):
    """A state is (position, speed), and a goal is a position."""

    force = 0.0014

    def advance(self, states: Floats, controls: Floats) -> Floats:
        speed = states[:, 1] + (controls[:, 0] - 1) * self.force - GRAVITY * np.cos(3 * states[:, 0])
        speed = speed.clip(-TOP_SPEED, TOP_SPEED)
        position = (states[:, 0] + speed).clip(-1.2, 0.6)
        return np.column_stack([position, np.where(position > -1.2, speed, speed.clip(0))])

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        """The missing energy, over the most that the engine adds in a step."""
        missing = GRAVITY / 3 * (np.sin(3 * goals[:, 0]) - np.sin(3 * states[:, 0])) - states[:, 1] ** 2 / 2
        return np.asarray(missing.clip(0) / (self.force * TOP_SPEED) * (states[:, 0] < goals[:, 0]))

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        return np.asarray((states[:, 0] >= goals[:, 0]) & (states[:, 1] >= 0))


def make_mountain_car(seed: int, true_model: bool = False) -> Problem:
    env = MotionPrimitives(Counted(gymnasium.make("MountainCar-v0")), hold=4)
    model = Car(env)
    if true_model:
        model.force = env.get_wrapper_attr("force")
    return Problem(env, model, goal=[0.5], settings=trips(env))
