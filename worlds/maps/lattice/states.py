"""Between poses in the map's frame and a lattice's (x, y, heading) cells and state numbers."""

import math

import numpy as np

from raycmax.common.arrays import Floats, Ints, compiled, inlined
from raycmax.planner.model.compiled_form import AT_GOAL
from raycmax.worlds.maps.placement import Placement, cell_centre, in_cells

_FAR = 2.0**30  # where NaN and infinite coordinates count as lying, in cells
_HEADER = 11


@compiled
def fractional_cells(poses: Floats, placement: Placement) -> Floats:
    """(B, 3) -> (B, 3) cells from the map's corner, and radians from its x axis."""
    places, turn = np.empty(poses.shape), math.atan2(placement[3], placement[2])
    for row in range(len(poses)):
        x = poses[row, 0] if math.isfinite(poses[row, 2]) else np.nan
        places[row, 0], places[row, 1] = in_cells(x, poses[row, 1], placement, _FAR)
        places[row, 2] = poses[row, 2] - turn
    return places


@compiled
def cells_of(poses: Floats, placement: Placement, yaws: Floats) -> Ints:
    """(B, 3) -> (B, 3) the cells and nearest headings. Points (B, 2) get the heading -1."""
    cells = np.full((len(poses), 3), -1)
    for row in range(len(poses)):
        x, y = in_cells(poses[row, 0], poses[row, 1], placement, _FAR)
        cells[row, 0], cells[row, 1] = math.floor(x), math.floor(y)
        if poses.shape[1] == 3:
            cells[row, 2], least = 0, np.inf
            for heading in range(len(yaws)):
                turn = poses[row, 2] - yaws[heading]
                turn = abs(turn - math.tau * np.rint(turn / math.tau))
                if turn < least:
                    cells[row, 2], least = heading, turn
    return cells


@compiled
def states_of(cells: Ints, placement: Placement, yaws: Floats) -> Floats:
    """(B, 3) -> (B, 3)."""
    states = np.empty(cells.shape)
    for row in range(len(cells)):
        states[row, 0], states[row, 1] = cell_centre(cells[row, 0], cells[row, 1], placement)
        states[row, 2] = yaws[cells[row, 2]]
    return states


def aim_at(
    goal: Ints, radius: float, placement: Placement, yaws: Floats, turning: Floats, ways: Floats
) -> Floats:
    """What `describe` needs. `turning` (N,) and `ways` (H, W) are the two parts of the heuristic."""
    return np.concatenate(
        [[*placement, ways.shape[1], len(yaws), *goal, radius**2], yaws, turning, ways.ravel()]
    )


@inlined
def describe(number: int, aim: Floats, states: Floats, row: int) -> float:
    """See `CompiledModel`. A state's number is (y × W + x) × N + heading."""
    width, headings = int(aim[5]), int(aim[6])
    cell = int((number + 0.5) / aim[6])  # quicker than an integer division
    y = int((cell + 0.5) / aim[5])
    x, heading = cell - y * width, number - cell * headings
    states[row, 0], states[row, 1] = cell_centre(x, y, (aim[0], aim[1], aim[2], aim[3], aim[4]))
    states[row, 2] = aim[_HEADER + heading]
    if (x - aim[7]) ** 2 + (y - aim[8]) ** 2 <= aim[10] and (aim[9] < 0 or aim[9] == heading):
        return AT_GOAL
    return float(aim[_HEADER + 2 * headings + cell] + aim[_HEADER + headings + heading])
