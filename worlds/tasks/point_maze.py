"""Gymnasium-Robotics' medium PointMaze. The model lacks the inner walls."""

from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter

from raycmax.common.arrays import Bools, Floats
from raycmax.worlds.primitives import MotionPrimitives
from raycmax.worlds.problem import Problem
from raycmax.worlds.tasks.controls import ControlModel, Counted, make_from, trips, without_primitives

SECONDS, TOP_SPEED, DAMPING, GAIN = 0.01, 5.0, 0.9976, 0.2382
RADIUS, GOAL_RADIUS = 0.1, 0.45
_FINE = round(1 / RADIUS)


class Ball(ControlModel):
    """A state is (x, y) and their speeds, and a goal is (x, y)."""

    def __init__(self, env: MotionPrimitives, walls: Bools) -> None:
        """`walls` (H, W) has cells of a metre, with its middle at the origin and its first row on top."""
        super().__init__(env)
        # In cells of the ball's radius, where the square round it is clear of the walls.
        self.free = ~maximum_filter(walls[::-1].T.repeat(_FINE, axis=0).repeat(_FINE, axis=1), 3)

    def advance(self, states: Floats, controls: Floats) -> Floats:
        speeds = DAMPING * states[:, 2:].clip(-TOP_SPEED, TOP_SPEED) + GAIN * controls
        return np.hstack([states[:, :2] + SECONDS * speeds, speeds])

    def is_valid(self, states: Floats) -> Bools:
        x, y = (
            np.fmax(np.fmin(_FINE * states[..., axis] + size / 2, size - 1), 0).astype(int)
            for axis, size in enumerate(self.free.shape)
        )
        return np.asarray(self.free[x, y])

    def successors(self, states: Floats) -> tuple[Floats, Floats]:
        reached, costs = super().successors(states)
        # Too fast to keep clear, the ball is stopped by the wall. That is no dead end, but it is dear.
        doomed = (costs == np.inf).all(axis=1)
        reached[doomed], costs[doomed] = states[doomed, None] * (1, 1, 0, 0), 5 * self.hold
        return reached, costs

    def heuristic(self, states: Floats, goals: Floats) -> Floats:
        metres = np.maximum(*np.abs(states[:, :2] - goals).T) - GOAL_RADIUS
        return np.asarray(metres.clip(0) / (SECONDS * (TOP_SPEED + GAIN)))

    def is_goal(self, states: Floats, goals: Floats) -> Bools:
        return np.asarray(np.linalg.norm(states[:, :2] - goals, axis=1) <= GOAL_RADIUS)


def touches_a_wall(maze: Any) -> bool:
    return bool((maze.data.contact.geom != maze.model.geom("ground").id).all(axis=1).any())


def make_point_maze(seed: int, true_model: bool = False, continuous: bool = False) -> Problem:
    maze = make_from("gymnasium_robotics", "PointMaze_Medium-v3", continuing_task=False)
    env = MotionPrimitives(Counted(maze, touches_a_wall), hold=8)
    walls = np.array(maze.get_wrapper_attr("maze").maze_map) == 1
    if not true_model:
        walls[1:-1, 1:-1] = False
    problem = Problem(env, Ball(env, walls), settings=trips(env))
    return without_primitives(problem) if continuous else problem
