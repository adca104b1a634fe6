"""Between poses in the map's frame and a lattice's (x, y, heading) cells and state numbers."""

import math

import numpy as np

from raycmax.common.arrays import Floats, Ints, compiled, inlined
from raycmax.planner.model.compiled_form import AT_GOAL
from raycmax.worlds.maps.placement import Placement, cell_centre, cell_of

_HEADER = 11


@compiled
def cells_of(poses: Floats, placement: Placement, yaws: Floats) -> Ints:
    """(B, 3) -> (B, 3) the cells and nearest headings. Points (B, 2) get the heading -1."""
    cells = np.full((len(poses), 3), -1)
    for row in range(len(poses)):
        cells[row, 0], cells[row, 1] = cell_of(poses, row, placement)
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
