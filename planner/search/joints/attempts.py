"""One try at a way through joint space, as a job that a worker can do."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.experience.sensed import Sensed
from raycmax.planner.model.arm.arm import Arm
from raycmax.planner.model.arm.balls import NO_BALLS, ball_tree
from raycmax.planner.model.arm.clearance import TOUCHING
from raycmax.planner.model.arm.cover import BALL
from raycmax.planner.outcomes.arm import ArmOutcomes
from raycmax.planner.outcomes.guesses import GUESSES, INSIDE
from raycmax.planner.search.joints.pricing import Ground
from raycmax.planner.search.joints.shortening import Way, shortened
from raycmax.planner.search.joints.trees import Passage, connect
from raycmax.planner.snapshot import Snapshot


@lru_cache(1)
def _cloud(sensed: Sensed) -> Floats:
    return ball_tree(np.pad(sensed.points, ((0, 0), (0, 1))))


class Surroundings(NamedTuple):
    outcomes: ArmOutcomes
    sensed: Sensed | None
    margin: float
    contact: float

    @property
    def cloud(self) -> Floats:
        return _cloud(self.sensed) if self.sensed else NO_BALLS

    def gaps(self, states: Floats) -> Floats:
        """(B, J) -> (B,) from all that is known for sure, or 0."""
        return self.outcomes.arm.gaps(states, states, self.cloud, self.margin)

    def ground(self, haste: float = 0.0) -> Ground:
        arm, guesses = self.outcomes.arm, self.outcomes.guesses
        balls = arm.balls if len(guesses) else np.zeros(0, BALL)
        gaps, depths = np.zeros((2, len(guesses), GUESSES), np.float32)
        prices = float(self.margin), float(self.contact), haste
        return Ground(
            arm.solid, self.cloud, balls, guesses, *prices, arm.scratch(), gaps, depths, np.zeros(1)
        )


class Attempt(NamedTuple):
    """Shorten the way through these `states`, or else find one first. Efforts are in checks."""

    seed: int
    shortening: float
    states: Floats | None
    searching: float = 0.0
    share: float = 0.0
    """Of an object's guesses, that the way may be in at a time."""


@dataclass(frozen=True, eq=False)
class Question:
    margin: float
    contact: float
    haste: float
    start: Floats
    ends: Floats
    """(E, J) any of which will do."""

    def limits(self, arm: Arm) -> Floats:
        """(2, J). A continuous joint may go a little beyond the ends."""
        both = np.vstack([self.start, self.ends])
        return np.where(
            arm.continuous, [both.min(axis=0) - np.pi / 2, both.max(axis=0) + np.pi / 2], arm.limits
        )

    def __call__(self, model: Any, snapshot: Snapshot, attempt: Attempt) -> tuple[Way | None, float]:
        parts = snapshot.parts
        return self.answer(
            Surroundings(parts["outcomes"], parts["sensed"], self.margin, self.contact), attempt
        )

    def answer(self, around: Surroundings, attempt: Attempt) -> tuple[Way | None, float]:
        """Also the checks that it took."""
        ground, rng, limits = (
            around.ground(self.haste),
            np.random.default_rng(attempt.seed),
            self.limits(around.outcomes.arm),
        )
        if attempt.states is not None:
            way: Way | None = Way.through(ground, attempt.states)
        else:
            gaps, inside = (
                around.gaps(both := np.vstack([self.start, self.ends])),
                around.outcomes.gaps(both) < -INSIDE,
            )
            counted = ~(inside[0] | inside[1:].all(axis=0))  # no way can keep out of the others
            least = min(self.margin / 4, gaps[0] / 2, gaps[1:].max() / 2)
            passage = Passage(max(least, TOUCHING), attempt.share * GUESSES, counted)
            way = connect(ground, passage, self.start, self.ends, limits, attempt.searching, rng)
        way = way and shortened(ground, way, limits, max(attempt.shortening, ground.work[0] / 2), rng)
        return way if way and way.cost < np.inf else None, float(ground.work[0])
