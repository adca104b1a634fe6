"""Reads the .map and .scen files of the Moving AI Lab's pathfinding benchmarks."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from reprlib import repr as brief

import numpy as np

from raycmax.common.text import StrPath, file_error, numbered_lines
from raycmax.worlds.maps.grid_map import BLOCKED, GROUND, SWAMP, WATER, GridMap, check_size

_LETTERS = {".": GROUND, "G": GROUND, "@": BLOCKED, "O": BLOCKED, "T": BLOCKED, "S": SWAMP, "W": WATER}
_TO_TERRAIN = bytes(_LETTERS.get(chr(code).upper(), BLOCKED) for code in range(256))
_NO_LETTER = re.compile(f"[^{''.join(_LETTERS)}]", re.IGNORECASE | re.ASCII)
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")
_ROW_NUMBERS = ("width", "height", "start x", "start y", "goal x", "goal y")


@dataclass(frozen=True)
class ScenarioRow:
    """One query. Points are (column, row), and `size` is the map's (width, height)."""

    line: int
    map_name: str
    size: tuple[int, int]
    start: tuple[int, int]
    goal: tuple[int, int]
    length: float
    """The published optimal cost."""


def read_movingai_map(path: StrPath) -> GridMap:
    """Read a .map file. Cell (0, 0) is its top left."""
    lines = numbered_lines(path)
    width, height, header_length = _read_header(path, lines)
    rows = lines[header_length:]
    for number, row in rows[:height]:
        if stray := _NO_LETTER.search(row):
            cause = f"{stray[0]!r} at x = {stray.start()} is not a terrain letter ({' '.join(_LETTERS)})"
            raise file_error(path, number, cause)
        if len(row) != width:
            raise file_error(path, number, f"the row has {len(row)} cells, but the width is {width}")
    if len(rows) < height:
        raise file_error(path, lines[-1][0], f"the file ends after {len(rows)} of {height} rows")
    if len(rows) > height:
        raise file_error(path, rows[height][0], f"there are {len(rows)} rows, but the height is {height}")
    codes = "".join(row for _, row in rows).encode("ascii").translate(_TO_TERRAIN)
    return GridMap(np.frombuffer(codes, np.uint8).reshape(height, width), name=str(path))


def _read_header(path: StrPath, lines: list[tuple[int, str]]) -> tuple[int, int, int]:
    """The width, the height and the number of header lines."""
    sides: dict[str, int] = {}
    for count, (number, line) in enumerate(lines, start=1):
        match line.lower().split(maxsplit=1):
            case ["type", "octile"]:
                pass
            case ["height" | "width" as side, value]:
                if not _WHOLE_NUMBER.fullmatch(value) or int(value) < 1:
                    cause = f"the {side} should be a whole number above 0, not {brief(value)}"
                    raise file_error(path, number, cause)
                if side in sides:
                    raise file_error(path, number, f"the {side} is given twice")
                sides[side] = int(value)
                check_size(path, number, sides.get("width", 1), sides.get("height", 1))
            case ["map"]:
                for side in ("height", "width"):
                    if side not in sides:
                        raise file_error(path, number, f"the header gives no {side}")
                return sides["width"], sides["height"], count
            case _:
                expected = "'type octile', 'height H', 'width W' and 'map'"
                raise file_error(path, number, f"a MovingAI map starts with {expected}, not {brief(line)}")
    if not lines:
        raise file_error(path, None, "the file is empty")
    raise file_error(path, lines[-1][0], "the file ends before the line 'map'")


def read_scenario(path: StrPath) -> list[ScenarioRow]:
    """Read a .scen file, which has at least one row."""
    lines = numbered_lines(path)
    if lines and lines[0][1].lower().startswith("version"):
        number, line = lines.pop(0)
        if not re.fullmatch(r"version\s+1(\.0*)?", line, re.IGNORECASE):
            raise file_error(path, number, f"only 'version 1' is known, not {brief(line)}")
    if not lines:
        raise file_error(path, None, "the scenario has no rows")
    return [_read_row(path, number, line) for number, line in lines]


def _read_row(path: StrPath, number: int, line: str) -> ScenarioRow:
    # Counted from both ends, since spaces may stand for tabs and also be in the map's name.
    head, *tail = line.rsplit(maxsplit=7)
    bucket, *name = head.split(maxsplit=1)
    if not name:
        expected = f"bucket, map, {', '.join(_ROW_NUMBERS)}, length"
        raise file_error(path, number, f"a row has 9 fields ({expected}), but this has {len(tail) + 1}")
    if _WHOLE_NUMBER.fullmatch(name[0].split()[-1]):
        raise file_error(path, number, f"a row has 9 fields, but this has {len(line.split())}")
    for field, value in zip(("bucket", *_ROW_NUMBERS), (bucket, *tail[:-1]), strict=True):
        if not _WHOLE_NUMBER.fullmatch(value):
            raise file_error(path, number, f"the {field} should be a whole number, not {brief(value)}")
    try:
        length = float(tail[-1])
    except ValueError:
        raise file_error(path, number, f"the length should be a number, not {brief(tail[-1])}") from None
    width, height, start_x, start_y, goal_x, goal_y = map(int, tail[:-1])
    return ScenarioRow(number, name[0], (width, height), (start_x, start_y), (goal_x, goal_y), length)


def scenario_map(scen: StrPath, row: ScenarioRow) -> Path:
    """The map that a row names. Its folder is often the publisher's, so look beside the scenario first."""
    name = PureWindowsPath(row.map_name)  # splits at both kinds of slash
    for candidate in (name.name, name.as_posix()):
        if os.path.isfile(path := Path(scen).parent / candidate):
            return path
    raise file_error(scen, row.line, f"its map {name.name!r} is not beside it; say where it is with map")
