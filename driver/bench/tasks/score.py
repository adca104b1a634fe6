"""What is counted of a run on a task, and its statistics over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raycmax.driver.comparison import Estimate


@dataclass(frozen=True)
class Trip:
    arrived: bool
    cost: float
    """The environment's steps. A trip that fails is charged its whole time limit."""
    decisions: int
    collisions: int
    """Decisions during which the robot touched something."""


@dataclass(frozen=True)
class Run:
    trips: list[Trip]
    seconds: float
    """Of CPU time, for deciding and learning."""

    @property
    def cost(self) -> float:
        return sum(trip.cost for trip in self.trips)


@dataclass(frozen=True)
class Score:
    """One contender on one task, with a run for each seed."""

    task: str
    contender: str
    settings: dict[str, Any]
    runs: Sequence[Run]

    def _counts(self, name: str) -> Any:
        """(seeds, trips)"""
        return np.array([[getattr(trip, name) for trip in run.trips] for run in self.runs])

    def estimates(self) -> dict[str, Estimate]:
        """The share of trips that arrive, the cost of a trip, the collisions of a run, a decision's time."""
        seconds, decisions = (
            np.array([run.seconds for run in self.runs]),
            self._counts("decisions").sum(axis=1),
        )
        return {
            "success_rate": Estimate.of_successes(self._counts("arrived").ravel()),
            "cost": Estimate.of_costs(self._counts("cost").mean(axis=1)),
            "collisions": Estimate.of_costs(self._counts("collisions").sum(axis=1)),
            "milliseconds": Estimate.of_costs(1000 * seconds / np.maximum(decisions, 1)),
        }

    def to_json(self) -> dict[str, Any]:
        described = {"task": self.task, "contender": self.contender, "settings": self.settings}
        each = {"costs": self._counts("cost").tolist(), "arrived": self._counts("arrived").tolist()}
        return described | {name: found.to_json() for name, found in self.estimates().items()} | each
