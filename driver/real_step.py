"""A real step on its way into the log and the agent's knowledge, which an exception may break off."""

from dataclasses import dataclass, field

import numpy as np

from raycmax.common.arrays import Array
from raycmax.driver.core.controller import Controller
from raycmax.driver.records import StepRecord
from raycmax.planner.experience.step import Step


@dataclass
class RealStep:
    index: int
    state: Array
    action: int
    cost: float | None
    next_state: Array
    terminated: bool
    goal: Array | None
    succeeded: bool | None
    collided: bool | None = None
    judged: tuple[Step, StepRecord] | None = None
    """Beside the model's prediction, once the model has given one."""
    learned: set[str] = field(default_factory=set)
    """The parts of the agent that have taken it in."""
    broken_off: bool = False
    """If so, it may be in the log already."""

    def repeats(self, other: "RealStep") -> bool:
        return (
            (self.action, self.cost, self.terminated) == (other.action, other.cost, other.terminated)
            and np.array_equal(self.state, other.state)
            and np.array_equal(self.next_state, other.next_state)
        )

    def record(self, controller: Controller, repetition: int) -> StepRecord:
        """As much as is known, without asking the model."""
        if self.judged:
            return self.judged[1]
        goal = None
        if controller.goal is not None:  # a first goal of the wrong size would spoil the log
            goal = controller.model.native_goals(controller.goal) if self.goal is None else self.goal
        return StepRecord(
            repetition=repetition,
            state=self.state.tolist(),
            action=self.action,
            cost=self.cost or controller.space.unit_cost,
            cost_measured=bool(self.cost),
            next_state=self.next_state.tolist(),
            goal=None if goal is None else goal.tolist(),
            terminated=self.terminated,
            predicted=self.next_state.tolist(),
            predicted_cost=None,
            discrepancy=False,
            blocked=False,
            search=None,
            value=None,
            heuristic=None,
            allowed=None,
            expansions=controller.searches.expansions,
            losses={},
            succeeded=self.succeeded,
            judged=False,
            collision=self.collided,
        )
