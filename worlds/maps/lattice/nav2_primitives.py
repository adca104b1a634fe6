"""Reads the JSON file of Nav2's lattice primitive generator."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from reprlib import repr as brief
from typing import Annotated, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, FailFast, Field, ValidationError

from raycmax.common.errors import InputError
from raycmax.common.text import StrPath, file_error, line_at, odd_space_hint
from raycmax.worlds.maps.lattice.primitives import (
    MAX_HEADINGS,
    MAX_POSES,
    Primitive,
    PrimitiveSet,
    angles_fault,
    primitive_fault,
)

_Number = Annotated[float, Field(ge=-1e9, le=1e9)]
_Entry = TypeVar("_Entry")
_List = Annotated[list[_Entry], FailFast()]  # only the first fault is reported, and there may be millions
_Place = Sequence[str | int]
_BETWEEN = re.compile(r"[\s,:]*")
_OFF_CENTRE = 0.05
"""In cells. The generator rounds to five decimals."""


class _Part(BaseModel):
    """Only the keys that planning needs; the others are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class _Metadata(_Part):
    grid_resolution: float = Field(ge=1e-6, le=1e6)
    heading_angles: _List[Annotated[float, Field(ge=-7, le=7)]] = Field(min_length=1, max_length=MAX_HEADINGS)
    num_of_headings: int | None = None


class _Trajectory(_Part):
    start_angle_index: int = Field(ge=0)
    end_angle_index: int = Field(ge=0)
    poses: _List[tuple[_Number, _Number, _Number]] = Field(min_length=1, max_length=MAX_POSES)


class _File(_Part):
    lattice_metadata: _Metadata
    primitives: _List[_Trajectory] = Field(min_length=1)


def parse_nav2_primitives(path: StrPath, text: str) -> PrimitiveSet:
    def error(place: _Place, cause: str) -> InputError:
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
        return file_error(path, _line_of(text, place), f"{name or 'the top level'}: {cause}")

    try:
        file = _File.model_validate(json.loads(text))
    except json.JSONDecodeError as fault:
        cause = f"this is not valid JSON: {fault.msg}{odd_space_hint(text)}"
        raise file_error(path, fault.lineno, cause) from None
    except ValidationError as faults:
        first = faults.errors()[0]
        wanted = "it should be an object" if first["type"] == "model_type" else first["msg"].lower()
        cause = "it is missing" if first["type"] == "missing" else f"{wanted}; found {brief(first['input'])}"
        raise error(first["loc"], cause) from None
    except (RecursionError, ValueError):
        raise file_error(path, None, "the JSON is nested too deeply, or has too long a number") from None

    metadata = file.lattice_metadata
    resolution, angles = metadata.grid_resolution, np.array(metadata.heading_angles)
    if metadata.num_of_headings not in (None, len(angles)):
        raise error(["lattice_metadata", "num_of_headings"], f"heading_angles lists {len(angles)}")
    if wrong := angles_fault(angles):
        raise error(["lattice_metadata", "heading_angles"], wrong)
    primitives, counts = [], Counter[int]()
    for index, trajectory in enumerate(file.primitives):
        for key in ("start_angle_index", "end_angle_index"):
            if getattr(trajectory, key) >= len(angles):
                raise error(["primitives", index, key], f"there are only {len(angles)} headings, from 0")
        heading = trajectory.start_angle_index
        poses = np.array([(0, 0, angles[heading]), *trajectory.poses])  # the file leaves the start out
        x, y = map(round, end := poses[-1, :2] / resolution)
        if np.abs(end - (x, y)).max() > _OFF_CENTRE:
            raise error(["primitives", index], f"it ends between the cells of grid_resolution {resolution:g}")
        primitives.append(Primitive(heading, (x, y, trajectory.end_angle_index), poses))
        if wrong := primitive_fault(primitives[-1], resolution, angles, counts[heading]):
            raise error(["primitives", index], wrong)
        counts[heading] += 1
    return PrimitiveSet(resolution, angles, tuple(primitives), str(path))


def _line_of(text: str, place: _Place) -> int:
    """Where the value at `place` begins in valid JSON, or else the innermost value that should hold it."""
    decoder = json.JSONDecoder()

    def skip(at: int) -> int:
        return _BETWEEN.match(text, at).end()  # type: ignore[union-attr]

    start = skip(0)
    for part in place:
        at, index = skip(start + 1), 0
        while text[start] in "[{" and text[at] not in "]}":
            key, end = decoder.raw_decode(text, at) if text[start] == "{" else (index, at)
            if key == part:
                start = skip(end)
                break
            at, index = skip(decoder.raw_decode(text, skip(end))[1]), index + 1
        else:
            break
    return line_at(text, start)
