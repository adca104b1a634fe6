"""Reads starts and goals, from a scenario file or as X,Y, and checks them against a map."""

import logging
from typing import Any

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.common.text import StrPath, file_error
from raycmax.worlds.maps.grid_model import GridModel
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

    Published scenarios have rows that end on a blocked cell. Those are kept, with a warning, as queries
    that have no path.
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
        for row in chosen:
            check_row(model, scen, row, blocked_goal_is_fine=True)
        starts, goals = [row.start for row in chosen], [row.goal for row in chosen]
        if walled := [row.line for row in chosen if not model.map.terrain[row.goal[::-1]]]:
            logger.warning(
                "%s, line %d: the goal is on a blocked cell, so there is no path (%d such in all)",
                *(scen, walled[0], len(walled)),
            )
    return model.states_of(np.array(starts)), model.states_of(np.array(goals))


def _select(scen: StrPath, scenario: list[ScenarioRow], rows: str) -> list[ScenarioRow]:
    try:
        first, end = (int(bound) if bound.strip() else None for bound in rows.split(":"))
    except ValueError:
        raise InputError(f"setting rows = {rows!r}: it should be FROM:TO, such as 0:10") from None
    if not (chosen := scenario[first:end]):
        cause = f"rows {rows} selects none of its {len(scenario)} rows (counted from 0, the end excluded)"
        raise file_error(scen, None, cause)
    return chosen


def check_row(
    model: GridModel, scen: StrPath, row: ScenarioRow, *, blocked_goal_is_fine: bool = False
) -> None:
    """Raise unless the row was written for a map like the model's, and starts and ends on free cells."""
    grid = model.map
    if model.metric:
        raise file_error(scen, None, f"a scenario needs a MovingAI map; on {grid.name} give start and goal")
    if row.size != grid.terrain.shape[::-1]:
        cause = (
            f"the row is for a map of {row.size[0]} × {row.size[1]} cells, but {grid.name} has {grid.size}"
        )
        raise file_error(scen, row.line, cause)
    for role, cell in (("start", row.start), ("goal", row.goal)):
        excused = role == "goal" and blocked_goal_is_fine and _on_map(model, cell)
        if not excused and (fault := cell_fault(model, cell)):
            raise file_error(scen, row.line, f"the {role} {cell[0]},{cell[1]} {fault}")


def free_cell(model: GridModel, role: str, given: Any) -> Cell:
    """The cell of a start or goal that the user gave as "X,Y" or a pair. It must be free."""
    try:
        point = parse_point(given)
    except InputError as error:
        raise InputError(f"setting {role} = {given!r}: {error}") from None
    if not model.metric and not all(value.is_integer() for value in point):
        raise InputError(f"the {role} {spell(point)} should be a whole column and row of {model.map.name}")
    x, y = model.cells_of(np.array([point]))[0].tolist()
    if fault := cell_fault(model, (x, y)):
        raise InputError(f"the {role} {spell(point)} {fault}")
    return x, y


def cell_fault(model: GridModel, cell: Cell) -> str | None:
    """Why the robot cannot be in the cell, as the end of a sentence; None if it can."""
    grid = model.map
    if not _on_map(model, cell):
        height, width = grid.terrain.shape
        corners = model.states_of(np.array([(x, y) for x in (0, width - 1) for y in (0, height - 1)]))
        span = f"{spell(corners.min(axis=0))} to {spell(corners.max(axis=0))}"
        return f"is off the map {grid.name}, whose {grid.size} cells lie within {span}"
    if not grid.terrain[cell[::-1]]:
        nearest = spell(model.snap(model.states_of(np.array([cell])))[0])
        kinds = "a wall, unknown space" if model.metric else "a wall"
        return f"is on a blocked cell of {grid.name} ({kinds}, or within robot_radius); {nearest} is free"
    return None


def spell(point: Any) -> str:
    """A point as the user would type it."""
    return ",".join(f"{round(float(value), 6):.12g}" for value in point)


def _on_map(model: GridModel, cell: Cell) -> bool:
    height, width = model.moves.shape
    return bool(0 <= cell[0] < width and 0 <= cell[1] < height)
