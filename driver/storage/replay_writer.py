"""Finds what has changed in an agent's plan and marks since the last frame, and writes that down."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import StorageError
from raycmax.driver.storage.journal import Journal
from raycmax.driver.storage.replay_file import Change, MarkChange
from raycmax.planner.experience.marks import KINDS, Held, Kind, Marks
from raycmax.planner.model.space import Space

_log = logging.getLogger(__name__)
_DIGITS = 4
"""Kept of the range that a line's points cover along each axis."""
Workspace = Callable[[Array], Array]


class Moment(NamedTuple):
    """What an agent has in mind."""

    space: Space
    plan: Floats | None
    """(N, D)"""
    held: Held


@dataclass
class _Layer:
    """The marks of one kind that the log has standing."""

    numbers: dict[bytes, int] = field(default_factory=dict)
    count: int = 0

    def change_to(self, marks: Marks | None, place: Callable[[Floats], Any]) -> MarkChange | None:
        rows = {} if marks is None else _rows_by_key(marks)
        gone = sorted(self.numbers.pop(key) for key in self.numbers.keys() - rows.keys())
        keys = sorted(rows.keys() - self.numbers.keys(), key=rows.__getitem__)
        if marks is None or not keys:
            return MarkChange(gone) if gone else None
        self.numbers.update(zip(keys, range(self.count, self.count + len(keys)), strict=True))
        self.count += len(keys)
        new = [rows[key] for key in keys]
        points = place(marks.ends[new].reshape(2 * len(new), -1))
        weights = None if marks.weights is None else marks.weights[new].clip(0, 1).tolist()
        return MarkChange(gone, list(zip(points[::2], points[1::2], strict=True)), weights)


@dataclass
class _Written:
    """What a reader of the log would have at `frame`."""

    workspace: Workspace | None
    frame: int = 0
    plan: Floats = field(default_factory=lambda: np.empty((0, 0)))
    held: Held | None = None
    layers: dict[Kind, _Layer] = field(default_factory=dict)


class ReplayWriter:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._written: _Written | None = None
        """None while the log cannot be built on."""
        self._has_failed = False
        self._says_unknown = False
        self._size_before: int | None = None
        self._encoder = TypeAdapter(Change)

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Around a frame and the record that follows it. If that cannot be written, neither is."""
        self._size_before = None
        try:
            yield
        except StorageError:
            self._written = None
            if self._size_before is not None:
                self._says_unknown = False
                with suppress(OSError):  # the next line's `start` overrules it anyway
                    os.truncate(self._journal.path, self._size_before)
            raise

    def note(
        self, step: int, repetition: int, moment: Callable[[], Moment | None], workspace: Workspace | None
    ) -> None:
        """A frame. It may be noted again."""
        if self._has_failed:
            self.pass_over(step, repetition)
            return
        written, self._written = self._written, None  # in case this is broken off
        change = Change(step, repetition)
        if not (written and written.workspace == workspace and written.frame == change.frame - 1):
            written, change = (
                _Written(workspace),
                replace(change, start="workspace" if workspace else "states"),
            )
        try:
            if now := moment():  # there is none before the first state
                change = _bring_up_to(written, now, change)
        except Exception as error:  # a picture is not worth the loss of a real step
            _log.warning(
                "plans and marks cannot be recorded, so the report's replay will lack them: %r", error
            )
            self._has_failed = True
            self.pass_over(step, repetition)
            return
        if change.start or change.plan is not None or change.marks:
            self._says_unknown = False
            self._write(change)
        written.frame, self._written = change.frame, written

    def pass_over(self, step: int, repetition: int) -> None:
        """A frame for which the agent cannot be asked, unless it has been already."""
        if not (self._says_unknown or (self._written and self._written.frame == step + repetition)):
            self._written = None
            self._write(Change(step, repetition, "unknown"))
            self._says_unknown = True

    def _write(self, change: Change) -> None:
        # A second wait for the disk would double the time of a quick step.
        line = self._encoder.dump_json(change, exclude_defaults=True)
        self._size_before = self._journal.append_line(line, sync=False)


def _bring_up_to(written: _Written, moment: Moment, change: Change) -> Change:
    """Returns `change` with what that took."""

    def place(states: Floats) -> Any:
        if states.shape[1:] != (moment.space.axes,):
            raise ValueError(f"states have {moment.space.axes} axes, but these have the shape {states.shape}")
        native = moment.space.native(states)
        return _shortened(written.workspace(native) if written.workspace else native).tolist()

    before = written.plan
    plan = written.plan = before[:0] if moment.plan is None else np.array(moment.plan, float)
    kept = _common_end(before, plan)
    if not kept == len(plan) == max(len(before) - 1, 0):
        change = replace(change, plan=place(plan[: len(plan) - kept]) if kept < len(plan) else [], kept=kept)
    if not (written.held and moment.held.is_as(written.held)):
        marks, written.held = moment.held.marks(), moment.held
        for kind in sorted({*marks, *written.layers}):
            if kind not in KINDS:
                raise ValueError(f"{kind!r} is no kind of mark")
            if found := written.layers.setdefault(kind, _Layer()).change_to(marks.get(kind), place):
                change.marks[kind] = found
    return change


def _common_end(one: Floats, other: Floats) -> int:
    """How many of their last rows are the same."""
    if not (most := min(len(one), len(other))):
        return 0
    differs = one[-most:] != other[-most:]
    return most - 1 - int(np.flatnonzero(differs)[-1]) // one.shape[1] if differs.any() else most


def _rows_by_key(marks: Marks) -> dict[bytes, int]:
    if not (count := len(marks.ends)):
        return {}
    weights = np.ones(count) if marks.weights is None else marks.weights
    numbers = np.ascontiguousarray(np.column_stack([marks.ends.reshape(count, -1), weights]), float)
    if not np.isfinite(numbers).all():
        raise ValueError("a mark is not finite")
    return dict(zip(numbers.view(f"V{numbers[0].nbytes}").ravel().tolist(), range(count), strict=True))


def _shortened(points: Array) -> Array:
    """(N, K) without the digits that no picture would show."""
    if points.dtype.kind != "f":
        return points
    if not np.isfinite(points).all():
        raise ValueError("a position is not finite")
    ranges = np.ptp(points := points.astype(np.float64), axis=0)
    factors = 10.0 ** np.clip(_DIGITS - np.floor(np.log10(ranges + 1e-300)), 0, 12)
    return np.asarray(np.round(points * factors) / factors)
