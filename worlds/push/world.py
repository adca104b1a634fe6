"""The `push` world: a finger pushes a block to a goal, among obstacles that its model lacks."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from raycmax.common.arrays import Floats, Ints
from raycmax.worlds.goal_env import Observation, goal_observation, goal_space, require_action
from raycmax.worlds.options import PushOptions
from raycmax.worlds.problem import PAPER_AGENTS, Problem
from raycmax.worlds.push.model import PushModel
from raycmax.worlds.push.table import CELLS, MOVES, Table
from raycmax.worlds.seeds import generator

_DEEP_TABLES = {"values": "table", "expansions": 50, "radius": 3}
"""A way round an obstacle is beyond K = 5, and training a network to see it takes many simulated moves."""
_HALF_LENGTHS, _HALF_WIDTHS = (1.5, 3.0), (1.0, 1.5)
_CLEARANCE = 4.5
"""In cells, from an obstacle to the start, the goal and the next obstacle. The block fits through."""


def make_push(seed: int, **options: Any) -> Problem:
    """The instance that `seed` draws; `PushOptions` describes the options."""
    chosen = PushOptions.parse(options)
    env = PushEnv(*_draw(generator(seed, "push"), chosen.obstacles))
    return Problem(
        env,
        PushModel(chosen.cache_megabytes),
        settings={"max_steps": 1000},
        agent_settings=dict.fromkeys(PAPER_AGENTS, _DEEP_TABLES),
    )


def _draw(rng: np.random.Generator, count: int) -> tuple[Ints, Ints, Floats]:
    """The start, the goal and the obstacles, the first of which lies between the block and its goal."""
    while True:
        block, goal = rng.integers(4, CELLS - 4, (2, 2))
        centres = np.vstack([(block + goal) / 2, rng.uniform(7, CELLS - 8, (max(0, count - 1), 2))])[:count]
        shapes = [rng.uniform(low, high, count) for low, high in (_HALF_LENGTHS, _HALF_WIDTHS, (0, np.pi))]
        radii = np.hypot(shapes[0], shapes[1])
        apart = np.linalg.norm(centres[:, None] - centres, axis=2) - radii - radii[:, None]
        clear = np.linalg.norm(centres[:, None] - [block, goal], axis=2) - radii[:, None]
        gaps = np.concatenate([apart[np.triu_indices(count, 1)], clear.ravel()])
        if np.abs(block - goal).sum() >= CELLS // 2 and (gaps >= _CLEARANCE).all():
            finger = block + 3 * MOVES[rng.integers(len(MOVES))]
            return np.concatenate([finger, block]), goal, np.column_stack([centres, *shapes])


class PushEnv(gymnasium.Env[Any, Any]):
    """Every step costs 1, also one that an obstacle stops or that is refused at the table's edge."""

    def __init__(self, start: Ints, goal: Ints, obstacles: Floats) -> None:
        self.start, self.goal, self.table = start, goal, Table(obstacles)
        self._state = start
        self.action_space = spaces.Discrete(len(MOVES))
        self.observation_space = goal_space(
            spaces.MultiDiscrete([CELLS] * 4), spaces.MultiDiscrete([CELLS] * 2)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.start
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        require_action(self, "push", action)
        self._state = self.table.move(self._state[None], np.array([action]))[0][0]
        return self._observation(), -1.0, np.array_equal(self._state[2:], self.goal), False, {}

    def _observation(self) -> Observation:
        return goal_observation(self._state, self.goal, self._state[2:])
