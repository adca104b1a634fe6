"""Tasks on which the loop is timed, with models that cost next to nothing."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from raycmax.common.arrays import Ints
from raycmax.worlds.grid import make_grid
from raycmax.worlds.problem import Problem
from raycmax.worlds.toy.lattice import LatticeModel

_STALL_PERIOD = 5


class StallingLattice(gymnasium.Env[Ints, Any]):
    """From near one corner to near the opposite one. A fifth of the state-action pairs go nowhere."""

    def __init__(self, model: LatticeModel) -> None:
        self.model = model
        self.start, self.goal = np.full(model.axes, 1), np.full(model.axes, model.cells - 2)
        self.state = self.start
        self.action_space = gymnasium.spaces.Discrete(2 * model.axes)
        self.observation_space = gymnasium.spaces.MultiDiscrete([model.cells] * model.axes)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Ints, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.start
        return self.state, {}

    def step(self, action: Any) -> tuple[Ints, float, bool, bool, dict[str, Any]]:
        if (self.state @ np.arange(len(self.state)) + action) % _STALL_PERIOD != 1:
            self.state = self.model.successors(self.state[None])[0][0, action]
        return self.state, -1.0, bool((self.state == self.goal).all()), False, {}


def make_lattice(seed: int) -> Problem:
    env = StallingLattice(LatticeModel())
    return Problem(env, env.model, goal=lambda _: env.goal)


def make_maze(seed: int) -> Problem:
    """Rooms with hidden walls, in which two trips of the default agent ask about over 10,000 states."""
    return replace(
        make_grid(seed, size=128, hidden_walls=0.05), settings={"repetitions": 2, "max_steps": 2000}
    )
