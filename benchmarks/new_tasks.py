"""Worlds with a new task for each trip. They also serve `raycmax run benchmarks/new_tasks.py:maze`."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

import raycmax
from raycmax.common.arrays import Array
from raycmax.worlds.grid.dynamics import GridDynamics
from raycmax.worlds.grid.env import GridEnv
from raycmax.worlds.maps.tasks import Places
from raycmax.worlds.rover import make_rover
from raycmax.worlds.rover.model import GOAL_RADIUS, STRIDE, RoverModel

_OPENED, _SHUT = 0.15, 3


class PlainGrid(raycmax.GridModel):
    """With a method of its own it has no compiled form, like a user's model. Only those need a residual."""

    def successors(self, states: Array) -> tuple[Array, Array]:
        return super().successors(states)


def maze(seed: int, rooms: int = 8, width: int = 7) -> raycmax.Problem:
    """A maze with some loops, and new tasks. Three doors that the map shows are really shut."""
    rng, numbers = np.random.default_rng(seed), np.arange(rooms**2).reshape(rooms, rooms)
    doors = np.concatenate(
        [np.column_stack([side[:-1].ravel(), side[1:].ravel()]) for side in (numbers, numbers.T)]
    )
    weights = 1.0 + rng.permutation(len(doors))
    needed = np.isin(weights, minimum_spanning_tree(coo_array((weights, doors.T), (rooms**2,) * 2)).data)
    spare = rng.permutation(np.flatnonzero(~needed))[: _SHUT + round(_OPENED * (~needed).sum())]

    def floor(opened: Array) -> raycmax.GridModel:
        free = np.zeros((rooms * (width + 1) - 1,) * 2, bool)
        for pair in np.concatenate([doors[needed], doors[opened]]):
            (top, bottom), (left, right) = np.multiply(np.divmod(pair, rooms), width + 1)
            free[top : bottom + width, left : right + width] = True
        return PlainGrid(free)

    model, real = floor(spare), floor(spare[_SHUT:])
    tasks = Places(np.flatnonzero(real.free), len(real.free), chained=False)
    env = GridEnv(model, {0: GridDynamics(real.map)}, tasks, seed)
    return raycmax.Problem(env, model, settings={"repetitions": 50, "max_steps": 2000})


class Unaware(RoverModel):
    """Its heuristic knows nothing of the walls, and half the way."""

    def heuristic(self, states: Array, goals: Array) -> Array:
        return np.maximum(np.hypot(*(states[:, :2] - goals).T) - GOAL_RADIUS, 0) / STRIDE / 2


def weak_rover(seed: int) -> raycmax.Problem:
    problem = make_rover(seed, random_tasks=True)
    return replace(problem, model=Unaware(problem.model.floor))


class Pendulum:
    """Gymnasium's, with a torque of -1, 0 or 1 that is held for 3 steps. It has no heuristic."""

    periods = (2 * np.pi, 0)

    def __init__(self, mass: float) -> None:
        self.mass = mass

    def successors(self, states: Array) -> tuple[Array, Array]:
        angle, speed = states[:, :1], states[:, 1:]
        for _ in range(3):
            speed = (speed + 0.05 * (15 * np.sin(angle) + 3 / self.mass * np.array([-1, 0, 1]))).clip(-8, 8)
            angle = angle + 0.05 * speed
        return np.stack([angle % (2 * np.pi), speed], axis=2), np.ones(angle.shape)

    def heuristic(self, states: Array, goals: Array) -> Array:
        return np.zeros(len(states))

    def is_goal(self, states: Array, goals: Array) -> Array:
        near = np.cos(states[:, 0] - goals[:, 0]) > np.cos(0.3)
        return near & (np.abs(states[:, 1] - goals[:, 1]) < 1)


class RealPendulum(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(3)
    truth = Pendulum(1.3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.state = self.np_random.uniform([np.pi / 2, -2], [3 * np.pi / 2, 2])
        return self.state, {}

    def step(self, action: int) -> Any:
        self.state = self.truth.successors(self.state[None])[0][0, action]
        return self.state, -1.0, bool(self.truth.is_goal(self.state[None], np.zeros((1, 2)))[0]), False, {}


def swing_up(seed: int) -> raycmax.Problem:
    """From anywhere in the lower half to upright. The pendulum weighs 1.3 times what the model says."""
    settings = {"repetitions": 50, "max_steps": 300}
    return raycmax.Problem(RealPendulum(), Pendulum(1.0), goal=[0.0, 0.0], settings=settings)
