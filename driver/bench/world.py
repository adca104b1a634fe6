"""Tasks and maps on which things are timed, with models that cost next to nothing."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from scipy.ndimage import distance_transform_edt

from raycmax.common.arrays import Array, Ints
from raycmax.worlds.grid import make_grid
from raycmax.worlds.maps.grid_map import GROUND, Frame, GridMap
from raycmax.worlds.maps.lattice.cost_map import CostMap, Speeds
from raycmax.worlds.problem import Problem
from raycmax.worlds.toy.lattice import LatticeModel

_STALL_PERIOD, _ROOM_SIDE = 5, 75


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


def generate_maze(rng: np.random.Generator, cells: int = 16, pitch: int = 32) -> Array:
    """(512, 512) bool: wide corridors with one way between any two places, by a random depth-first walk."""
    free = np.ones((cells * pitch, cells * pitch), bool)
    free[::pitch], free[:, ::pitch] = False, False
    path, seen = [(0, 0)], {(0, 0)}
    while path:
        x, y = path[-1]
        beside = [(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)]
        if not (
            fresh := [cell for cell in beside if cell not in seen and 0 <= min(cell) <= max(cell) < cells]
        ):
            path.pop()
            continue
        path.append(cell := fresh[rng.integers(len(fresh))])
        seen.add(cell)
        (left, right), (top, bottom) = sorted((x, cell[0])), sorted((y, cell[1]))
        free[top * pitch + 1 : (bottom + 1) * pitch, left * pitch + 1 : (right + 1) * pitch] = True
    return free


def generate_office(side: int) -> CostMap:
    """Rooms with a door in each wall, and costs that fall off from the walls, as in SBPL's cubicle file."""
    rng, free = np.random.default_rng(0), np.ones((side, side), bool)
    free[::_ROOM_SIDE], free[:, ::_ROOM_SIDE] = False, False
    for cells in (free, free.T):
        for wall in range(_ROOM_SIDE, side, _ROOM_SIDE):
            for room in range(0, side, _ROOM_SIDE):
                door = room + rng.integers(5, _ROOM_SIDE - 30)
                cells[wall, door : door + 25] = True
    clearance = np.asarray(distance_transform_edt(free))
    costs = np.minimum(253 + ~free, 253 * np.exp(np.minimum(4 - clearance, 1))).astype(np.uint8)
    grid = GridMap((costs < 253) * np.uint8(GROUND), Frame(0, 0, 0, 0.025))
    start, goal = (np.array([0.025 * place, 0.025 * place, 0]) for place in (30.5, side - 30.5))
    return CostMap(grid, costs, 1.0, 254, 253, 128, Speeds(1.0, 20.0), (start, goal))
