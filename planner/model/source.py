"""Where the robot's own searches get their successors, if not straight from the model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from raycmax.common.arrays import Array

Upcoming = Callable[[], Array]
"""Gives the states (N, D) that will probably be asked for next, the likeliest first."""


class SuccessorSource(ABC):
    """Stands in for `model`, whose other members it passes through."""

    model: Any

    def __getattr__(self, name: str) -> Any:
        if name == "model" or name.startswith("__"):  # pickle asks before `model` is set
            raise AttributeError(name)
        return getattr(self.model, name)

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
