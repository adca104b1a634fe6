"""Reads a circuit as F1TENTH's come: a ROS map, and beside it the centre line in NAME_centerline.csv."""

import csv
import math
import re
from pathlib import Path

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.text import file_error, read_text
from raycmax.worlds.maps.grid_model import spell
from raycmax.worlds.maps.reading import read_drawn_map
from raycmax.worlds.race.circuit import Circuit

_SAME_PLACE = 1e-3
_MOST_KIBIBYTES = 8 << 10
_COMMENT = re.compile(r"#(?![A-Z]).*")  # a spreadsheet's #REF! is none
_NUMBER = re.compile(r"\W*\d")  # or something that was meant as one


def read_circuit(path: Path) -> Circuit:
    grid = read_drawn_map(path, "blocked")
    if grid.frame is None:
        raise file_error(path, None, "the race needs a map in metres: a ROS .yaml file")
    # The maps of f1tenth_racetracks are called NAME_map.yaml.
    files = [path.with_name(f"{name}_centerline.csv") for name in (path.stem, path.stem.removesuffix("_map"))]
    if (file := next(filter(Path.exists, files), None)) is None:
        raise file_error(path, None, f"the race needs its centre line beside it, as x, y in {files[0].name}")
    points, lines = read_centre_line(file)
    reach = math.hypot(*grid.terrain.shape) * grid.cell_size
    if (far := np.abs(points - (grid.frame.x, grid.frame.y)).max(axis=1) > reach).any():
        cause = f"{spell(points[far.argmax()])} is far off {path.name}; x and y should be in metres"
        raise file_error(file, lines[far.argmax()], cause)
    circuit = Circuit(grid, points)
    if not (fits := circuit.fits(np.column_stack([circuit.line, circuit.headings]))).all():
        place = circuit.line[fits.argmin()]
        cause = (
            f"the car does not fit on the centre line at {spell(place.round(2))} of {path.name}{grid.hint}"
        )
        line = lines[np.linalg.norm(points - place, axis=1).argmin()]
        raise file_error(file, line, f"{cause}; the points should go once round the track, in order")
    return circuit


def read_centre_line(path: Path) -> tuple[Floats, list[int]]:
    """(N, 2) from the first two columns, and the line of each. Headers, comments and repeats are left out."""
    points: list[tuple[float, float]] = []
    lines = []
    for number, text in enumerate(read_text(path, _MOST_KIBIBYTES).split("\n"), 1):
        cells = _cells(_COMMENT.sub("", text))
        try:
            x, y = map(float, cells[:2])
        except ValueError:
            if not any(cells) or not (points or any(map(_NUMBER.match, cells))):
                continue
            x = y = math.nan
        if not (math.isfinite(x) and math.isfinite(y)):
            raise file_error(
                path, number, f"it should begin with x and y in metres, not {text.strip()!r:.80}"
            )
        if not points or math.dist(points[-1], (x, y)) > _SAME_PLACE:
            points.append((x, y))
            lines.append(number)
    if len(points) > 1 and math.dist(points[0], points[-1]) <= _SAME_PLACE:
        del points[-1], lines[-1]
    if len(points) < 3:
        raise file_error(path, None, f"a centre line needs 3 rows of x, y or more, but it has {len(points)}")
    return np.array(points), lines


def _cells(text: str) -> list[str]:
    """A comma that does not part the cells is a decimal one."""
    delimiter = next((mark for mark in ";\t," if mark in text.strip()), " ")
    cells = next(
        csv.reader([text.strip()[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
    )
    return [cell.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-") for cell in cells]
