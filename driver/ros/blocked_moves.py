"""What a run's stopped moves and falls say about where obstacles are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Bools, Floats
from raycmax.driver.records import Repetition, StepRecord
from raycmax.driver.step_records import UNDECIDED
from raycmax.driver.storage.findings import read_findings
from raycmax.driver.storage.journal import read_journal
from raycmax.driver.storage.picture_file import read_picture
from raycmax.driver.storage.run_folder import REPETITIONS, holds_fleet, holds_run, read_header, read_steps
from raycmax.planner.model.raster import Raster
from raycmax.planner.outcomes.falls import FALLS

CONTACT_RADIUS = 0.1
"""Metres. A contact does not tell how wide the obstacle is."""
_CONTACT_DEPTH = 0.5
_WIDEST = 50
"""In points, the radius of a disc."""
_SAME = 1e-3
"""In cells."""


@dataclass(frozen=True)
class Stops:
    cells: Floats
    """(N, 2) the centres of the model's cells that a move to a neighbour failed to enter unharmed."""
    contacts: Floats
    """(M, 2) points along what stopped moves had left to go, and around falls."""


def read_stops(folder: Path, raster: Raster, free: Bools, sensed: Floats) -> Stops:
    """`free` (H, W) are the model's open cells, laid out by `raster`. A place entered later is open again."""
    steps = list(_common_steps(folder) if holds_fleet(folder) else _steps_with_inherited(folder, set()))
    places = np.array([_places(step) for step in steps], float).reshape(-1, 3, 2)
    known = read_picture(folder).contacts
    touched = {tuple(contact) for contact in known[:, :2].round(9)} if known.shape[1] > 1 else set()
    left = {_cell(raster, place): index for index, step in enumerate(places) for place in step[:2]}
    unharmed = {
        _cell(raster, place[1]): index
        for index, (step, place) in enumerate(zip(steps, places, strict=True))
        if not (step.fell or step.collision)
    }
    tried, harmful, contacts, times = [], [], [np.empty((0, 2))], []
    for index, (step, (start, end, meant)) in enumerate(zip(steps, places, strict=True)):
        stopped = step.blocked or step.collision or tuple(end.round(9)) in touched
        length, stayed = float(np.linalg.norm(meant - start)), np.allclose(start, end)
        on_cells = _between_neighbours(raster, start, meant) and length > 0
        if step.fell or (on_cells and step.collision and not (stayed or step.terminated)):
            # Some worlds report a fall where the move began, or back at the start.
            site = meant if stayed or np.linalg.norm(end - meant) > 2 * length > 0 else end
            if not on_cells:
                contacts.append(_around(site, FALLS.core * length))
                times += [index] * len(contacts[-1])
            elif unharmed.get(_cell(raster, site), -1) < index:
                harmful.append(site)
        elif step.predicted_cost is None or not stopped or np.allclose(start, meant):
            continue
        elif on_cells:
            if stayed and left.get(_cell(raster, meant), -1) < index:
                tried.append((start, meant))
        elif not _at_known_wall(raster, free, end):
            contacts.append(_ahead(start, end, meant))
            times += [index] * len(contacts[-1])
    points = np.concatenate(contacts)
    passes: Any = cKDTree(places[:, 1]).query_ball_point(points, CONTACT_RADIUS / 2) if len(points) else []
    kept = np.array([max(near, default=-1) <= time for near, time in zip(passes, times, strict=True)], bool)
    walls = {_cell(raster, point) for point in sensed}
    return Stops(np.vstack([_refused_cells(raster, tried, walls, set(left)), *harmful]), points[kept])


def _steps_with_inherited(folder: Path, seen: set[Path]) -> Iterator[StepRecord]:
    seen.add(folder.resolve())
    earlier = read_header(folder).get("start_from")
    if isinstance(earlier, str) and holds_run(Path(earlier)) and Path(earlier).resolve() not in seen:
        yield from _steps_with_inherited(Path(earlier), seen)
    ended = read_journal(folder / REPETITIONS, Repetition)
    lost = {index for index, each in enumerate(ended) if each.outcome == "terminated"}
    for step in read_steps(folder):
        fell = step.terminated and step.repetition in lost if step.fell is None else step.fell
        yield replace(step, fell=fell and not step.succeeded)


def _common_steps(folder: Path) -> Iterator[StepRecord]:
    """Only those that the fleet has passed on, so that a mask has no robot in it and no disputed obstacle."""
    for row in read_findings(folder).steps:
        start, end, meant = row["places"].tolist()
        yield StepRecord(
            repetition=0,
            state=start,
            action=0,
            cost=float(row["cost"]),
            next_state=end,
            goal=None,
            terminated=bool(row["terminated"]),
            predicted=meant,
            predicted_cost=float(row["model_cost"]) if row["model_cost"] < np.inf else None,
            discrepancy=bool(row["misplaced"]),
            blocked=False,
            expansions=0,
            losses={},
            collision=bool(row["contact"]),
            fell=bool(row["fell"] and row["verdict"] != 1),
            **UNDECIDED,
        )


def _places(step: StepRecord) -> list[list[float]]:
    """Where it began, where it ended and where it was meant to."""
    states = step.workspace or [*(step.matched or (step.state, step.next_state)), step.predicted]
    return [state[:2] for state in states]


def _cell(raster: Raster, place: Floats) -> tuple[int, int]:
    x, y = np.floor(raster.in_cells(place[None])[0])
    return int(x), int(y)


def _between_neighbours(raster: Raster, start: Floats, meant: Floats) -> bool:
    cells = raster.in_cells(np.array([start, meant]))
    return bool((np.abs(cells % 1 - 0.5) < _SAME).all() and np.abs(cells[1] - cells[0]).max() < 1 + _SAME)


def _refused_cells(
    raster: Raster,
    tried: list[tuple[Floats, Floats]],
    walls: set[tuple[int, int]],
    visited: set[tuple[int, int]],
) -> Floats:
    """A diagonal move also fails at a wall beside it, so its end counts only if nothing else explains it."""
    moves = [(_cell(raster, start), _cell(raster, meant), meant) for start, meant in tried]
    walls = walls | {end for start, end, _ in moves if start[0] == end[0] or start[1] == end[1]}
    refused = [
        meant
        for (x, y), end, meant in moves
        if end in walls or not (end in visited or (x, end[1]) in walls or (end[0], y) in walls)
    ]
    return np.array(refused).reshape(-1, 2)


def _at_known_wall(raster: Raster, free: Bools, place: Floats) -> bool:
    """A noisy robot also brushes the walls that the map has."""
    (x, y), reach = _cell(raster, place), max(1, round(CONTACT_RADIUS / raster.cell_size))
    return not free[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1].all()


def _ahead(start: Floats, end: Floats, meant: Floats) -> Floats:
    """(N, 2) from just beyond the stop, which was open, to the move's end."""
    way = (meant - start) / np.linalg.norm(meant - start)
    depth = np.clip((meant - end) @ way, 2 * CONTACT_RADIUS, _CONTACT_DEPTH)
    return np.asarray(end + np.linspace(1.5 * CONTACT_RADIUS, depth, 8)[:, None] * way)


def _around(site: Floats, radius: float) -> Floats:
    """(N, 2) that cover a disc once they are grown."""
    along = np.linspace(-radius, radius, 3 + 2 * min(int(radius / CONTACT_RADIUS), _WIDEST))
    offsets = np.stack(np.meshgrid(along, along), axis=-1).reshape(-1, 2)
    return np.asarray(site + offsets[np.linalg.norm(offsets, axis=1) <= radius + 1e-9])
