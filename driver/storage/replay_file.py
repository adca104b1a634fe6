"""The log of an agent's plans and marks, for a report's replay. K is the number of a position's axes.

A run's moments are numbered as frames: one before each step, and one at the end of each repetition. A line
says how its frame differs from the one before. Without a line, the plan has lost its first point.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from raycmax.driver.records import Point
from raycmax.driver.storage.journal import read_numbered_journal
from raycmax.planner.experience.marks import Kind

REPLAY = "replay.jsonl"


@dataclass(frozen=True)
class MarkChange:
    gone: list[int] = field(default_factory=list)
    """The marks of a kind are numbered from 0 as they come, anew after each `start`."""
    new: list[tuple[Point, Point]] = field(default_factory=list)
    weights: list[float] | None = None
    """Of the new ones; 1 by default."""


@dataclass(frozen=True)
class Change:
    step: int
    repetition: int
    """How many of each had ended by then."""
    start: Literal["states", "workspace", "unknown"] | None = None
    """Nothing of the earlier lines holds any more. It names the coordinates from here on."""
    plan: list[Point] | None = None
    kept: int = 0
    """With `plan`, how many of the last points of the plan before it follow."""
    marks: dict[Kind, MarkChange] = field(default_factory=dict)

    @property
    def frame(self) -> int:
        return self.step + self.repetition


def read_changes(folder: Path) -> Iterator[tuple[int, Change]]:
    """With their line numbers. Earlier versions wrote none."""
    if (path := folder / REPLAY).exists():
        yield from read_numbered_journal(path, Change)
