"""A floor with hidden boxes, for robots on a lattice and off it."""

from dataclasses import dataclass, field

import numpy as np

import raycmax
from tests.support import MOVES

ANGLES = np.arange(8) * np.pi / 4
STRIDES = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


class Hall:
    """From (0, 0) to `size`, or endless. `known` are the model's own walls."""

    def __init__(self, moves=STRIDES, size=(14, 10), known=lambda places: False):
        self.moves, self.size, self.known = moves, size, known
        self.reach = 0.8 * (moves is STRIDES)

    def is_valid(self, states):
        inside = ((states >= 0) & (states <= self.size)).all(axis=-1) if self.size else True
        return np.broadcast_to(inside & ~np.asarray(self.known(states)), states.shape[:-1])

    def successors(self, states):
        reached = states[:, None] + self.moves
        return reached, np.where(self.is_valid(reached), 1.0, np.inf)

    def heuristic(self, states, goals):
        return np.maximum(np.linalg.norm(states - goals, 1 if self.moves is MOVES else 2, 1) - self.reach, 0)

    def is_goal(self, states, goals):
        return np.linalg.norm(states - goals, axis=1) <= self.reach + 1e-6


def box(left, bottom, right, top):
    return lambda places: ((places >= (left, bottom)) & (places <= (right, top))).all(axis=-1)


def nowhere(places):
    return False


@dataclass
class Robot:
    """A wall stops it, a pit ends its trip, and a curtain only sets off its bumper."""

    model: Hall
    pit: object = nowhere
    wall: object = nowhere
    curtain: object = nowhere
    noise: float = 0.0
    bumper: bool = False
    settings: dict = field(default_factory=dict)
    start: tuple = (1, 5)
    goal: tuple = (13, 5)

    def __post_init__(self):
        self.agent = raycmax.Agent(self.model, values="table", **self.settings)
        self.rng, self.steps, self.stuck = np.random.default_rng(0), [], None

    def move(self, state, action):
        move = self.model.moves[action]
        if self.model.moves is not STRIDES:
            return (state, True) if self.wall(state + move) else (state + move, False)
        path = state + np.linspace(0, 1, 11)[:, None] * (move + self.rng.normal(0, self.noise, 2))
        hits = np.flatnonzero(self.wall(path[1:]))
        return (path[hits[0]], True) if len(hits) else (path[-1], False)

    def trip(self, before_acting=lambda state: None):
        state = np.array(self.start, self.model.moves.dtype)
        try:
            while self.agent.tally.steps < 150:
                before_acting(state)
                if (action := self.agent.act(state, self.goal)) is None:
                    break
                end, hit = self.move(state, action)
                touched = bool(hit or self.curtain(end)) if self.bumper else None
                fell = bool(self.pit(end))
                self.steps.append(
                    self.agent.observe(state, action, None, state := end, fell, collided=touched)
                )
                if fell:
                    break
        except raycmax.Stuck as stuck:
            self.stuck = str(stuck)
        return self.agent.end_repetition()

    def outcomes(self, trips):
        return [self.trip().outcome for _ in range(trips)]
