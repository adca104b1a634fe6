"""Reads starts and goals, from a scenario file or as X,Y, and checks them against a map."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools
from raycmax.common.errors import InputError
from raycmax.common.text import StrPath, file_error
from raycmax.worlds.maps.grid_model import GridModel, spell
from raycmax.worlds.maps.movingai import ScenarioRow, read_scenario
from raycmax.worlds.options import parse_point

logger = logging.getLogger(__name__)

Cell = tuple[int, int]


def read_queries(
    model: GridModel,
    scen: StrPath | None = None,
    rows: str | None = None,
    start: Any = None,
    goal: Any = None,
) -> tuple[Array, Array]:
    """The starts (N, 2) and goals (N, 2), as states, of a scenario's `rows` ("FROM:TO") or of one pair.

    Published scenarios have rows that start or end where the robot cannot be. Those are kept, with a
    warning, as queries that have no path; see `are_free`.
    """
    if scen is None:
        if rows is not None:
            raise InputError("rows needs scen, the scenario file to take them from")
        if start is None or goal is None:
            raise InputError("give either scen, or both start and goal")
        starts, goals = [free_cell(model, "start", start)], [free_cell(model, "goal", goal)]
    else:
        if start is not None or goal is not None:
            raise InputError("give either scen or start and goal, not both")
        chosen = _select(scen, read_scenario(scen), ":" if rows is None else rows)
        _warn_of_rows(model, scen, chosen)
        starts, goals = [row.start for row in chosen], [row.goal for row in chosen]
    return model.states_of(np.array(starts)), model.states_of(np.array(goals))


def are_free(model: GridModel, states: Array) -> Bools:
    """(N, 2) -> (N,): the robot can be there."""
    return np.array([_is_free(model, cell) for cell in model.cells_of(states).tolist()], bool)


def _is_free(model: GridModel, cell: Cell) -> bool:
    return model.map.holds(*cell) and bool(model.map.terrain[cell[1], cell[0]])


def _warn_of_rows(model: GridModel, scen: StrPath, rows: Sequence[ScenarioRow]) -> None:
    for row in rows:
        _check_map(model, scen, row)
    if faulty := [row for row in rows if not (_is_free(model, row.start) and _is_free(model, row.goal))]:
        if not any(model.map.holds(*row.start) and model.map.holds(*row.goal) for row in rows):
            check_row(model, scen, rows[0])  # nothing says that the file is meant for this map
        logger.warning(
            "%s, line %d: %s. That row has no path (%d such in all)",
            *(scen, faulty[0].line, _row_fault(model, faulty[0]), len(faulty)),
        )


def _select(scen: StrPath, scenario: Sequence[ScenarioRow], rows: str) -> Sequence[ScenarioRow]:
    try:
        first, end = (int(bound) if bound.strip() else None for bound in rows.split(":"))
    except ValueError:
        raise InputError(f"setting rows = {rows!r}: it should be FROM:TO, such as 0:10") from None
    if not (chosen := scenario[first:end]):
        cause = f"rows {rows} selects none of its {len(scenario)} rows (counted from 0, the end excluded)"
        raise file_error(scen, None, cause)
    return chosen


def check_row(model: GridModel, scen: StrPath, row: ScenarioRow) -> None:
    """Raise unless the row was written for a map like the model's, and starts and ends on free cells."""
    _check_map(model, scen, row)
    if fault := _row_fault(model, row):
        raise file_error(scen, row.line, fault)


def _check_map(model: GridModel, scen: StrPath, row: ScenarioRow) -> None:
    grid = model.map
    if model.metric:
        raise file_error(scen, None, f"a scenario needs a MovingAI map; on {grid.name} give start and goal")
    if row.size != grid.terrain.shape[::-1]:
        cause = (
            f"the row is for a map of {row.size[0]} × {row.size[1]} cells, but {grid.name} has {grid.size}"
        )
        raise file_error(scen, row.line, cause)


def _row_fault(model: GridModel, row: ScenarioRow) -> str | None:
    for role, cell in (("start", row.start), ("goal", row.goal)):
        if fault := cell_fault(model, cell):
            return f"the {role} {cell[0]},{cell[1]} {fault}"
    return None


def free_cell(model: GridModel, role: str, given: Any) -> Cell:
    """The cell of a start or goal that the user gave as "X,Y" or a pair. It must be free."""
    try:
        point = parse_point(given)
    except InputError as error:
        raise InputError(f"setting {role} = {given!r}: {error}") from None
    if not model.metric and not all(value.is_integer() for value in point):
        raise InputError(f"the {role} {spell(point)} should be a whole column and row of {model.map.name}")
    x, y = model.cells_of(np.array([point]))[0].tolist()
    if fault := model.fault_at(np.array(point), suggest=True):
        raise InputError(f"the {role} {spell(point)} {fault}")
    return x, y


def cell_fault(model: GridModel, cell: Cell) -> str | None:
    """Why the robot cannot be in the cell, as the end of a sentence; None if it can."""
    return model.fault_at(model.states_of(np.array([cell]))[0], suggest=True)
