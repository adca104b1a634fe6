"""Reads an SBPL environment over (x, y, heading): a .cfg file."""

import logging
from reprlib import repr as brief

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.text import StrPath, file_error, read_text
from raycmax.worlds.maps.grid_map import GROUND, MAX_SIDE, Frame, GridMap, check_size
from raycmax.worlds.maps.lattice.cost_map import CostMap, Speeds
from raycmax.worlds.maps.lattice.tokens import Tokens
from raycmax.worlds.maps.scanning import filled_lines, whole_numbers

logger = logging.getLogger(__name__)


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
    text, first_line = tokens.rest(), tokens.line or 1
    costs, begin_line, fault, end = whole_numbers(encoded := text.encode(), 255)
    if fault:
        cause = f"a cell's cost should be a whole number from 0 to 255, not {brief(fault)}"
        raise file_error(tokens.path, first_line + encoded.count(b"\n", 0, end), cause)
    if len(costs) != width * height:
        lengths = np.diff(np.flatnonzero(np.append(begin_line, True)))
        lines = first_line + filled_lines(text)
        if (wrong := lengths != width).any():
            cause = f"the row has {lengths[wrong.argmax()]} cells, but the width is {width}"
            raise file_error(tokens.path, lines[wrong.argmax()], cause)
        if len(lines) < height:
            cause = f"the file ends after {len(lines)} of {height} rows"
            raise file_error(tokens.path, lines.max(initial=first_line), cause)
        logger.warning(
            "%s, line %d: the height is %d, so the rows from here on are ignored",
            *(tokens.path, lines[height], height),
        )
    return costs[: width * height].astype(np.uint8).reshape(height, width)
