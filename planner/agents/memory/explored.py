"""The edges that a search has seen, which hold many more costs to go than its one route."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Floats

MOST_STATES = 30_000
"""A larger search is not kept: its edges would take more memory than they are worth."""

Round = tuple[Floats, Floats, Floats]
"""Expanded states (B, D), their next states (B, A, D) and the costs (B, A)."""


class Trace:
    """Gathers the rounds of one search."""

    def __init__(self) -> None:
        self.rounds: list[Round] = []
        self.count = 0

    def add(self, states: Floats, next_states: Floats, costs: Floats) -> None:
        """The search reuses `states`, and has yet to put back what the model forbids in `costs`."""
        self.count += len(states)
        if self.count <= MOST_STATES:
            self.rounds.append((states.copy(), next_states, costs))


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
