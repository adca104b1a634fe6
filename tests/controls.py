"""A small robot with continuous controls."""

import gymnasium
import numpy as np

import raycmax

START, GOAL = np.zeros(4), np.array([1.5, 0.0])
BOUNDS = (-np.ones(2), np.ones(2))


class Mass:
    """A state is (x, y, vx, vy), and a control is a force."""

    control_bounds = BOUNDS

    def __init__(self, mass=1.0):
        self.mass = mass

    def step(self, states, controls):
        speeds = 0.8 * states[:, 2:] + 0.3 / self.mass * controls
        return np.hstack([states[:, :2] + 0.2 * speeds, speeds]), np.ones(len(states))

    def heuristic(self, states, goals):
        return np.linalg.norm(states[:, :2] - goals, axis=1) / 0.2

    def is_goal(self, states, goals):
        return np.linalg.norm(states[:, :2] - goals, axis=1) < 0.2


class RealMass(gymnasium.Env):
    """It is heavier. With `wall`, its x cannot pass that."""

    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, wall=np.inf):
        self.wall = wall

    def reset(self, *, seed=None, options=None):
        self.state = START
        return self.state, {}

    def step(self, control):
        self.state = Mass(1.4).step(self.state[None], control[None])[0][0]
        if touched := bool(self.state[0] > self.wall):
            self.state[[0, 2]] = self.wall, 0
        return self.state, -1.0, False, False, {"collision": touched}


def make_problem(seed):
    return raycmax.Problem(RealMass(), Mass, goal=GOAL, settings={"repetitions": 1, "max_steps": 60})


def drive(agent, steps, state=START, truth=None):
    """Returns the records."""
    records, truth = [], truth or Mass(1.4)
    for _ in range(steps):
        control = agent.act(state, GOAL)
        records.append(
            agent.observe(state, control, 1.0, state := truth.step(state[None], control[None])[0][0])
        )
    return records
