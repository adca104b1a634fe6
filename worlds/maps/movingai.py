"""Reads the .map and .scen files of the Moving AI Lab's pathfinding benchmarks."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from reprlib import repr as brief
from typing import Any

import numpy as np

from raycmax.common.text import StrPath, file_error, line_at, read_text, shortened, with_plain_spaces
from raycmax.worlds.maps.grid_map import BLOCKED, GROUND, SWAMP, WATER, GridMap, check_size
from raycmax.worlds.maps.scanning import filled_lines

_LETTERS = {".": GROUND, "G": GROUND, "@": BLOCKED, "O": BLOCKED, "T": BLOCKED, "S": SWAMP, "W": WATER}
_TO_TERRAIN = bytes(_LETTERS.get(chr(code).upper(), BLOCKED) for code in range(256))
_ANY_CASE = "".join(_LETTERS) + "".join(_LETTERS).lower()
_NO_LETTER = re.compile(f"[^{_ANY_CASE}]")
_LINE = re.compile(r"\s*+(.+)")
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")
_ROW_NUMBERS = ("width", "height", "start x", "start y", "goal x", "goal y")
_BATCH = 1000  # of rows in one match, whose memory grows with their number
_PLAIN_ROWS = re.compile(
    r"(?:\s*+[0-9]{1,18}+[ \t]++(?![+-]?[0-9]++\s)\S++(?:[ \t]++[+-]?[0-9]{1,18}+){6}"
    rf"[ \t]++[0-9]++\.?[0-9]*+[ \t]*+\n){{0,{_BATCH}}}"
)
"""A run of scenario rows that need no closer look."""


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
    text = with_plain_spaces(read_text(path)) + "\n"
    width, height, start = _read_header(path, text)
    whole_row, end = rf"(?:\s*+[{_ANY_CASE}]{{{width}}}[ \t]*+(?=\n))", start
    for first in range(0, height, _BATCH):
        if not (rows := re.compile(f"{whole_row}{{1,{min(_BATCH, height - first)}}}").match(text, end)):
            break
        end = rows.end()
    codes = text[start:end].encode().translate(_TO_TERRAIN, b" \t\n")
    count, after = len(codes) // width, _LINE.match(text, end)
    if not after and count == height:
        return GridMap(np.frombuffer(codes, np.uint8).reshape(height, width), name=str(path))
    if not after:
        cause = f"the file ends after {count} of {height} rows"
    elif count == height:
        cause = f"there are {len(filled_lines(text[start:]))} rows, but the height is {height}"
    elif stray := _NO_LETTER.search(row := after[1].rstrip()):
        cause = f"{stray[0]!r} at x = {stray.start()} is not a terrain letter ({' '.join(_LETTERS)})"
    else:
        cause = f"the row has {len(row)} cells, but the width is {width}"
    raise file_error(path, line_at(text, after.end() if after else end), cause)


def _read_header(path: StrPath, text: str) -> tuple[int, int, int]:
    """The width, the height and where the header ends."""
    given: dict[str, int] = {}
    end = 0
    while found := _LINE.match(text, end):
        line, end = found[1].rstrip(), found.end()
        number = line_at(text, end)
        match line.lower().split(maxsplit=1):
            case ["type" | "height" | "width" as key, _] if key in given:
                raise file_error(path, number, f"the {key} is given twice")
            case ["type", "octile"]:
                given["type"] = 0
            case ["height" | "width" as side, value]:
                if not _WHOLE_NUMBER.fullmatch(value) or int(value) < 1:
                    cause = f"the {side} should be a whole number above 0, not {brief(value)}"
                    raise file_error(path, number, cause)
                given[side] = int(value)
                check_size(path, number, given.get("width", 1), given.get("height", 1))
            case ["map"]:
                for side in ("height", "width"):
                    if side not in given:
                        raise file_error(path, number, f"the header gives no {side}")
                return given["width"], given["height"], end
            case _:
                expected = "'type octile', 'height H', 'width W' and 'map'"
                raise file_error(path, number, f"a MovingAI map starts with {expected}, not {brief(line)}")
    if not end:
        raise file_error(path, None, "the file is empty")
    raise file_error(path, line_at(text, end), "the file ends before the line 'map'")


class Scenario(Sequence[ScenarioRow]):
    """The rows of a checked .scen file. Each is parsed when it is asked for, since most uses take a few."""

    def __init__(self, path: StrPath, text: str) -> None:
        self._path, self._lines, self._filled = path, text.split("\n"), filled_lines(text)

    def __len__(self) -> int:
        return len(self._filled)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        line = int(self._filled[index])
        return _read_row(self._path, line + 1, self._lines[line].strip())


def read_scenario(path: StrPath) -> Sequence[ScenarioRow]:
    """Read a .scen file, which has at least one row."""
    text = read_text(path) + "\n"
    if (first := _LINE.match(text)) and (line := first[1].rstrip()).lower().startswith("version"):
        if not re.fullmatch(r"version\s++1(\.0*+)?", line, re.IGNORECASE):
            raise file_error(
                path, line_at(text, first.end()), f"only 'version 1' is known, not {brief(line)}"
            )
        text = text[: first.start(1)] + text[first.end() :]
    number, end = 1, 0
    while odd := _LINE.match(text, _PLAIN_ROWS.match(text, end).end()):  # type: ignore[union-attr]
        number, end = number + text.count("\n", end, odd.end()), odd.end()
        _read_row(path, number, odd[1].rstrip())
    if not (scenario := Scenario(path, text)):
        raise file_error(path, None, "the scenario has no rows")
    return scenario


def _read_row(path: StrPath, number: int, line: str) -> ScenarioRow:
    # Counted from both ends, since spaces may stand for tabs and also be in the map's name.
    head, *tail = line.rsplit(maxsplit=7)
    bucket, *name = head.split(maxsplit=1)
    if not name:
        expected = f"bucket, map, {', '.join(_ROW_NUMBERS)}, length"
        raise file_error(path, number, f"a row has 9 fields ({expected}), but this has {len(tail) + 1}")
    if _WHOLE_NUMBER.fullmatch(name[0].rsplit(maxsplit=1)[-1]):
        count = len(line.split(maxsplit=99))
        raise file_error(path, number, f"a row has 9 fields, but this has {count}{' or more' * (count > 99)}")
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
    name = PureWindowsPath(shortened(row.map_name, 4096))  # splits at both kinds of slash
    for candidate in (name.name, name.as_posix()):
        if os.path.isfile(path := Path(scen).parent / candidate):
            return path
    raise file_error(scen, row.line, f"its map {name.name!r} is not beside it; say where it is with map")
