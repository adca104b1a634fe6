"""Pickling that carries users' own code along, since the workers may have no way to import it."""

import functools
import importlib.metadata
import io
import json
import pickle
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from raycmax.common.errors import InputError

_CachedFunction = type(functools.cache(len))
_registry_lock = threading.RLock()


@functools.cache
def _library_folders() -> tuple[Path, ...]:
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return tuple(Path(folder).resolve() for folder in folders)


@functools.cache
def _distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


def _is_installed(package: str, path: Path) -> bool:
    if {"site-packages", "dist-packages"} & set(path.parts) or any(
        map(path.is_relative_to, _library_folders())
    ):
        return True
    # Installed in place or into a folder of its own. A user's file may merely share a package's name.
    for distribution in map(importlib.metadata.distribution, _distributions().get(package, ())):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        folder = Path(str(distribution.locate_file(""))).resolve()
        if origin.get("dir_info", {}).get("editable") or path.is_relative_to(folder):
            return True
    return False


@functools.lru_cache(maxsize=4096)
def is_users_own(module: ModuleType) -> bool:
    """Whether `module` is Python source that belongs to no installed package."""
    package = module.__name__.partition(".")[0]
    if package == "raycmax":
        return False
    file = vars(module).get("__file__")
    location = file or next(iter(vars(module).get("__path__", ())), None)
    if location is None:
        top = sys.modules.get(package, module)
        return package not in sys.stdlib_module_names if top is module else is_users_own(top)
    # Some installers fill site-packages with links into a store of their own.
    paths = dict.fromkeys((Path(location).absolute(), Path(location).resolve()))
    return (not file or file.endswith(".py")) and not any(_is_installed(package, path) for path in paths)


def _cache_again(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _code_from(file: str, build: Callable[..., CodeType], arguments: tuple[Any, ...]) -> CodeType:
    return build(*arguments).replace(co_filename=file)


def _pickles_only_arguments(value: Any) -> bool:
    """Gymnasium's MuJoCo environments do, so a change such as another gravity would stay behind."""
    ezpickle = sys.modules.get("gymnasium.utils.ezpickle")
    return ezpickle is not None and type(value).__getstate__ is ezpickle.EzPickle.__getstate__


def _can_be_pickled(value: Any) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:  # a handle may refuse in any way
        return False
    return True


def _built_from(kind: Any, arguments: dict[str, Any]) -> Any:
    built = kind.__new__(kind)
    built.__setstate__(arguments)
    return built


def _overwrite(built: Any, attributes: dict[str, Any]) -> None:
    vars(built).update(attributes)


def _fill_class(fill: Callable[[type, Any], None], cls: type, state: Any) -> None:
    fill(cls, state)


class _MarkingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Routes the state of a class that goes by value through `_fill_class`, for `_ReplyUnpickler` to find."""

    def reducer_override(self, value: Any) -> Any:
        match reduced := super().reducer_override(value):
            case (build, arguments, state, None, None, fill) if isinstance(value, type):
                return build, arguments, state, None, None, functools.partial(_fill_class, fill)
        return reduced


class _Pickler(_MarkingPickler):
    """Has cloudpickle take each of the user's modules that it meets by value."""

    def __init__(self, file: io.BytesIO, protocol: int, shipped: Container[str]) -> None:
        super().__init__(file, protocol)
        self._shipped = shipped
        self.registered: list[ModuleType] = []

    def _goes_by_value(self, module: ModuleType) -> bool:
        return module.__name__.partition(".")[0] not in self._shipped and is_users_own(module)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file's name, which tracebacks need
            return _code_from, (value.co_filename, *self.dispatch_table[CodeType](value))
        if isinstance(value, type | FunctionType | ModuleType | _CachedFunction):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            module = sys.modules.get(name)
            if isinstance(module, ModuleType) and self._goes_by_value(module):
                if isinstance(value, _CachedFunction):  # these would go by name even so
                    return _cache_again, (value.__wrapped__, value.cache_parameters())
                if module.__name__ == name and name not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    self.registered.append(module)
        elif _pickles_only_arguments(value):
            attributes = {name: part for name, part in vars(value).items() if _can_be_pickled(part)}
            return _built_from, (type(value), value.__getstate__()), attributes, None, None, _overwrite
        return super().reducer_override(value)


def pack(value: Any, what: str, fix: str, shipped: Container[str] = ()) -> bytes:
    """Pickle `value` for the workers, or raise an `InputError` with `what` it is and the `fix`.

    `shipped` names the user's modules that the workers can import.
    """
    file = io.BytesIO()
    pickler = _Pickler(file, pickle.HIGHEST_PROTOCOL, shipped)
    with _registry_lock:
        try:
            pickler.dump(value)
        except Exception as error:
            raise InputError(f"{what} cannot be pickled for the workers ({error}); {fix}") from error
        finally:
            # The registry is global, and the user's own pickles should not change.
            for module in pickler.registered:
                cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def pack_reply(value: Any) -> bytes:
    """Pickle `value` for the driver. With protocol 4 every array arrives writable."""
    file = io.BytesIO()
    _MarkingPickler(file, protocol=4).dump(value)
    return file.getvalue()


class _ReplyUnpickler(pickle.Unpickler):
    """A class that went by value returns as itself, but cloudpickle would overwrite its methods with
    copies that no longer see their module's globals."""

    same_process = False
    """Then every class is one that this process has, also those that no module names."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._fill_if_new if found is _fill_class else found

    def _fill_if_new(self, fill: Callable[[type, Any], None], cls: type, state: Any) -> None:
        if not (self.same_process or getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls):
            fill(cls, state)


def unpack_reply(data: bytes, same_process: bool = False) -> Any:
    unpickler = _ReplyUnpickler(io.BytesIO(data))
    unpickler.same_process = same_process
    return unpickler.load()
