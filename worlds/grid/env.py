"""The real side of the `grid` world."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from raycmax.common.arrays import Bools
from raycmax.worlds.goal_env import Observation, goal_observation, goal_space, require_action
from raycmax.worlds.grid.dynamics import GridDynamics
from raycmax.worlds.maps.grid_model import GridModel
from raycmax.worlds.maps.grid_moves import ACTIONS
from raycmax.worlds.maps.lidar import Lidar
from raycmax.worlds.maps.queries import Cell
from raycmax.worlds.maps.tasks import Places, Task
from raycmax.worlds.seeds import generator


class GridEnv(gymnasium.Env[Any, Any]):
    """A robot on a real map. The reward is minus the cost, and there is no step limit.

    Repetitions are counted from 0, by the resets since the last one with a seed.
    """

    def __init__(
        self,
        model: GridModel,
        schedule: Mapping[int, GridDynamics],
        tasks: Task | Places,
        seed: int = 0,
        lidar: Lidar | None = None,
        solids: Mapping[GridDynamics, Bools] | None = None,
    ) -> None:
        """`schedule` gives the dynamics from each repetition on at which they change, 0 included.

        With a lidar, `info` has the points `blocked` and `free`. `solids` says what stops its beams.
        """
        self.lidar, self.solids = lidar, solids or {}
        self.model = model
        self.schedule = schedule
        self.tasks = tasks
        self.action_space = spaces.Discrete(ACTIONS)
        self.observation_space = goal_space(_state_space(model))
        self._optima: dict[tuple[GridDynamics, Task], float | None] = {}
        self._model_dynamics: GridDynamics | None = None
        self._seed: int | None = seed  # for a first reset that brings none
        self._cell: Cell
        self._begin(seed)

    @property
    def dynamics(self) -> GridDynamics:
        """The current repetition's real map and ice."""
        return self.schedule[max(first for first in self.schedule if first <= self.repetition)]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        seed, self._seed = self._seed if seed is None else seed, None
        super().reset(seed=seed)
        self._begin(seed)
        if self.lidar and seed is not None:
            self.lidar.restart()
        return self._observation(), self._scan()

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        require_action(self, "a grid", action)
        self._cell, cost = self.dynamics.step(self._cell, int(action), self.np_random)
        arrived = self._cell == self.task[1]
        return self._observation(), -cost * self.model.cell_size, arrived, False, self._scan()

    def optimal_cost(self) -> float | None:
        """The least expected cost of the current repetition; None on a map too large for that."""
        return self._optimum(self.dynamics)

    def model_optimal_cost(self) -> float | None:
        """What the model takes the current repetition's least cost to be."""
        self._model_dynamics = self._model_dynamics or GridDynamics(self.model.map)
        return self._optimum(self._model_dynamics)

    def model_is_optimistic(self) -> bool | None:
        """Whether the model's optimum is at most the real one, in the current repetition."""
        planned, real = self.model_optimal_cost(), self.optimal_cost()
        return None if planned is None or real is None else planned <= real * (1 + 1e-9)

    def _begin(self, seed: int | None) -> None:
        previous: Task | None = None
        if seed is None:
            self.repetition: int = self.repetition + 1
            previous = self.task
        else:
            # Apart from the slip's stream, so that every agent is given the same tasks.
            self.repetition, self._task_rng = 0, generator(seed, "tasks")
        tasks = self.tasks
        self.task: Task = tasks.draw(previous, self._task_rng) if isinstance(tasks, Places) else tasks
        self._cell = self.task[0]

    def _optimum(self, dynamics: GridDynamics) -> float | None:
        if (key := (dynamics, self.task)) not in self._optima:
            cost = dynamics.optimal_cost(*self.task)
            self._optima[key] = None if cost is None else cost * self.model.cell_size
        return self._optima[key]

    def _scan(self) -> dict[str, Any]:
        if self.lidar is None:
            return {}
        place = self.model.states_of(np.array([self._cell]))[0].astype(float)
        return self.lidar.scan(self.solids[self.dynamics], place, place)

    def _observation(self) -> Observation:
        state, goal = self.model.states_of(np.array([self._cell, self.task[1]]))
        return goal_observation(state, goal)


def _state_space(model: GridModel) -> spaces.Space[Any]:
    height, width = model.moves.shape
    if not model.metric:
        return spaces.MultiDiscrete([width, height])
    corners = model.states_of(np.array([(x, y) for x in (-0.5, width - 0.5) for y in (-0.5, height - 0.5)]))
    return spaces.Box(corners.min(axis=0), corners.max(axis=0), dtype=np.float64)
