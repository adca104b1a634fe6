"""What an agent had at each of a run's F frames, from its logs of changes. K is a position's axes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Floats, Ints
from raycmax.common.text import file_error
from raycmax.driver.storage.replay_file import REPLAY, Change, MarkChange, read_changes
from raycmax.driver.storage.sensings import read_sensings

NO_PLAN, NOT_RECORDED, LEFT_OUT = -1, -2, -3
MOST_PLAN_POINTS = 4_000_000
"""Beyond these, the plans of a run's middle are left out of the page."""


class Plans(NamedTuple):
    """Chains through P points. A plan that keeps another's end shares those points."""

    points: Floats
    """(P, K)"""
    onward: Ints
    """(P,) the point that follows each, or NO_PLAN."""
    first: Ints
    """(F,) the first point of each frame's plan, or why there is none."""


class Layer(NamedTuple):
    """M marks."""

    ends: Floats
    """(M, 2, K)"""
    weights: Floats
    spans: Ints
    """(M, 2) the first frame that has each, and the first that no longer does."""


@dataclass(frozen=True)
class History:
    plans: Plans
    layers: dict[str, Layer]
    """By the kind of mark. Those that were "sensed" have the sensor's axes, and two equal ends."""

    @classmethod
    def read(cls, folder: Path, frames: int, axes: int, in_workspace: bool) -> Self:
        plans, layers = _PlanChains(frames, axes), defaultdict[str, _Spans](lambda: _Spans(frames))
        usable = False
        for line in _lines(folder, frames):
            if line.start:
                usable = line.start == ("workspace" if in_workspace else "states")
                plans.start(line.frame, usable)
                for layer in layers.values():
                    layer.start(line.frame)
            try:
                if usable and line.plan is not None:
                    plans.change(line.frame, line.plan, line.kept)
                for kind, change in line.marks.items() if usable else ():
                    layers[kind].change(line.frame, change, axes)
            except ValueError as error:
                raise _damaged(folder, line.number, str(error)) from None
        found = {kind: spans.layer() for kind, spans in layers.items() if spans.changes}
        return cls(plans.plans(), found | _sensed(folder, frames))


class _MarkChange(NamedTuple):
    gone: list[int]
    ends: Floats
    weights: Floats


class _Line(NamedTuple):
    """A `Change` with its points in arrays, since a long run's lists would fill the memory."""

    number: int
    frame: int
    start: str | None
    plan: Floats | None
    kept: int
    marks: dict[str, _MarkChange]


def _lines(folder: Path, frames: int) -> Iterator[_Line]:
    """Those that stand. A run that is resumed starts again at a frame that it may have passed."""
    lines: list[_Line] = []
    for number, change in read_changes(folder):
        while change.start and lines and lines[-1].frame >= change.frame:
            lines.pop()
        follows = lines and lines[-1].frame < change.frame
        if min(change.step, change.repetition) < 0 or not (change.start or follows):
            raise _damaged(folder, number, "it does not follow the one before")
        lines.append(_line(folder, number, change))
    return (line for line in lines if line.frame < frames)


def _line(folder: Path, number: int, change: Change) -> _Line:
    try:
        plan = None if change.plan is None else np.array(change.plan, float)
        marks: dict[str, _MarkChange] = {kind: _in_arrays(each) for kind, each in change.marks.items()}
    except (ValueError, OverflowError):
        raise _damaged(folder, number, "its points do not fit the others") from None
    return _Line(number, change.frame, change.start, plan, change.kept, marks)


def _in_arrays(change: MarkChange) -> _MarkChange:
    weights = np.ones(len(change.new)) if change.weights is None else np.array(change.weights)
    return _MarkChange(change.gone, np.array(change.new, float), weights)


def _damaged(folder: Path, number: int, cause: str) -> Exception:
    advice = "move the file away for a report without plans"
    return file_error(folder / REPLAY, number, f"the record is damaged ({cause}); {advice}")


def _require_points(points: Floats, shape: tuple[int, ...]) -> None:
    if len(points) and not (points.shape[1:] == shape and np.isfinite(points).all()):
        raise ValueError("its points do not fit the others")


class _PlanChains:
    def __init__(self, frames: int, axes: int) -> None:
        self._axes, self._first = axes, np.full(frames, NOT_RECORDED)
        self._points, self._joints = [np.empty((0, axes))], list[tuple[int, int]]()
        self._count = 0
        self._since, self._chain, self._otherwise = 0, np.empty(0, np.int64), NOT_RECORDED
        self._breaks = [(0, 0)]
        """The frames whose plans share nothing with earlier ones, and how many points came before."""

    def _advance(self, frame: int) -> Ints:
        """Fill in the frames up to this one. Returns the plan of the last of them."""
        passed, self._first[self._since : frame] = frame - self._since, self._otherwise
        followed = self._chain[:passed]
        self._first[self._since : self._since + len(followed)] = followed
        self._since = frame
        return self._chain[max(passed - 1, 0) :]

    def start(self, frame: int, recorded: bool) -> None:
        self._advance(frame)
        self._chain, self._otherwise = self._chain[:0], NO_PLAN if recorded else NOT_RECORDED

    def change(self, frame: int, points: Floats, kept: int) -> None:
        _require_points(points, (self._axes,))
        before = self._advance(frame)
        if not 0 <= kept <= len(before):
            raise ValueError("it keeps more of a plan than there was")
        if not kept:
            self._breaks.append((frame, self._count))
        new = np.arange(self._count, self._count + len(points))
        self._chain = np.concatenate([new, before[len(before) - kept :]])
        if len(points):
            self._count += len(points)
            self._points.append(points)
            self._joints.append((self._count - 1, self._chain[len(points)] if kept else NO_PLAN))

    def plans(self) -> Plans:
        self._advance(len(self._first))
        onward, (lasts, joined) = np.arange(self._count) + 1, np.array(self._joints, int).reshape(-1, 2).T
        onward[lasts] = joined
        plans = Plans(np.concatenate(self._points), onward, self._first)
        return self._without_middle(plans) if self._count > MOST_PLAN_POINTS else plans

    def _without_middle(self, plans: Plans) -> Plans:
        """Points only ever lead on to earlier lines' and to their own line's, so the first ones stand alone.
        The last ones do so from a break on."""
        frames, counts = np.array([*self._breaks, (len(self._first), self._count)]).T
        resumed = np.searchsorted(counts, self._count - MOST_PLAN_POINTS // 2)
        ends = np.array([0, *(last + 1 for last, _ in self._joints)])
        low = ends[np.searchsorted(ends, MOST_PLAN_POINTS // 2, "right") - 1]
        high, first = counts[resumed], plans.first.copy()
        dropped = (first >= low) & (np.arange(len(first)) < frames[resumed])
        first[dropped] = LEFT_OUT
        kept = np.r_[:low, high : self._count]
        onward, first = (np.where(rows >= high, rows - (high - low), rows) for rows in (plans.onward, first))
        return Plans(plans.points[kept], onward[kept], first)


@dataclass
class _Spans:
    frames: int
    changes: list[_MarkChange] = field(default_factory=list)
    since: list[int] = field(default_factory=list)
    until: list[int] = field(default_factory=list)
    first: int = 0
    """The mark that the log now numbers 0."""

    def start(self, frame: int) -> None:
        self.until[self.first :] = [min(until, frame) for until in self.until[self.first :]]
        self.first = len(self.until)

    def change(self, frame: int, change: _MarkChange, axes: int) -> None:
        _require_points(change.ends, (2, axes))
        if (
            len(change.weights) != len(change.ends)
            or not ((change.weights >= 0) & (change.weights <= 1)).all()
        ):
            raise ValueError("its weights do not fit its marks")
        for number in change.gone:
            if not 0 <= number < len(self.until) - self.first:
                raise ValueError("it removes a mark that was never made")
            self.until[self.first + number] = frame
        if count := len(change.ends):
            self.changes.append(change)
            self.since += [frame] * count
            self.until += [self.frames] * count

    def layer(self) -> Layer:
        _, ends, weights = zip(*self.changes, strict=True)
        return Layer(np.concatenate(ends), np.concatenate(weights), np.column_stack([self.since, self.until]))


def _sensed(folder: Path, frames: int) -> dict[str, Layer]:
    standing: dict[tuple[float, ...], int] = {}
    points: list[tuple[float, ...]] = []
    spans: list[list[int]] = []
    for record in read_sensings(folder):
        if (frame := record.step + record.repetition) >= frames:
            continue
        for point in map(tuple, record.blocked):
            if standing.setdefault(point, len(points)) == len(points):
                points.append(point)
                spans.append([frame, frames])
        for point in map(tuple, record.free):
            if (row := standing.pop(point, None)) is not None:
                spans[row][1] = frame
    if not points:
        return {}
    return {
        "sensed": Layer(np.array(points)[:, None].repeat(2, axis=1), np.ones(len(points)), np.array(spans))
    }
