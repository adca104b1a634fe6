"""What the learner publishes, and all that a solver may know of the real world."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.planner.experience.sensed import Sensed
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.falls import Closure
from raycmax.planner.outcomes.protocol import OutcomeModel
from raycmax.planner.search.lookahead import Frame
from raycmax.planner.search.plan import Plan
from raycmax.planner.snapshot import Snapshot

_snapshots = count(1)
"""Shared by all agents, since equal numbers from one driver must have equal contents."""


@dataclass(frozen=True, eq=False)
class Belief:
    """It predicts, and never changes or fits."""

    version: int
    """Rises with news, which is whatever outdates a plan. Other steps only refine a belief."""
    reliefs: int
    """Rises with the news that may have made some way cheaper, which outdates learned lower bounds too."""
    sensings: int
    """How often `sensed` has changed."""
    steps: int
    """How many real steps it rests on."""
    made: int
    """How many of them the robot has made itself, and not heard of from its fleet."""
    log: Array
    everyone: Array
    """The rows that the log still holds: of its own steps, and of all."""
    trip_starts: tuple[int, ...]
    """The count of steps at the start of the latest trips."""
    origin: Floats
    """The first state, around which the model was measured."""
    frame: Frame
    outcomes: OutcomeModel | None
    """None for the agents that leave the model as it is."""
    sensed: Sensed | None
    parts: Mapping[str, Any]
    """The value residuals' state dicts, and the index of the incorrect pairs. The exact tables of the papers'
    agents stand here too, and are the one thing that is written in place."""
    may_explore: bool = True
    """False while another robot of the fleet does, or has the next turn."""

    def blocks(self, plan: Plan, model: CheckedModel) -> bool:
        """Whether the plan crosses a sensed place."""
        return bool(self.sensed and self.sensed.forbids_route(model, plan.states, plan.actions).any())

    def falls_on(self, plan: Plan, model: CheckedModel, goal: Floats) -> bool:
        """Whether the plan would repeat a fall."""
        if not (self.outcomes and (falls := self.outcomes.falls) and (count := len(plan.states) - 1) > 0):
            return False
        closures = falls.closures(model, plan.moves(model.space.actions), np.tile(goal, (count, 1)))
        return bool((closures[range(count), plan.actions[:count]] < Closure.OPEN).any())

    def upholds(self, plan: Plan, model: CheckedModel) -> bool:
        """Whether the plan is as valid as when it was made."""
        return plan.version == self.version and (
            plan.sensings == self.sensings or not self.blocks(plan, model)
        )

    def snapshot(self, **more: Any) -> Snapshot:
        """What a search reads of it, here or on a worker."""
        own = {"frame": self.frame, "outcomes": self.outcomes, "sensed": self.sensed or None}
        return Snapshot(next(_snapshots), {**own, **self.parts, **more})
