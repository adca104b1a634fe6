"""The `track` world: a car laps a closed track, and skids on ice that its model lacks."""

from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import dijkstra

from raycmax.common.arrays import Array, Floats
from raycmax.planner.model.graphs import backward_graph
from raycmax.worlds.goal_env import Observation, goal_observation, goal_space, require_action
from raycmax.worlds.options import TrackOptions
from raycmax.worlds.problem import PAPER_AGENTS, Problem
from raycmax.worlds.track.car import ACTIONS, HEADINGS, ICE_GRIP, ROAD_GRIP, SHEET_GRIP, SIZE, tabulate
from raycmax.worlds.track.layout import CHECKPOINTS, HALF_WIDTH, Layout, draw_layout, ground_costs
from raycmax.worlds.track.model import STATES, TrackModel, numbers_of, states_near, states_of

_TABLES = {"values": "table", "expansions": 100}
_STEPPED_BETA = {"beta": 100.0, "beta_schedule": "step", "beta_decrement": 2.5, "beta_interval": 5}


def make_track(seed: int, **options: Any) -> Problem:
    """The track that `seed` draws. The papers' agents get the settings that their authors used here."""
    chosen = TrackOptions.parse(options)
    layout = draw_layout(seed, chosen.ice_patches, chosen.skid)
    return Problem(
        TrackEnv(layout),
        TrackModel(layout.road, layout.checkpoints),
        reset=False,
        settings={"max_steps": 10_000},
        agent_settings=dict.fromkeys(PAPER_AGENTS, _TABLES) | {"acmaxpp": _TABLES | _STEPPED_BETA},
    )


def make_skid_track(seed: int, **options: Any) -> Problem:
    """The same road and model. Each patch of ice spans the road, and the car skids across it at speed."""
    return make_track(seed, **options | {"skid": True})


class TrackEnv(gymnasium.Env[Any, Any]):
    """The goal moves on at each checkpoint. An episode is a lap, and the next needs no reset."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._state, self._next_checkpoint = layout.start, 0
        self.action_space = spaces.Discrete(ACTIONS)
        self.observation_space = goal_space(
            spaces.MultiDiscrete([SIZE, SIZE, HEADINGS]), spaces.MultiDiscrete([SIZE, SIZE])
        )

    @cached_property
    def table(self) -> tuple[Array, Floats]:
        """Each pair's real next state, by number, and its cost: (S, A) each."""
        ice, sheets = self.layout.ice, self.layout.sheets
        grip = np.where(ice, SHEET_GRIP if sheets else ICE_GRIP, ROAD_GRIP)
        return tabulate(ground_costs(self.layout.road), grip, ice, sheets)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._next_checkpoint = self.layout.start, 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        require_action(self, "track", action)
        reached, costs = (column[numbers_of(self._state[None]), action] for column in self.table)
        self._state = states_of(reached)[0]
        passed = np.hypot(*self._state[:2] - self.layout.checkpoints[self._next_checkpoint]) <= HALF_WIDTH
        self._next_checkpoint = (self._next_checkpoint + bool(passed)) % CHECKPOINTS
        cost = float(costs[0]) if costs[0] < np.inf else 1.0  # a move into the fence stays put
        return self._observation(), -cost, bool(passed) and not self._next_checkpoint, False, {}

    def optimal_cost(self) -> float:
        """The least real cost of the rest of this lap."""
        return float(self._to_finish[self._next_checkpoint][numbers_of(self._state[None])[0]])

    @cached_property
    def _to_finish(self) -> list[Floats]:
        """For each checkpoint, (S,) the cost of passing it and all that follow."""
        graph: Any = backward_graph(*self.table)
        values: list[Floats] = [np.zeros(STATES)]
        graph.resize(STATES, STATES + 1)
        for goal in self.layout.checkpoints[::-1]:
            # One more node, whose edges carry what the lap still costs from each state at the checkpoint.
            ends = states_near(goal).astype(np.int32)
            finish = csr_array((values[0][ends], ends, np.array([0, len(ends)], np.int32)), (1, STATES + 1))
            values.insert(0, dijkstra(vstack([graph, finish], "csr"), indices=[STATES])[0, :STATES])
        return values

    def _observation(self) -> Observation:
        return goal_observation(self._state, self.layout.checkpoints[self._next_checkpoint], self._state[:2])
