"""Digests of the code and the files that a result depends on, so that it is made again after an edit."""

import ast
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import yaml

from raycmax.common.errors import InputError
from raycmax.common.files import plain
from raycmax.driver.references import source_of

PACKAGE = Path(__file__).parents[1]


def digest(value: Any) -> str:
    """Of bytes, or of a JSON value."""
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True, default=plain).encode()
    return hashlib.sha256(content).hexdigest()[:20]


@cache  # a process goes on running the code that it has loaded, whatever is edited meanwhile
def package_digest() -> str:
    files = [Path(folder, name) for folder, _, names in os.walk(PACKAGE, followlinks=True) for name in names]
    sources = [file for file in files if file.suffix in (".py", ".xml") and file.is_file()]
    return digest({str(file.relative_to(PACKAGE)): digest(file.read_bytes()) for file in sources})


def file_digests(description: Any) -> dict[str, str]:
    """Of the files that the texts in a JSON value name, and of those that these lead to."""
    found: dict[str, str] = {}
    waiting = list(_named_in(description))
    while waiting:
        # A text need not be a path, and a fault in a file is for the run to report.
        with suppress(OSError, ValueError, SyntaxError, yaml.YAMLError):
            path = waiting.pop().resolve()
            if str(path) not in found and path.is_file():
                found[str(path)] = digest(content := path.read_bytes())
                waiting += _needed_by(path, content)
    return found


def _named_in(value: Any) -> Iterator[Path]:
    if isinstance(value, dict | list | tuple):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _named_in(entry)
    elif isinstance(value, str):
        yield Path(os.path.expanduser(value))
        with suppress(InputError):
            if re.fullmatch(r"(?!raycmax\.).+:[^\W\d].*", value) and (source := source_of(value)):
                yield source


def _needed_by(path: Path, content: bytes) -> Iterator[Path]:
    """Where a ROS map's image may be, or the user's modules that a Python file imports."""
    if path.suffix in (".yaml", ".yml") and isinstance(fields := yaml.safe_load(content), dict):
        yield path.parent / str(fields.get("image"))
    for level, names in _imports(content) if path.suffix == ".py" else ():
        for place in path.parents[level - 1 : level] if level else (path.parent, Path.cwd()):
            for name in names:
                place /= name
                yield from filter(Path.exists, (place.with_suffix(".py"), place / "__init__.py"))


@lru_cache(maxsize=256)  # every job of a sweep asks about the same files
def _imports(source: bytes) -> list[tuple[int, list[str]]]:
    """The leading dots and the dotted names of each. The package has a digest of its own."""
    found = [
        (
            getattr(node, "level", 0),
            f"{getattr(node, 'module', None) or ''} {name.name}".replace(".", " ").split(),
        )
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in node.names
    ]
    return [(level, names) for level, names in found if names[0] != "raycmax"]
