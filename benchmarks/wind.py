"""An empty floor with a band of columns in which a wind carries the robot one cell aside."""

from typing import Any

import gymnasium
import numpy as np

import raycmax

SIZE, BAND = 24, 11


class Windy(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(8)

    def __init__(self, seed: int) -> None:
        rng, self.floor = np.random.default_rng(seed), raycmax.GridModel(np.ones((SIZE, SIZE), bool))
        self.first = rng.integers(SIZE - 1 - BAND)
        self.start, self.goal = (np.array([x, rng.integers(4, SIZE - 4)]) for x in (0, SIZE - 1))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.cell = self.start
        return self.cell, {}

    def step(self, action: int) -> Any:
        reached, cost = (column[0, action] for column in self.floor.successors(self.cell[None]))
        blown = self.first <= self.cell[0] < self.first + BAND
        self.cell = np.clip(reached + np.array([0, blown]), 0, SIZE - 1)
        return self.cell, -min(cost, 2), bool((self.cell == self.goal).all()), False, {}


def wind(seed: int) -> raycmax.Problem:
    env = Windy(seed)
    return raycmax.Problem(env, env.floor, goal=env.goal)
