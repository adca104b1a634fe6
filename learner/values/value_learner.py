"""What the two kinds of value learner share."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from raycmax.common.saving import Saved
from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.replay import Replay
from raycmax.learner.values.targets import Task
from raycmax.planner.agents.strategy import AgentContext
from raycmax.planner.experience.step import Step
from raycmax.planner.search.lookahead import Rule
from raycmax.planner.solvers.practice import Session

ACTION_VALUES = "action values"


@dataclass(frozen=True)
class Request:
    """Tasks whose results a training step waits for."""

    tasks: Sequence[Task]
    small: int = 0
    """How many of them, at the end, are not worth a round trip to a worker while the robot waits."""


TrainingStep = Generator[Request, list[Any], None]
"""The learning that follows one real step. It is sent each request's results, so the same one can
be run at once or beside the robot."""


class ValueLearner(Saved, ABC):
    """Learns a V for each rule, and one Q if a rule uses it."""

    def __init__(self, settings: LearnerSettings, rules: Sequence[Rule], real: Replay) -> None:
        self.settings, self.rules, self.real = settings, rules, real
        self.experienced_rule = next((rule for rule in rules if rule.uses_action_values), None)
        self.parts: Mapping[str, Any] = {}
        self.updates = 0

    def schedule(self, session: Session | None) -> None:
        """For a learner that practises: what the next training step may do."""

    @abstractmethod
    def prepare(self, features: int, actions: int, cost_scale: float) -> None:
        """Make sure that `parts` is ready for searches. Residuals are fitted in units of `cost_scale`."""

    def warm_up(self) -> None:
        """Import and compile now what the first fit would. It changes no result."""

    @abstractmethod
    def training_step(self, context: AgentContext, step: Step) -> TrainingStep: ...

    @abstractmethod
    def reset_values(self) -> None:
        """Start from the heuristic again."""

    def losses(self) -> dict[str, float]:
        return {}
