"""A model of one's own: a rover whose map lacks a patch of sand.

Run it as `python examples/own_model.py`, or as `raycmax run examples/own_model.py:factory`.
"""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

import raycmax

Array = NDArray[Any]

SIZE = 9
MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
START, GOAL = np.array([0, 4]), np.array([8, 4])


class FlatGround:
    """The model. Each method takes a batch of B states, which are (x, y) cells."""

    def successors(self, states: Array) -> tuple[Array, Array]:
        reached = states[:, None] + MOVES  # (B, 4, 2)
        inside = ((reached >= 0) & (reached < SIZE)).all(axis=2)
        return reached, np.where(inside, 1.0, np.inf)

    def heuristic(self, states: Array, goals: Array) -> Array:
        return np.asarray(np.abs(states - goals).sum(axis=1))

    def is_goal(self, states: Array, goals: Array) -> Array:
        return np.asarray((states == goals).all(axis=1))


class Rover(gymnasium.Env[Any, Any]):
    """The real world. The wheels spin on any move into the sand, and the rover stays where it is."""

    def __init__(self, sand_width: int) -> None:
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))
        self.observation_space = gymnasium.spaces.MultiDiscrete([SIZE, SIZE])
        self.sand_width, self.cell = sand_width, START

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.cell = START
        return self.cell, {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        x, y = reached = np.clip(self.cell + MOVES[action], 0, SIZE - 1)
        if not (3 <= x <= 5 and abs(y - 4) <= self.sand_width // 2):
            self.cell = reached
        return self.cell, -1.0, bool((self.cell == GOAL).all()), False, {}


def factory(seed: int, sand_width: int = 3) -> raycmax.Problem:
    """`--option sand_width=5` sets the keyword."""
    return raycmax.Problem(Rover(sand_width), FlatGround(), goal=lambda observation: GOAL)


if __name__ == "__main__":
    raycmax.check_model(FlatGround(), START, GOAL)
    result = raycmax.run(Rover(3), FlatGround(), goal=GOAL, repetitions=10, values="table")
    print("costs:", [repetition.cost for repetition in result.repetitions])
