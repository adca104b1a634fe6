"""A user's world, which only the head is given. Its model leaves traces in /tmp of the node that runs it."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np

import raycmax

SIZE = 7
MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
START, GOAL = np.array([0, 3]), np.array([6, 3])
CALLS_BEFORE_HANGING = 40


class FlatGround:
    def __init__(self):
        self.calls = 0

    def successors(self, states):
        self.calls += 1
        Path("/tmp/model-ran").write_text(str(os.getpid()))
        if self.calls >= CALLS_BEFORE_HANGING and Path("/tmp/hang").exists():
            Path("/tmp/hanging").touch()
            time.sleep(3600)
        reached = states[:, None] + MOVES
        return reached, np.where(((reached >= 0) & (reached < SIZE)).all(axis=2), 1.0, np.inf)

    def heuristic(self, states, goals):
        return np.abs(states - goals).sum(axis=1)

    def is_goal(self, states, goals):
        return (states == goals).all(axis=1)


class Rover(gymnasium.Env):
    """A wall that the model lacks stands in the middle."""

    action_space = gymnasium.spaces.Discrete(len(MOVES))
    observation_space = gymnasium.spaces.MultiDiscrete([SIZE, SIZE])

    def reset(self, *, seed=None, options=None):
        self.cell = START
        return self.cell, {}

    def step(self, action):
        x, y = reached = self.cell + MOVES[action]
        if not (x == 3 and 2 <= y <= 4):
            self.cell = reached
        return self.cell, -1.0, bool((self.cell == GOAL).all()), False, {}


def factory(seed):
    return raycmax.Problem(Rover(), FlatGround(), goal=lambda observation: GOAL)


class Field(FlatGround):
    """A costly model, whose long fence makes the default agent's searches wide."""

    def successors(self, states):
        time.sleep(0.002 * len(states))
        if np.abs(states[:, 1] - START[1]).max() > 0:  # a worker's first call is for the start
            Path("/tmp/search-ran").touch()
            if Path("/tmp/hang").exists():
                Path("/tmp/search-hanging").touch()
                time.sleep(3600)
        while states[:, 1].max() > 15 and Path("/tmp/hold").exists():  # keeps the head's search from ending
            time.sleep(0.1)
        reached = states[:, None] + MOVES
        return reached, np.where((reached[..., 0] == 5) & (np.abs(reached[..., 1]) < 25), np.inf, 1.0)


def field(seed):
    return raycmax.Problem(Rover(), Field(), goal=lambda observation: GOAL)
