"""Find users' code from `module:name` or `file.py:name`."""

import importlib
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from raycmax.common.errors import InputError
from raycmax.common.import_path import search_also
from raycmax.common.settings import unknown_name
from raycmax.common.text import file_error


def absolute(reference: str) -> str:
    """The same reference, valid from any working folder where it names a file."""
    place, _, name = reference.rpartition(":")
    return f"{Path(os.path.expanduser(place)).resolve()}:{name}" if place.endswith(".py") else reference


def resolve(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise InputError(f"{reference!r} should look like my_file.py:name or my_module:name")
    try:
        module = _from_file(Path(os.path.expanduser(place))) if place.endswith(".py") else _from_name(place)
    except SyntaxError as error:
        advice = "; save it as UTF-8" * ("null bytes" in error.msg)
        raise file_error(error.filename or place, error.lineno, error.msg + advice) from None
    if not hasattr(module, name):
        defined = [
            key for key, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__
        ]
        raise InputError(f"{place}: {unknown_name('name', name, defined)}")
    return getattr(module, name)


def source_of(reference: str) -> Path | None:
    """The file that a reference leads into."""
    place = reference.rpartition(":")[0]
    file = place if place.endswith(".py") else getattr(_from_name(place), "__file__", None)
    return Path(file) if file else None


def resolve_function(reference: str) -> Any:
    if not callable(found := resolve(reference)):
        raise InputError(f"{reference} must be a function or a class, not a {type(found).__name__}")
    return found


def require_call(function: Any, fault: str, /, *arguments: Any, **keywords: Any) -> None:
    """Tell arguments that do not fit from a `TypeError` inside the function."""
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        raise InputError(f"{fault}: {error}") from None


def _from_name(name: str) -> ModuleType:
    search_also(Path.cwd())
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{name!r} is neither a module's name nor a file that ends in .py")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InputError(f"there is no module {name!r}, installed or in the working folder") from None


def _from_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    path = path.resolve()
    name = "".join(letter if letter.isalnum() else "_" for letter in path.stem)
    search_also(path.parent)
    while _file_of(name) not in (None, str(path)):
        name += "_"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _file_of(name: str) -> str | None:
    """The file that `import name` gives: "" for a module without one, None if there is no such module."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) or ""
    spec = importlib.util.find_spec(name)
    return None if spec is None else spec.origin or ""
