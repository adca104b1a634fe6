"""A float model with noisy poses. The stored runs of format 1 were made with it, so it must not change."""

import gymnasium
import numpy as np

MOVES = 0.5 * np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])
START, GOAL = (0.5, 2.0), (5.5, 2.0)


class Cart:
    resolution = (0.25, 0.25)
    tolerance = (0.05, 0.05)
    goal = GOAL

    def successors(self, states):
        ends = states[:, None] + MOVES
        return ends, np.where(((ends > 0) & (ends < (6, 4))).all(axis=2), 1.0, np.inf)

    def heuristic(self, states, goals):
        return np.maximum(np.linalg.norm(states - goals, axis=1) - 0.4, 0) / 0.5

    def is_goal(self, states, goals):
        return np.linalg.norm(states - goals, axis=1) < 0.4


class RealCart(gymnasium.Env):
    """It makes 85% of each move, and none that would end in a box which the model lacks."""

    action_space = gymnasium.spaces.Discrete(len(MOVES))
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.array(START)
        return self._measure(), {}

    def step(self, action):
        end = self.place + 0.85 * MOVES[action]
        if not (np.abs(end - (3, 2)) < (0.3, 0.6)).all():
            self.place = end
        return self._measure(), -1.0, False, False, {}

    def _measure(self):
        return self.place + self.np_random.normal(0, 0.01, 2)
