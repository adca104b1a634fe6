"""Small worlds whose right answers can be worked out by hand or by Dijkstra."""

import heapq
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import raycmax

DATA = Path(__file__).parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public maps are not beside the checkout")

MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
RIGHT, DOWN, LEFT, UP = range(4)


class Floor:
    """Four neighbours, in plain NumPy. In a picture, only `#` is known to the model."""

    def __init__(self, picture, cost=1.0):
        self.cells = np.array([list(row) for row in picture.split()])
        self.free = np.pad(self.cells != "#", 1)
        self.cost = cost

    def find(self, letter):
        return np.argwhere(self.cells == letter)[0, ::-1]

    def successors(self, states):
        reached = states[:, None] + MOVES
        return reached, np.where(self.free[reached[..., 1] + 1, reached[..., 0] + 1], self.cost, np.inf)

    def heuristic(self, states, goals):
        return self.cost * np.abs(states - goals).sum(axis=1)

    def is_goal(self, states, goals):
        return (states == goals).all(axis=1)


class RealFloor(gymnasium.Env):
    """From S to G. `x` is a hidden wall, `~` costs 5 to enter, `o` is a pit, and `<` carries the robot
    one cell to the left if it steps off to the right, whereas `>` carries it two cells to the right."""

    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, picture, cost=1.0, slip=0.0):
        self.floor, self.slip = Floor(picture, cost), slip
        self.start, self.goal = self.floor.find("S"), self.floor.find("G")

    def letter(self, cell):
        return self.floor.cells[cell[1], cell[0]] if self.floor.free[cell[1] + 1, cell[0] + 1] else "#"

    def move(self, cell, action):
        push = {"<": -1, ">": 2}.get(self.letter(cell), 1) if action == RIGHT else 1
        reached = cell + push * MOVES[action]
        if self.letter(reached) in "#x":
            return cell, self.floor.cost
        return reached, self.floor.cost * (5 if self.letter(reached) == "~" else 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.start
        return self.observation(), {}

    def step(self, action):
        if self.np_random.random() < self.slip:
            action = (action + self.np_random.choice([1, 3])) % 4
        self.cell, cost = self.move(self.cell, action)
        return (
            self.observation(),
            -cost,
            self.letter(self.cell) == "o" or (self.cell == self.goal).all(),
            False,
            {},
        )

    def observation(self):
        return {"observation": self.cell.copy(), "desired_goal": self.goal.copy()}

    def optimum(self):
        heap, done = [(0.0, tuple(self.start))], set()
        while heap:
            cost, cell = heapq.heappop(heap)
            if cell == tuple(self.goal):
                return cost
            if cell not in done and self.letter(cell) != "o":
                done.add(cell)
                for action in range(4):
                    reached, step = self.move(np.array(cell), action)
                    heapq.heappush(heap, (cost + step, tuple(reached)))
        return np.inf


def run_floor(picture, agent, cost=1.0, slip=0.0, **settings):
    env = RealFloor(picture, cost, slip)
    return raycmax.run(env, Floor(picture, cost), agent, **{"values": "table", **settings})


def costs(result):
    return [
        repetition.cost if repetition.outcome == "goal" else repetition.outcome
        for repetition in result.repetitions
    ]


def random_floor(seed, size=7, letters=".#x", shares=(0.72, 0.1, 0.18)):
    """A picture whose goal can really be reached."""
    rng = np.random.default_rng(seed)
    while True:
        cells = rng.choice(list(letters), (size, size), p=shares)
        cells[0, 0], cells[-1, -1] = "S", "G"
        picture = " ".join(map("".join, cells))
        if RealFloor(picture).optimum() < np.inf:
            return picture


DETOUR = """
    ..x....
    S.x...G
    ..x....
    .......
"""
"""The model's optimum is 6 and the real one 10."""
