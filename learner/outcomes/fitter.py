"""What the two kinds of outcome model have in common while they are fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.learner.log import Log
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.experience.step import Step
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.protocol import OutcomeModel
from raycmax.planner.settings import PlannerSettings

Lesson = dict[str, Array]
"""What one robot's fit can teach another beyond single steps."""
BODY, TERRAIN = "body", "terrain"
"""Their kinds. The first is only for a robot that has yet to learn its own."""


class News(IntEnum):
    """What a change of belief outdates."""

    NONE = 0
    DEARER = 1
    """Plans."""
    CHEAPER = 2
    """Plans, and learned lower bounds too."""


@dataclass
class Evidence:
    """What the learner lends its fitter, and what outlasts one."""

    model: CheckedModel
    origin: Floats
    settings: PlannerSettings
    log: Log
    experience: Experience
    noise_shares: Floats | None = None
    """`Noise.shares` so far. Fitted afresh to many steps, they would take a wall's bumps for noise."""
    lessons: dict[str, dict[str, Lesson]] = field(default_factory=dict)
    """The latest of a few other robots, by kind and by their numbers."""

    def taught(self, kind: str) -> list[Lesson]:
        return list(self.lessons.get(kind, {}).values())


class Fitter(ABC):
    """Follows the log cheaply, step by step, and says when a real fit is due."""

    states_repeat: ClassVar[bool]
    can_wait: ClassVar[bool]
    """Whether a fit that is due may be left until the next decision."""
    novice: ClassVar[int] = 300
    """The robot's first steps, in which it leans on the others' bodies."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.changes, self.fitted_changes = 1, 0
        """How many have called for a fit, and how many of them the last one knew of."""

    @property
    def due(self) -> bool:
        return self.changes > self.fitted_changes

    @property
    @abstractmethod
    def outcomes(self) -> OutcomeModel: ...

    @property
    def contacts(self) -> Ints | tuple[()]:
        """The numbers of the steps that the log must keep for it."""
        return ()

    def suits(self, step: Step) -> bool:
        return True

    def suited(self, rows: Array) -> Bools:
        """Which of these logged steps it can use."""
        return np.ones(len(rows), bool)

    @abstractmethod
    def observe(self, step: Step) -> News:
        """Take in the log's latest step."""

    @abstractmethod
    def hear(self, rows: Array) -> News:
        """Take in other robots' steps, which the log and the experience hold."""

    def reconsider(self) -> News:
        """Steps have been withdrawn, or the lessons have changed."""
        self.changes += 1
        return News.NONE

    @property
    def judged(self) -> int:
        """The number of the last step of which it can say what was the world's doing."""
        return self.evidence.log.count

    @abstractmethod
    def without_body(self, rows: Array) -> tuple[Array, Bools]:
        """The robot's own steps as others should hear them, and which of them say anything of the world."""

    @abstractmethod
    def lesson(self, kind: str) -> Lesson | None: ...

    @abstractmethod
    def end_trip(self) -> News: ...

    @abstractmethod
    def job(self) -> Callable[[], Any]:
        """The fit, as a function of frozen inputs. More steps may be observed while it runs."""

    @abstractmethod
    def adopt(self, fitted: Any) -> News:
        """Take what a `job` has returned."""

    @abstractmethod
    def derived(self) -> dict[str, Any]:
        """What makes `restore` exact. Without it, a new fitter concludes much the same from the evidence."""

    @abstractmethod
    def restore(self, derived: dict[str, Any]) -> None: ...
