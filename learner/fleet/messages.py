"""What passes between a robot and the central learner. A report that is sent twice counts once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.learner.values.sharing import Batch, Weights
from raycmax.planner.experience.step import shared_columns

Points = dict[int, bytes]
"""Sensed points as float64, by the keys of their cells."""
PROBE = "probe"
"""The kind of lesson that holds the model's answers, against which a newcomer's model is checked."""


def told_step(axes: int, controls: int) -> np.dtype[np.void]:
    """A row of a log without a goal, and with what the central learner judges it by. See docs/fleets.md."""
    fields = shared_columns(axes, controls)
    flags = [(name, "?") for name in ("telling", "exact", "wrong")]
    return np.dtype([*fields, ("places", "f8", (3, 3)), ("key", "i8"), ("outcome", "i8"), *flags])


class Ground(NamedTuple):
    """What the first robot has fixed for all."""

    first: Array
    """(D,) the state around which each measures the model, so that they have the same units."""
    controls: int
    step: float
    """A typical move, in the workspace's units."""

    @property
    def row(self) -> np.dtype[np.void]:
        return told_step(len(self.first), self.controls)


class Kind(IntEnum):
    """Of a piece of news. The values are part of the stored format."""

    STEP = 0
    BLOCKED = 1
    FREED = 2
    BODY = 3
    TERRAIN = 4
    FORGOTTEN = 5
    """All that its robot has taught so far is withdrawn."""
    EXCUSED = 6
    UNSEEN = 7
    """These two go to their own robot alone: what it bumped into or saw was another, which has moved on."""


class Item(NamedTuple):
    kind: int
    robot: int
    data: bytes


class Ticket(NamedTuple):
    """Names a robot's stay."""

    fleet: str
    robot: int
    session: str


class Status(NamedTuple):
    place: Floats | None = None
    """(3,) in the workspace."""
    radius: float = 0.0
    steps: int = 0
    trips: int = 0
    explores: bool = False
    novice: bool = True


@dataclass(frozen=True)
class Report:
    ticket: Ticket
    status: Status
    version: int
    """The robot has the news up to this one,"""
    room: int
    """and takes so many more."""
    generation: int = 0
    grounded: bool = True
    """False until it has been told the fleet's ground."""
    ground: Ground | None = None
    """Its own, for a fleet that has none yet."""
    steps: Array | None = None
    blocked: Points = field(default_factory=dict)
    freed: Points = field(default_factory=dict)
    lessons: Mapping[str, bytes] = field(default_factory=dict)
    batches: tuple[Batch, ...] = ()
    weights: Weights | None = None
    """The robot's own, for a learner that has none yet."""
    updates: int | None = None
    """Those of the last weights that it got. None asks for none."""


@dataclass(frozen=True)
class Bulletin:
    """A new version of the common belief, as what it adds to the robot's."""

    version: int
    news: list[Item]
    more: bool
    received: int
    """The index of the robot's last step that is on the learner's disk."""
    ground: Ground | None
    probe: bytes | None
    """These two only for a robot that is not `grounded`."""
    may_explore: bool
    generation: int
    """Rises when the value residuals start afresh."""
    trained: bool
    weights: Weights | None
    fitted: int
    """How many of this robot's batches they were fitted to."""
