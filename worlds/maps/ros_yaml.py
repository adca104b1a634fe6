"""Reads the YAML half of a ROS 1 or Nav2 map."""

from difflib import get_close_matches
from reprlib import repr as brief
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from raycmax.common.settings import unknown_name
from raycmax.common.text import StrPath, file_error, read_text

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
    absent = [key for key in MapDescription.model_fields if key not in values]
    for key in values:
        if key not in MapDescription.model_fields and get_close_matches(key.lower(), absent, cutoff=0.75):
            raise file_error(path, lines[key], str(unknown_name("key", key, absent)))
    try:
        description = MapDescription.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        if key not in values:
            raise file_error(path, None, f"the key {key!r} is missing") from None
        cause = "should be [x, y, yaw]" if key == "origin" else fault["msg"].split(maxsplit=1)[1]
        raise file_error(path, lines[key], f"{key} is {brief(values[key])}, but {cause}") from None
    if description.free_thresh > description.occupied_thresh:
        raise file_error(path, lines["free_thresh"], "free_thresh is above occupied_thresh")
    return description, lines


def _read_keys(path: StrPath) -> tuple[dict[str, Any], dict[str, int]]:
    # ROS's parser takes tabs between values, and PyYAML does not.
    text = read_text(path).replace("\t", " ")
    try:
        # Nodes keep their lines, and leave values as text: PyYAML's own rules would not read 5e-2.
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        cause = ", ".join(part for part in (error.context, error.problem) if part)
        raise file_error(path, mark.line + 1 if mark else None, f"this is not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise file_error(path, line, f"this is not valid YAML: {error.reason}") from None
    except (RecursionError, ValueError, OverflowError):
        raise file_error(path, None, "this is not valid YAML: too deep, or a wrong escape") from None
    if not isinstance(root, yaml.MappingNode):
        raise file_error(path, None, "a ROS map has lines such as 'image: map.pgm' and 'resolution: 0.05'")
    values: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for key_node, node in root.value:
        key, line = _scalar(key_node), key_node.start_mark.line + 1
        value = (
            [_scalar(item) for item in node.value] if isinstance(node, yaml.SequenceNode) else _scalar(node)
        )
        if key is None:
            continue
        if values.get(key, value) != value:
            raise file_error(path, line, f"{key} was already given another value on line {lines[key]}")
        values[key], lines[key] = value, line
    return values, lines


def _scalar(node: yaml.Node) -> str | None:
    return str(node.value) if isinstance(node, yaml.ScalarNode) else None
