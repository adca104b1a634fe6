"""Reads an SBPL environment over (x, y, heading): a .cfg file."""

import logging
import re
from reprlib import repr as brief

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.text import StrPath, file_error, read_text
from raycmax.worlds.maps.grid_map import GROUND, MAX_SIDE, Frame, GridMap, check_size
from raycmax.worlds.maps.lattice.cost_map import CostMap, Speeds
from raycmax.worlds.maps.lattice.tokens import Tokens

logger = logging.getLogger(__name__)

_PLAIN_ROW = re.compile(r"[0-9 \t]*")
_COST = re.compile(r"\+?0*([0-9]{1,3})(\.0*)?")


def read_sbpl_map(path: StrPath) -> CostMap:
    """The first row is y = 0, and the corner of cell (0, 0) is the origin."""
    tokens = Tokens(path, read_text(path))
    tokens.key("discretization(cells)")
    width, height = (tokens.whole(f"the {side}", 1, MAX_SIDE**2) for side in ("width", "height"))
    check_size(path, tokens.line, width, height)
    if tokens.skips("NumThetaDirs"):  # the primitives say that too
        tokens.whole("NumThetaDirs", 1)
    wall = tokens.whole_at("obsthresh", 1, 255)
    inscribed = tokens.whole_at("cost_inscribed_thresh", 1, 255)
    circumscribed = max(0, tokens.whole_at("cost_possibly_circumscribed_thresh", -1, 255))
    cell_size = tokens.number_at("cellsize(meters)", 1e-6, 1e6)
    speeds = Speeds(
        tokens.number_at("nominalvel(mpersecs)", 1e-6, 1e6),
        tokens.number_at("timetoturn45degsinplace(secs)", 0, 1e6),
    )
    task = _read_pose(tokens, "start"), _read_pose(tokens, "end")
    tokens.key("environment")
    costs = _read_costs(tokens, width, height)
    terrain = (costs < min(wall, inscribed)) * np.uint8(GROUND)
    grid = GridMap(terrain, Frame(0.0, 0.0, 0.0, cell_size), str(path))
    return CostMap(grid, costs, 1.0, wall, inscribed, circumscribed, speeds, task)


def _read_pose(tokens: Tokens, role: str) -> Floats:
    tokens.key(f"{role}(meters,rads)")
    return np.array([tokens.number(f"the {role}'s {axis}") for axis in ("x", "y", "angle")])


def _read_costs(tokens: Tokens, width: int, height: int) -> Array:
    """(H, W) uint8. Like SBPL, this lets rows be wrapped or joined, and ignores further ones."""
    rows = [(_read_row(tokens, line), tokens.line) for line in tokens.remaining_lines()]
    if sum(len(row) for row, _ in rows) != width * height:
        for row, line in rows:
            if len(row) != width:
                raise file_error(tokens.path, line, f"the row has {len(row)} cells, but the width is {width}")
        if len(rows) < height:
            raise tokens.error(f"the file ends after {len(rows)} of {height} rows")
        logger.warning(
            "%s, line %d: the height is %d, so the rows from here on are ignored",
            *(tokens.path, rows[height][1], height),
        )
    return np.concatenate([row for row, _ in rows])[: width * height].reshape(height, width)


def _read_row(tokens: Tokens, line: str) -> Array:
    if _PLAIN_ROW.fullmatch(line) and (row := np.fromstring(line, np.float64, sep=" ")).max() <= 255:
        return row.astype(np.uint8)
    costs = []
    for word in line.split():
        if not (match := _COST.fullmatch(word)) or int(match[1]) > 255:
            raise tokens.error(f"a cell's cost should be a whole number from 0 to 255, not {brief(word)}")
        costs.append(int(match[1]))
    return np.array(costs, np.uint8)
