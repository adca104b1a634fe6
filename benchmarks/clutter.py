"""A floor whose boxes are moved between trips."""

from typing import Any

import gymnasium
import numpy as np
from scipy import ndimage

import raycmax


class Clutter(gymnasium.Env):
    """A floor of 12 × 12 cells, on which some of the boxes are moved between trips."""

    action_space = gymnasium.spaces.Discrete(8)
    size, share = 12, 0.2

    def __init__(self, moved: float) -> None:
        self.moved, self.floor = moved, raycmax.GridModel(np.ones((self.size, self.size), bool))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        while True:
            drawn, redrawn = self.np_random.random((2, self.size, self.size))
            free = (
                drawn > self.share
                if seed is not None
                else np.where(redrawn < self.moved, drawn > self.share, self.free)
            )
            free[0, 0] = free[-1, -1] = True
            parts = ndimage.label(free)[0]
            if parts[0, 0] == parts[-1, -1]:
                break
        self.free, self.cell = free, np.zeros(2, int)
        return self.cell, {}

    def step(self, action: int) -> Any:
        reached, cost = (column[0, action] for column in self.floor.successors(self.cell[None]))
        hit = not self.free[reached[1], reached[0]]
        self.cell = self.cell if hit else reached
        return self.cell, -min(cost, 2), bool((self.cell == self.size - 1).all()), False, {"collision": hit}


def clutter(seed: int, moved: float = 1.0) -> raycmax.Problem:
    env = Clutter(moved)
    return raycmax.Problem(env, env.floor, goal=[env.size - 1] * 2, settings={"repetitions": 100})
