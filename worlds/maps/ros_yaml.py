"""Reads the YAML half of a ROS 1 or Nav2 map."""

import logging
import re
from difflib import get_close_matches
from reprlib import repr as brief
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from raycmax.common.settings import unknown_name
from raycmax.common.text import StrPath, file_error, read_text
from raycmax.common.yaml_nodes import yaml_nodes

logger = logging.getLogger(__name__)

_MAX_KIBIBYTES = 128
_NAN = re.compile(r"[+-]?\.?nan(\(ind\))?", re.IGNORECASE)  # as C++ libraries and YAML spell it

# Wide enough for UTM coordinates, and narrow enough that float64 tells neighbouring cells apart.
_Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]


class MapDescription(BaseModel):
    """The keys that map_server reads. Like it, this ignores the others."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    image: str = Field(min_length=1)
    resolution: float = Field(ge=1e-6, le=1e6)
    origin: tuple[_Coordinate, _Coordinate, _Coordinate]
    negate: bool
    occupied_thresh: float = Field(ge=0, le=1)
    free_thresh: float = Field(ge=0, le=1)
    mode: Annotated[Literal["trinary", "scale", "raw"], BeforeValidator(lambda mode: str(mode).lower())] = (
        "trinary"
    )


def read_description(path: StrPath) -> tuple[MapDescription, dict[str, int]]:
    """The file's values, and the line of each key."""
    values, lines = _read_keys(path)
    _check_other_keys(path, lines)
    origin = values.get("origin")
    if isinstance(origin, list) and len(origin) == 3 and _NAN.fullmatch(origin[2] or ""):
        logger.warning(
            "%s, line %d: the origin's yaw is not a number, and is taken as 0", path, lines["origin"]
        )
        origin[2] = "0"
    try:
        description = MapDescription.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        if key not in values:
            raise file_error(path, None, f"the key {key!r} is missing") from None
        cause = fault["msg"].split(maxsplit=1)[1]
        if key == "origin":
            whole = isinstance(origin, list) and len(origin) == 3
            part = ("x", "y", "yaw")[int(fault["loc"][1])] if whole else None
            cause = f"its {part} {cause}" if part else "should be [x, y, yaw]"
        raise file_error(path, lines[key], f"{key} is {brief(values[key])}, but {cause}") from None
    if description.free_thresh > description.occupied_thresh:
        raise file_error(path, lines["free_thresh"], "free_thresh is above occupied_thresh")
    return description, lines


def _check_other_keys(path: StrPath, lines: dict[str, int]) -> None:
    """Owners add keys of their own, so one is an error only where it stands for a key that is needed."""
    fields = MapDescription.model_fields
    absent = [key for key in fields if key not in lines]
    others = [key for key in lines if key not in fields]
    hint = ""
    for key in others:
        for meant in get_close_matches(key.lower(), absent, n=1, cutoff=0.75):
            if fields[meant].is_required():
                raise file_error(path, lines[key], str(unknown_name("key", key, [meant])))
            hint = f"; if {key!r} is meant as {meant!r}, rename it"
    if others:
        logger.warning(
            "%s, line %d: unknown keys are ignored: %s%s", path, lines[others[0]], brief(others), hint
        )


def _read_keys(path: StrPath) -> tuple[dict[str, Any], dict[str, int]]:
    root = yaml_nodes(read_text(path, _MAX_KIBIBYTES), path)
    if not isinstance(root, yaml.MappingNode):
        raise file_error(path, None, "a ROS map has lines such as 'image: map.pgm' and 'resolution: 0.05'")
    values: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for key_node, node in root.value:
        key, line = _scalar(key_node), key_node.start_mark.line + 1
        if key not in MapDescription.model_fields:
            if key is not None:
                lines.setdefault(key, line)
            continue
        value = (
            [_scalar(item) for item in node.value] if isinstance(node, yaml.SequenceNode) else _scalar(node)
        )
        if values.get(key, value) != value:
            raise file_error(path, line, f"{key} was already given another value on line {lines[key]}")
        values[key], lines[key] = value, line
    return values, lines


def _scalar(node: yaml.Node) -> str | None:
    return str(node.value) if isinstance(node, yaml.ScalarNode) else None
