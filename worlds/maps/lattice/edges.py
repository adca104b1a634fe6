"""The compiled tests of moves and poses against a map. Places are in cells."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled, inlined, unsigned
from raycmax.planner.model.keys import mix
from raycmax.worlds.maps.lattice.cost_map import FORBIDDEN, CostMap
from raycmax.worlds.maps.lattice.footprint import place, touches
from raycmax.worlds.maps.lattice.moves import Runs

_WINDOW_SLACK = 4


class Floor(NamedTuple):
    """A `CostMap` as the kernels take it."""

    costs: Array
    walls_before: Array
    """(H, W + 1) uint16 running counts along each row, so that a run of any length is one subtraction."""
    wall: int
    inscribed: int
    circumscribed: int

    @classmethod
    def of(cls, ground: CostMap) -> Self:
        walls = np.pad(ground.costs >= ground.wall, ((0, 0), (1, 0)))
        counts = np.cumsum(walls, axis=1, dtype=np.uint16)  # an overflow does no harm to a difference
        return cls(
            np.array(ground.costs, order="C"), counts, ground.wall, ground.inscribed, ground.circumscribed
        )


@inlined
def _span(floor: Floor, cells: Runs, index: int, y: int, first: int, end: int) -> tuple[int, int]:
    """The x from `first` to `end` at which a set lies wholly on the map."""
    (height, width), boxes = floor.costs.shape, cells.boxes
    if y + boxes[index, 1] < 0 or y + boxes[index, 3] >= height:
        return first, first
    low = min(max(first, -boxes[index, 0]), end)
    return low, max(low, min(end, width - boxes[index, 2]))


@inlined
def _fill(row: Array, first: int, count: int, value: int) -> None:
    for x in range(count):
        row[unsigned(first + x)] = value


@inlined
def _count_walls(floor: Floor, cells: Runs, index: int, y: int, first: int, end: int, walls: Array) -> None:
    """Make `walls[x - first]` nonzero where a set about (x, y) meets a wall or leaves the map."""
    low, high = _span(floor, cells, index, y, first, end)
    _fill(walls, 0, end - first, 1)
    _fill(walls, low - first, high - low, 0)
    for run in range(cells.firsts[index], cells.firsts[index + 1] if low < high else 0):
        before = floor.walls_before[y + cells.runs[run, 0]]
        left, right = low + cells.runs[run, 1], low + cells.runs[run, 2]
        for x in range(high - low):
            walls[unsigned(low - first + x)] |= before[unsigned(right + x)] ^ before[unsigned(left + x)]


@inlined
def _price(
    floor: Floor,
    centres: Runs,
    sweeps: Runs,
    end: Ints,
    move: int,
    y: int,
    first: int,
    dearest: Array,
    walls: Array,
) -> None:
    """For one move from a stretch of row `y`: the highest cost under the centre, or FORBIDDEN.

    Whole rows at a time are what lets the CPU take many cells in one instruction.
    """
    count = len(dearest)
    low, high = _span(floor, centres, move, y, first, first + count)
    _fill(dearest, 0, count, FORBIDDEN)
    if low == high:
        return
    _fill(dearest, low - first, high - low, 0)
    for run in range(centres.firsts[move], centres.firsts[move + 1]):
        costs = floor.costs[y + centres.runs[run, 0]]
        for offset in range(low + centres.runs[run, 1], low + centres.runs[run, 2]):
            for x in range(high - low):
                at = unsigned(low - first + x)
                dearest[at] = max(dearest[at], costs[unsigned(offset + x)])
    _count_walls(floor, sweeps, move, y, first, first + count, walls)
    here, there, arrival = floor.costs[y], floor.costs[y + end[1]], low + end[0]
    wall, inscribed, near = np.uint8(floor.wall), np.uint8(floor.inscribed), np.uint8(floor.circumscribed)
    for x in range(high - low):
        at = unsigned(low - first + x)
        barred = max(here[unsigned(low + x)], there[unsigned(arrival + x)]) >= wall
        barred |= (dearest[at] >= inscribed) | ((dearest[at] >= near) & (walls[at] != 0))
        dearest[at] = np.uint8(FORBIDDEN) if barred else dearest[at]


@compiled
def dearest_cells(floor: Floor, centres: Runs, sweeps: Runs, ends: Ints, cells: Ints) -> Array:
    """(B, 3) x, y and heading -> (B, A) uint8: each move's highest cost under the centre, or FORBIDDEN."""
    actions = ends.shape[1]
    dearest, walls = np.empty((len(cells), actions), np.uint8), np.empty(1, np.uint16)
    for row in range(len(cells)):
        x, y, heading = cells[row, 0], cells[row, 1], cells[row, 2]
        for action in range(actions):
            move, one = heading * actions + action, dearest[row][action : action + 1]
            _price(floor, centres, sweeps, ends[heading, action], move, y, x, one, walls)
    return dearest


@compiled
def sort_into_kinds(floor: Floor, centres: Runs, sweeps: Runs, ends: Ints) -> tuple[Array, Array]:
    """Each state's kind (H, W, N) int32, and each kind's `dearest_cells` and heading (K, A + 1) uint8."""
    (height, width), (headings, actions) = floor.costs.shape, ends.shape[:2]
    kinds, found = np.empty((height, width, headings), np.int32), np.empty((width, actions + 1), np.uint8)
    dearest, walls = np.empty((actions, width), np.uint8), np.empty(width, np.uint16)
    changes, known = np.empty(width, np.uint8), {0: 0}
    known.clear()
    for y in range(height):
        for heading in range(headings):
            if len(known) + width > len(found):
                found = np.concatenate((found, found))
            _fill(changes, 0, width, 0)
            for action in range(actions):
                row = dearest[action]
                _price(
                    floor,
                    centres,
                    sweeps,
                    ends[heading, action],
                    heading * actions + action,
                    y,
                    0,
                    row,
                    walls,
                )
                for x in range(width - 1):
                    changes[x + 1] |= row[x + 1] ^ row[x]
            _name_kinds(dearest, changes, heading, known, found, kinds[y])
    return kinds, found[: len(known)]


@compiled
def _name_kinds(dearest: Array, changes: Array, heading: int, known: Any, found: Array, kinds: Array) -> None:
    kind = 0
    for x in range(len(changes)):
        if changes[x] or not x:
            key = mix(0, heading)
            for action in range(len(dearest)):
                key = mix(key, np.int64(dearest[action, x]))  # type: ignore[arg-type]
            if key not in known:
                kind = len(known)
                known[key], found[kind, -1] = kind, heading
                for action in range(len(dearest)):
                    found[kind, action] = dearest[action, x]
            kind = known[key]
        kinds[x, heading] = kind


@inlined
def _centre_rests(floor: Floor, x: int, y: int) -> bool:
    on_map = 0 <= y < floor.costs.shape[0] and 0 <= x < floor.costs.shape[1]
    return bool(on_map and floor.costs[y, x] < min(floor.wall, floor.inscribed))


@compiled
def states_fit(floor: Floor, bodies: Runs, cells: Ints) -> Bools:
    """(B, 3) x, y and heading -> (B,): the robot can rest there."""
    fit, walls = np.zeros(len(cells), np.bool_), np.empty(1, np.uint16)
    for row in range(len(cells)):
        x, y = cells[row, 0], cells[row, 1]
        if _centre_rests(floor, x, y):
            _count_walls(floor, bodies, cells[row, 2], y, x, x + 1, walls)
            fit[row] = floor.costs[y, x] < floor.circumscribed or walls[0] == 0
    return fit


@compiled
def poses_fit(floor: Floor, corners: Floats, radius: float, outer: float, poses: Floats) -> Bools:
    """The same for any poses (B, 3), in cells from the map's corner and radians from its x axis."""
    fit, turned = np.zeros(len(poses), np.bool_), np.empty_like(corners)
    for row in range(len(poses)):
        x, y = math.floor(poses[row, 0]), math.floor(poses[row, 1])
        fit[row] = _centre_rests(floor, x, y)
        if fit[row] and outer > 0 and floor.costs[y, x] >= floor.circumscribed:
            place(corners, poses[row, 2], turned)
            fit[row] = _is_clear(floor, turned, radius, outer, poses[row, 0], poses[row, 1])
    return fit


@inlined
def _is_clear(floor: Floor, turned: Floats, radius: float, outer: float, at_x: float, at_y: float) -> bool:
    height, width = floor.costs.shape
    first, end = math.floor(at_x - outer), math.floor(at_x + outer) + 1
    for y in range(math.floor(at_y - outer), math.floor(at_y + outer) + 1):
        on_map = 0 <= y < height
        if (
            on_map
            and first >= 0
            and end <= width
            and floor.walls_before[y, first] == floor.walls_before[y, end]
        ):
            continue
        for x in range(first, end):
            solid = not (on_map and 0 <= x < width) or floor.costs[y, x] >= floor.wall
            # A little more lenient than the sweep, so that rounding never fails a move that is allowed.
            if solid and touches(turned, radius, x + 0.5 - at_x, y + 0.5 - at_y, 0.5 - 1e-3):
                return False
    return True


def meet_marks(marked: Bools, entered: Runs, actions: int, cells: Ints) -> Bools:
    """(H, W), (B, 3) -> (B, A): the move enters a marked cell."""
    met, reach = np.zeros((len(cells), actions), np.bool_), int(np.abs(entered.boxes).max())
    order = np.lexsort((cells[:, :2] // (_WINDOW_SLACK + 1)).T)
    _meet_marks(marked, entered, reach, cells, order, met)
    return met


@compiled
def _meet_marks(marked: Bools, entered: Runs, reach: int, cells: Ints, order: Ints, met: Bools) -> None:
    """Counts the marks along the rows about a state once, for all its moves and for the states near it."""
    (height, width), actions, side = marked.shape, met.shape[1], 2 * (reach + _WINDOW_SLACK) + 1
    before = np.zeros((side, side + 1), np.uint16)
    left, top, marks = -(2**40), -(2**40), 0
    for row in order:
        x, y = cells[row, 0] - left, cells[row, 1] - top
        if not (reach <= x < side - reach and reach <= y < side - reach):
            x = y = side // 2
            left, top, marks = cells[row, 0] - x, cells[row, 1] - y, 0
            for line in range(side):
                count, on_map = 0, 0 <= top + line < height
                for column in range(side):
                    if on_map and 0 <= left + column < width:
                        count += marked[unsigned(top + line), unsigned(left + column)]
                    before[line, column + 1] = count
                marks += count
        for action in range(actions if marks else 0):
            move, runs = cells[row, 2] * actions + action, entered.runs
            for run in range(entered.firsts[move], entered.firsts[move + 1]):
                line = unsigned(y + runs[run, 0])
                if before[line, unsigned(x + runs[run, 1])] != before[line, unsigned(x + runs[run, 2])]:
                    met[row, action] = True
                    break
