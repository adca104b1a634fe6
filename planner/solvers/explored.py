"""The edges that a search has seen, which hold many more costs to go than its one route."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.outcomes.model import Moves

MOST_STATES = 30_000
"""A larger search is not kept: its edges would take more memory than they are worth."""


class Trace:
    """Gathers the rounds of one search."""

    def __init__(self) -> None:
        self.rounds: list[Moves] = []
        self.count = 0

    def add(self, moves: Moves) -> None:
        """The search reuses `states`, and has yet to put back what the model forbids in `costs`."""
        self.count += len(moves.states)
        if self.count <= MOST_STATES:
            self.rounds.append(moves._replace(states=moves.states.copy()))


@dataclass(frozen=True)
class Explored:
    states: Floats
    """(N, D)"""
    next_states: Floats
    """(N, A, D)"""
    costs: Floats
    """(N, A)"""
    goal: Floats
    """(G,)"""
    lattice: Floats
    """In the form of `Space.lattice`, the cells within which states count as one."""

    @classmethod
    def of(cls, trace: Trace, goal: Floats, lattice: Floats) -> Self | None:
        if not 0 < trace.count <= MOST_STATES:
            return None
        states, next_states, costs = map(np.concatenate, zip(*trace.rounds, strict=True))
        return cls(states, next_states, costs, goal, lattice)


def larger(first: Explored | None, second: Explored | None) -> Explored | None:
    return max(filter(None, (first, second)), key=lambda explored: len(explored.states), default=None)
