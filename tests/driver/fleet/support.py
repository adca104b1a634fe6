import json
import sqlite3

import gymnasium
import numpy as np

from raycmax.common.errors import Stuck
from tests.support import RealFloor

PILLAR = "....... S..x..G ......."
"""One bump shows all of it."""


def drive(agent, env, most=200):
    """One trip, in a world or on a picture's floor. Returns its record."""
    for _ in steps(agent, env, most):
        pass
    return agent.repetitions[-1]


def steps(agent, env, most=200):
    env = RealFloor(env) if isinstance(env, str) else env
    seen, _ = env.reset()
    for _ in range(most):
        state = seen["observation"]
        try:
            action = agent.act(state, seen["desired_goal"])
        except Stuck:
            break
        if action is None:
            break
        seen, reward, ended, _, info = env.step(action)
        agent.observe(state, action, -reward, seen["observation"], ended, collided=info.get("collision"))
        yield
        if ended:
            break
    agent.end_repetition()


def drive_in_step(robots, world):
    """One trip of each, in turns, each in its own `world()`. Returns their records."""
    driving = [steps(robot, world()) for robot in robots]
    while driving := [each for each in driving if next(each, False) is None]:
        pass
    return [robot.repetitions[-1] for robot in robots]


def heard(agent):
    """The rows of its log that other robots made."""
    rows = agent.context.belief.everyone
    return rows[rows["robot"] != 0]


def weights(agent):
    networks = agent.context.learner.values.weights().networks
    return {name: network["weights"].tobytes() for name, network in networks.items()}


def indices(folder):
    """Of the steps on the learner's disk, for each robot's name."""
    with sqlite3.connect(folder / "fleet.sqlite") as base:
        found = base.execute(
            "SELECT name, step FROM steps JOIN robots USING (robot) ORDER BY robot, step"
        ).fetchall()
    base.close()
    return {name: [step for other, step in found if other == name] for name, _ in found}


def trips(out):
    results = json.loads(out)["robots"]
    return {
        name: [(done["steps"], done["collisions"]) for done in each["repetitions"]]
        for name, each in results.items()
    }


ANGLES = np.arange(8) * np.pi / 4
STRIDES = 0.5 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


class Yard:
    """Eight strides in the plane."""

    def successors(self, states):
        return states[:, None] + STRIDES, np.ones((len(states), 8))

    def heuristic(self, states, goals):
        return np.maximum(np.linalg.norm(states - goals, axis=1) - 0.4, 0) / 0.5

    def is_goal(self, states, goals):
        return np.linalg.norm(states - goals, axis=1) <= 0.4


class RealYard(gymnasium.Env):
    """From (0, 0) to (10, 0), on wheels with a gain and a drift. A `wall` is at x = 5, and mud at 7."""

    action_space = gymnasium.spaces.Discrete(8)

    def __init__(self, gain=0.9, drift=0.0, wall=1.0, mud=1.0, noise=0.01, seed=0):
        self.gain, self.drift, self.wall, self.mud, self.noise = gain, drift, wall, mud, noise
        self.rng = np.random.default_rng(seed)

    def reset(self, *, seed=None, options=None):
        self.pose = np.zeros(2)
        return self.seen(), {}

    def seen(self):
        return {
            "observation": self.pose + self.rng.normal(0, self.noise, 2),
            "desired_goal": np.array([10.0, 0]),
        }

    def step(self, action):
        grip = self.mud if np.linalg.norm(self.pose - (7, 0)) < 1.2 else 1
        path = self.pose + np.linspace(0.1, 1, 10)[:, None] * (
            grip * self.gain * STRIDES[action] + (0, self.drift)
        )
        clear = int(np.cumprod((np.abs(path[:, 0] - 5) > 0.3) | (np.abs(path[:, 1]) >= self.wall)).sum())
        self.pose = path[clear - 1] if clear else self.pose
        return self.seen(), -1.0, False, False, {"collision": clear < 10}
