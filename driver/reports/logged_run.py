"""A run folder, read into arrays. N is the number of real steps, D the number of a state's axes."""

from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.text import file_error
from raycmax.driver.records import Point, Repetition, StepRecord
from raycmax.driver.reports.mistakes import KINDS, Mistake, MistakeCounter, is_collision, is_stall
from raycmax.driver.storage.journal import read_journal
from raycmax.driver.storage.picture_file import Picture, read_picture
from raycmax.driver.storage.run_folder import HEADER, REPETITIONS, STEPS, read_header, read_steps
from raycmax.driver.storage.scenery_file import read_scenery
from raycmax.driver.storage.sensings import blocked_points
from raycmax.planner.model.scenery import Scenery

START, OBSERVED, PREDICTED = range(3)
_DETAILS = [("cost", "f8"), ("value", "f8"), ("search", "i8"), ("mistake", "i8"), ("caution", "f8")]


class _Experiment(BaseModel):
    world: str
    options: dict[str, Any] = {}


class Header(BaseModel):
    """What a report shows of run.json. An own loop, or a run that is starting, has only some of it."""

    created: str = ""
    agent: str | None = None
    experiment: _Experiment | None = None
    training: dict[str, Any] = {}
    loop: dict[str, int | bool] = {}
    settings: dict[str, Any] = {}
    versions: dict[str, str] = {}
    optimal_cost: float | None = None


@dataclass(frozen=True)
class LoggedRun:
    path: Path
    header: Header
    repetitions: list[Repetition]
    """Those that have ended."""
    repetition_of: Ints
    """(N,)"""
    wrong: Bools
    """(N,)"""
    collided: Bools
    stalled: Bools
    """(N,) The steps on which the world reported a contact, and those that fell far short without its
    word."""
    states: Floats
    """(N, 3, D) like `positions`."""
    positions: Floats
    """(N, 3, K): each step's START, and its OBSERVED and PREDICTED end. The first two are as they were
    measured."""
    bodies: Floats
    """(N, 2, P, K) the robot's lines at the first two, with K = 0 unless every judged step has them."""
    sensed: Floats
    """(M, K) the points that are still believed to be blocked."""
    in_workspace: bool
    """The positions are those of `model.workspace`, and not states."""
    goal_places: Floats
    """(N, K), NaN along the axes that a goal leaves open."""
    actions: Array
    """(N,) indices, or (N, U) continuous controls."""
    details: Array
    """(N,) records of `_DETAILS`. `search` and `mistake` index `searches` and `KINDS`, or are -1."""
    searches: list[str]
    losses: dict[str, Floats]
    """For each network, (L, 2) steps and losses."""
    mistakes: list[Mistake]
    scenery: Scenery
    picture: Picture

    @classmethod
    def read(cls, path: Path) -> Self:
        header = read_report_header(path)
        # In this order, so that a run that is being written has the steps of all its repetitions.
        repetitions = list(read_journal(path / REPETITIONS, Repetition))
        numbers = [
            (done.cost, done.seconds, done.search_seconds, done.learning_seconds) for done in repetitions
        ]
        _require_finite(path / REPETITIONS, np.array(numbers))
        steps = _Steps()
        for record in read_steps(path):
            steps.add(record)
        places, bodies = steps.drawn(steps.workspace), steps.drawn(steps.bodies)
        states, in_workspace = np.array(steps.states or np.empty((0, 3, 1)), float), places is not None
        positions, scenery = states if places is None else places, read_scenery(path, in_workspace)
        _require_finite(path / STEPS, positions)
        _require_finite(path / STEPS, states)
        return cls(
            path=path,
            header=header,
            repetitions=repetitions,
            repetition_of=np.array(steps.repetitions, np.int64),
            wrong=np.array(steps.wrong, bool),
            collided=np.array(steps.collided, bool),
            stalled=np.array(steps.stalled, bool),
            states=states,
            bodies=np.empty((len(states), 2, 0, 0)) if bodies is None else bodies,
            sensed=blocked_points(path),
            positions=positions,
            in_workspace=in_workspace,
            goal_places=steps.goal_rows(positions.shape[2], in_workspace, scenery),
            actions=np.array(steps.actions),
            details=np.array(steps.details, _DETAILS),
            searches=list(steps.searches),
            losses={name: np.array(points) for name, points in steps.losses.items()},
            mistakes=steps.counter.mistakes(),
            scenery=scenery,
            picture=read_picture(path),
        )

    def state_name(self, axis: int) -> str:
        names = self.scenery.states or (() if self.in_workspace else self.scenery.axes)
        return names[axis] if axis < len(names) else f"state[{axis}]"

    def action_name(self, index: int) -> str:
        """Of an action, or of one of the continuous controls."""
        if 0 <= index < len(self.scenery.actions):
            return self.scenery.actions[index]
        return f"control[{index}]" if self.actions.ndim > 1 else f"action {index}"

    @property
    def steps(self) -> int:
        return len(self.wrong)

    @property
    def fractional(self) -> bool:
        """Whether some state has fractions, so that states may not repeat."""
        return bool((self.states % 1).any())

    @property
    def unfinished_steps(self) -> int:
        """Those after the last repetition that has ended."""
        return int((self.repetition_of >= len(self.repetitions)).sum())

    @property
    def costs(self) -> Floats:
        return np.array([done.cost for done in self.repetitions], float)

    @property
    def reached(self) -> Bools:
        return np.array([done.outcome == "goal" for done in self.repetitions], bool)

    @property
    def optima(self) -> Floats:
        """One for each repetition, NaN where it is not known."""
        known = [
            self.header.optimal_cost if done.optimal_cost is None else done.optimal_cost
            for done in self.repetitions
        ]
        optima = np.array(known, float)
        return np.where(np.isfinite(optima), optima, np.nan)

    @property
    def seconds(self) -> Floats:
        """(repetitions, 3): search, learning, and the world and the rest."""
        parts = [(done.search_seconds, done.learning_seconds, done.seconds) for done in self.repetitions]
        seconds = np.array(parts, float).reshape(-1, 3)
        # The clock of a resumed repetition starts again, whereas its two parts go on counting.
        seconds[:, 2] = np.maximum(seconds[:, 2] - seconds[:, :2].sum(axis=1), 0)
        return seconds


def read_report_header(folder: Path, training: bool = False) -> Header:
    try:
        return Header.model_validate(read_header(folder, training))
    except ValidationError as error:
        entry = error.errors()[0]["loc"][0]
        raise file_error(folder / HEADER, None, f"it is damaged: its {entry} cannot be read") from None


def _require_finite(path: Path, rows: Floats) -> None:
    if len(faults := np.argwhere(~np.isfinite(rows))):
        raise file_error(path, int(faults[0, 0]) + 1, "the record is damaged (NaN or infinity)")


@dataclass
class _Steps:
    """Keeps only what is shown, since a long run's whole records would fill the memory."""

    repetitions: list[int] = field(default_factory=list)
    wrong: list[bool] = field(default_factory=list)
    collided: list[bool] = field(default_factory=list)
    states: list[list[Point]] = field(default_factory=list)
    judged: int = 0
    workspace: dict[int, Floats] = field(default_factory=dict)
    stalled: list[bool] = field(default_factory=list)
    bodies: dict[int, Floats] = field(default_factory=dict)
    goal_places: list[list[float | None] | None] = field(default_factory=list)
    losses: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))
    step_goals: list[Point | None] = field(default_factory=list)
    actions: list[int | list[float]] = field(default_factory=list)
    details: list[tuple[float, float | None, int, int, float | None]] = field(default_factory=list)
    searches: dict[str, int] = field(default_factory=dict)
    counter: MistakeCounter = field(default_factory=MistakeCounter)

    def add(self, record: StepRecord) -> None:
        for rows, drawn in ((self.workspace, record.workspace), (self.bodies, record.body)):
            if drawn:
                rows[len(self.states)] = np.array(drawn, float)
        self.states.append([record.state, record.next_state, record.predicted])
        self.judged += record.judged
        self.repetitions.append(record.repetition)
        self.wrong.append(record.discrepancy)
        self.collided.append(is_collision(record))
        self.stalled.append(is_stall(record))
        for name, loss in record.losses.items():
            self.losses[name].append((len(self.wrong), loss))
        self.step_goals.append(record.goal)
        self.goal_places.append(record.goal_place)
        kind = KINDS.index(mistake) if (mistake := self.counter.add(record)) else -1
        search = -1 if record.search is None else self.searches.setdefault(record.search, len(self.searches))
        self.actions.append(record.action)
        self.details.append((record.cost, record.value, search, kind, record.caution))

    def drawn(self, rows: dict[int, Floats]) -> Floats | None:
        """Every step's, if the judged ones have them. The model was not asked about any other, so that is
        drawn between its neighbours in the repetition."""
        if len(rows) < self.judged or len({row.shape for row in rows.values()}) != 1:
            return None
        known, trips = list(rows), self.repetitions
        found = np.empty((len(trips), *rows[known[0]].shape))
        found[known] = list(rows.values())
        for step in sorted({*range(len(trips))} - {*known}):
            place = bisect(known, step)
            around = [
                (each, OBSERVED if each < step else START) for each in known[max(place - 1, 0) : place + 1]
            ]
            ends = [found[each] for each in around if trips[each[0]] == trips[step]] or [found[around[-1]]]
            found[step], found[step, START] = ends[-1], ends[0]
        return found

    def goal_rows(self, axes: int, in_workspace: bool, scenery: Scenery) -> Floats:
        """Where none was recorded, a goal is a place if it has a state's axes, or a map's."""
        rows = np.full((len(self.states), axes), np.nan)
        sizes = {0 if in_workspace else axes, 0 if scenery.free is None else min(2, axes)}
        for row, goal, place in zip(rows, self.step_goals, self.goal_places, strict=True):
            if place and len(place) == axes:
                row[:] = np.array(place, float)
            elif goal and len(goal) in sizes:
                row[: len(goal)] = goal
        return np.where(np.isinf(rows), np.nan, rows)
