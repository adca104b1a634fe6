"""Settings from a TOML file, under the flags."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from raycmax.common.errors import InputError
from raycmax.common.settings import SettingError, holds_paths, require_plain
from raycmax.common.text import file_error, odd_space_hint, read_text
from raycmax.common.toml import MAX_KIBIBYTES, parse_toml
from raycmax.worlds.options import listed, parse_assignments

Checked = TypeVar("Checked")
_REFERENCES = {"agent", "network", "plugins"}


def configured(
    check: Callable[[dict[str, Any]], Checked],
    flags: Mapping[str, Any],
    config: Path | None,
    fields: Mapping[str, FieldInfo],
    table: str,
    table_fields: Mapping[str, FieldInfo] | None = None,
) -> Checked:
    """`check` gets both together, with `table` and other tables merged entry by entry.

    Paths in the file count from its folder, and a fault in it gets its name.
    """
    from_file = _parse_toml(config, fields, table, table_fields or {}) if config else {}
    values = {table: {}, **from_file, **flags}
    for name in from_file.keys() & flags.keys():
        if isinstance(entries := from_file[name], dict):
            values[name] = entries | _as_table(name, flags[name])
    values[table] = dict(values[table])
    try:
        for given, own in ((from_file, fields), (values[table], table_fields or {}), (flags, fields)):
            for name in given.keys() & own.keys():
                require_plain(name, own[name], given[name], in_python=given is flags)
        return check(values)
    except SettingError as error:
        if config is None or error.name in flags:
            raise
        raise file_error(config, None, str(error)) from None


def _as_table(name: str, given: Any) -> dict[str, Any]:
    try:
        return dict(given) if isinstance(given, Mapping) else parse_assignments(listed(given))
    except InputError as error:
        raise SettingError(name, f"setting {name}: {error}") from None


def _parse_toml(
    path: Path, fields: Mapping[str, FieldInfo], table: str, table_fields: Mapping[str, FieldInfo]
) -> dict[str, Any]:
    text = read_text(path, MAX_KIBIBYTES)
    try:
        values = with_absolute_paths(parse_toml(text), fields, path.parent)
    except InputError as error:
        raise file_error(path, None, str(error)) from None
    except tomllib.TOMLDecodeError as error:
        raise file_error(path, None, f"not valid TOML: {error}{odd_space_hint(text)}") from None
    if not isinstance(values.setdefault(table, {}), dict):
        raise file_error(path, None, f"{table} should be a table: [{table}]")
    values[table] = with_absolute_paths(values[table], table_fields, path.parent)
    for setting in values.keys() & _REFERENCES:
        values[setting] = _code_below(path.parent, values[setting])
    return values


def _code_below(folder: Path, references: Any) -> Any:
    if isinstance(references, list):
        return [_code_below(folder, reference) for reference in references]
    place, _, name = str(references).rpartition(":")
    return f"{_below(folder, place)}:{name}" if place.endswith(".py") else references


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
    return str(folder / os.path.expanduser(paths)) if isinstance(paths, str) else paths
