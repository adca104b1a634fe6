"""Where the robot's own searches get their successors, if not straight from the model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from raycmax.common.arrays import Array
from raycmax.planner.model.wrapper import ModelWrapper

Upcoming = Callable[[], Array]
"""Gives the states (N, D) that will probably be asked for next, the likeliest first."""


class SuccessorSource(ModelWrapper, ABC):
    """Stands in for `model`, whose other members it passes through."""

    @property
    @abstractmethod
    def is_costly(self) -> bool:
        """Whether a state takes long enough to be worth caching and sharing out."""

    @abstractmethod
    def successors(self, states: Array) -> Any:
        """As the model's."""

    @abstractmethod
    def fetch(self, states: Array, upcoming: Upcoming | None, deadline: float | None) -> bool:
        """Get the successors of `states` (B, D) ready. False if the deadline came first."""
