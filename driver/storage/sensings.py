"""The log of what sensors have changed in an agent's knowledge."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.text import StrPath, file_error
from raycmax.driver.storage.journal import read_journal

SENSED = "sensed.jsonl"


@dataclass(frozen=True)
class Sensing:
    step: int
    repetition: int
    """How many of each had ended by then."""
    blocked: list[list[float]]
    """Points that were not known to be."""
    free: list[list[float]]
    """Those of earlier records' `blocked` that were now seen free, or forgotten."""
    seen: bool = True
    """False if no sensor of this robot said so, but its fleet or `forget`."""


def read_sensings(folder: Path) -> Iterator[Sensing]:
    axes: set[int] = set()
    if (path := folder / SENSED).exists():
        for number, record in enumerate(read_journal(path, Sensing), start=1):
            axes.update(map(len, record.blocked + record.free))
            if len(axes) > 1 or 0 in axes:
                raise file_error(path, number, "the record is damaged (its points do not fit the others)")
            yield record


def blocked_points(folder: StrPath) -> Floats:
    """(N, W) what a run's sensors last saw blocked; (0, 2) if nothing."""
    points: dict[tuple[float, ...], None] = {}
    for record in read_sensings(Path(folder)):
        points.update(dict.fromkeys(map(tuple, record.blocked)))
        for point in record.free:
            points.pop(tuple(point), None)
    return np.array([*points]) if points else np.empty((0, 2))
