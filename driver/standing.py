"""How the repetition in progress would be recorded if it ended now."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.driver.core.controller import Controller
from raycmax.planner.experience.step import Outcome, Step


@dataclass(frozen=True)
class StepEnd:
    """Where a step ended, and what the model and the world said of it."""

    pose: Floats
    goal: Floats | None
    arrived: bool
    terminated: bool
    succeeded: bool | None

    @classmethod
    def of(cls, step: Step) -> Self:
        return cls(step.measured[1], step.goal, step.arrived, step.terminated, step.succeeded)

    @classmethod
    def restored(cls, controller: Controller) -> Self | None:
        """The last one before a checkpoint, if that still knows it."""
        pose, goal, rows = controller.localiser.measured, controller.goal, controller.learner.log.rows
        if pose is None or not len(rows):
            return None
        arrived = goal is not None and controller.has_arrived(pose, controller.model.native_goals(goal))
        verdict = int(rows[-1]["verdict"])
        return cls(pose, goal, arrived, bool(rows[-1]["terminated"]), None if verdict < 0 else bool(verdict))

    @property
    def outcome(self) -> Outcome:
        """The world may overrule the model's goal test. Without a goal, only its word shows an arrival."""
        if self.succeeded if self.goal is None else self.arrived and self.succeeded is not False:
            return "goal"
        return "terminated" if self.terminated else "aborted"

    def denies_arrival(self, controller: Controller, pose: Array, goal: Array) -> bool:
        """Whether the world's verdict still holds, now that the model takes `pose` for the goal."""
        fell = self.terminated and self.goal is not None and not self.arrived
        same_goal = self.goal is None or np.array_equal(self.goal, goal)
        still_there = self.arrived or controller.space.is_close(pose.astype(np.float64), self.pose)
        return (self.succeeded is False or fell) and same_goal and still_there
