"""A puck with a U-shaped wall between it and its goal. The model lacks its drag and some of its mass."""

from typing import Any

import gymnasium
import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.worlds.goal_env import Observation, checked_control, goal_observation, real_goal_space
from raycmax.worlds.problem import Problem
from raycmax.worlds.seeds import generator

SECONDS, ACCELERATION, GOAL_RADIUS = 0.1, 2.0, 0.3
HALF_ROOM, THICKNESS = (5.0, 4.0), 0.6
USUAL_SPEED = 4.0
"""In metres a second: what the room allows."""
MASS, DRAG = 1.3, 0.3
"""The real puck's, where the model has 1 and 0."""
_PIECES = 10


class Puck:
    """A state is (x, y, vx, vy), a control is an acceleration, and a goal is (x, y)."""

    control_bounds = np.full(2, -ACCELERATION), np.full(2, ACCELERATION)

    def __init__(self, walls: Floats, mass: float = 1.0, drag: float = 0.0) -> None:
        """`walls` (N, 4) are boxes: west, east, south, north."""
        self.walls, self.mass, self.drag = walls, mass, drag

    def step(self, states: Floats, controls: Floats) -> tuple[Floats, Floats]:
        speeds = (1 - SECONDS * self.drag) * states[:, 2:] + SECONDS / self.mass * controls
        places = states[:, :2] + SECONDS / 2 * (states[:, 2:] + speeds)
        return np.concatenate([places, speeds], axis=1), np.ones(len(states))

    def is_valid(self, states: Floats) -> Bools:
        x, y = states[..., 0].copy(), states[..., 1].copy()
        valid = (np.abs(x) < HALF_ROOM[0]) & (np.abs(y) < HALF_ROOM[1])
        for west, east, south, north in self.walls:
            valid &= (x < west) | (x > east) | (y < south) | (y > north)
        return np.asarray(valid)

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        return np.maximum(_metres(states, goals) - GOAL_RADIUS, 0) / (SECONDS * USUAL_SPEED)

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        return _metres(states, goals) <= GOAL_RADIUS


def _metres(states: Floats, goals: Floats) -> Floats:
    return np.asarray(np.sqrt((states[:, 0] - goals[:, 0]) ** 2 + (states[:, 1] - goals[:, 1]) ** 2))


class Room(gymnasium.Env[Any, Any]):
    """A wall stops the motion into it, and the puck slides along. With `bumper`, `info` tells of that."""

    def __init__(self, truth: Puck, start: Floats, goal: Floats, bumper: bool) -> None:
        self.truth, self.start, self.goal, self.bumper = truth, start, goal, bumper
        self.action_space = gymnasium.spaces.Box(*truth.control_bounds, dtype=np.float64)
        self.observation_space = real_goal_space(4, 2)
        self.state = start

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.start
        return goal_observation(self.state, self.goal, self.state[:2]), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        free = self.truth.step(self.state[None], checked_control(self, "u_wall", action)[None])[0][0]
        place, stopped = self.state[:2], np.zeros(2, bool)
        pieces = np.diag(free[:2] - place) / _PIECES
        for axis in (0, 1) * _PIECES:
            stopped[axis] |= not self.truth.is_valid(place + pieces[axis])
            place = place if stopped[axis] else place + pieces[axis]
        self.state = np.append(place, np.where(stopped, 0, free[2:]))
        arrived = bool(self.truth.is_goal(self.state[None], self.goal[None])[0])
        info = {"is_success": arrived} | ({"collision": bool(stopped.any())} if self.bumper else {})
        return goal_observation(self.state, self.goal, place), -1.0, arrived, False, info


def make_u_wall(seed: int, true_model: bool = False, known: bool = False, bumper: bool = True) -> Problem:
    """With `known`, the model has the U; otherwise only the room's outer walls."""
    rng = generator(seed, "u_wall")
    back, depth, left, right = rng.uniform((0.5, 1.5, 1.0, 1.0), (1.5, 3.0, 2.2, 2.2))
    walls = np.array(
        [
            (back, back + THICKNESS, -right - THICKNESS, left + THICKNESS),
            (back - depth, back, left, left + THICKNESS),
            (back - depth, back, -right - THICKNESS, -right),
        ]
    )
    start, goal = np.array([-4, rng.uniform(-0.5, 0.5), 0, 0]), np.array([3.5, rng.uniform(-0.5, 0.5)])
    truth = Puck(walls, MASS, DRAG)
    return Problem(
        Room(truth, start, goal, bumper),
        truth if true_model else Puck(walls if known else walls[:0]),
        settings={"repetitions": 10, "max_steps": 600},
    )
