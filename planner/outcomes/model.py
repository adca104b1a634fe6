"""The terms on which an outcome model is asked."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.planner.model.checked_model import CheckedModel


class Failures(NamedTuple):
    """The N ways that are believed to fail."""

    steps: Ints
    """The number of the step on which each last did."""
    worked: Bools
    """Whether it has also been seen to work."""
    fell: Bools


class Doubt(NamedTuple):
    """Ways that last failed at or before these steps are searched as the model has them."""

    once_worked: int = 0
    blocked: int = 0
    falls: int = 0

    def covers(self, failures: Failures) -> Bools:
        blocked = np.maximum(self.once_worked * failures.worked, self.blocked)
        return np.asarray(failures.steps <= np.where(failures.fell, self.falls, blocked))


NO_DOUBT = Doubt()


class Boldness(NamedTuple):
    """How far a plan may disregard what has gone wrong."""

    caution: float = 1.0
    """The share that is charged of the price of what is only suspected. Only in a fleet is it above 1."""
    doubt: Doubt = NO_DOUBT


CAREFUL = Boldness()


@dataclass(frozen=True)
class Prices:
    """What a search pays for what may go wrong."""

    surcharge: float
    """For an untried pair of a lattice that is as likely to go wrong as right."""
    collision: float
    repeat: float
    """For a move like one that was stopped. It exceeds any likely detour."""
    shallow: bool = False
    """Such a search would walk through everything cheaper before it paid a large surcharge."""
    frugal: bool = False
    """The model is slow, so a margin that needs further calls of it is kept on the next move alone."""
    hurried: bool = False
    """There is a deadline: no time for such calls of a costly model, or to price missing the goal."""


class Moves(NamedTuple):
    """B states with all their A moves."""

    states: Floats
    """(B, D)"""
    next_states: Floats
    """(B, A, D)"""
    costs: Floats
    """(B, A)"""

    @classmethod
    def of(cls, model: CheckedModel, states: Floats) -> "Moves":
        return cls(states, *model.successors(states))
