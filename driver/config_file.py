"""Settings from a TOML file, under the flags."""

import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from raycmax.driver.flags import holds_paths
from raycmax.planner.settings import SettingError
from raycmax.worlds.text import file_error, read_text

Checked = TypeVar("Checked")


def configured(
    check: Callable[[dict[str, Any]], Checked],
    flags: Mapping[str, Any],
    config: Path | None,
    fields: Mapping[str, FieldInfo],
    table: str,
) -> Checked:
    """`check` gets both together, with `table` merged entry by entry. A fault in the file gets its line."""
    text = read_text(config) if config else ""
    from_file = _parse_toml(config, text, fields, table) if config else {}
    try:
        return check({**from_file, **flags, table: {**from_file.get(table, {}), **flags.get(table, {})}})
    except SettingError as error:
        if config is None or error.name in flags:
            raise
        place = re.search(rf"""^[ \t]*\[?["']?{re.escape(error.name)}["']?\s*[=\].]""", text, re.MULTILINE)
        raise file_error(config, place and text.count("\n", 0, place.start()) + 1, str(error)) from None


def _parse_toml(path: Path, text: str, fields: Mapping[str, FieldInfo], table: str) -> dict[str, Any]:
    try:
        values = with_absolute_paths(tomllib.loads(text), fields, path.parent)
    except tomllib.TOMLDecodeError as error:
        raise file_error(path, None, f"not valid TOML: {error}") from None
    if not isinstance(values.get(table, {}), dict):
        raise file_error(path, None, f"{table} should be a table: [{table}]")
    for setting in ("agent", "network"):
        place, _, name = str(values.get(setting, "")).rpartition(":")
        if place.endswith(".py"):
            values[setting] = f"{path.parent / place}:{name}"
    return values


def with_absolute_paths(
    values: Mapping[str, Any], fields: Mapping[str, FieldInfo], folder: Path
) -> dict[str, Any]:
    """The settings that hold paths, as seen from `folder`."""
    return {
        name: _below(folder, value) if name in fields and holds_paths(fields[name]) else value
        for name, value in values.items()
    }


def _below(folder: Path, paths: Any) -> Any:
    if isinstance(paths, list | tuple):
        return [_below(folder, path) for path in paths]
    return str(folder / Path(paths).expanduser()) if isinstance(paths, str) else paths
