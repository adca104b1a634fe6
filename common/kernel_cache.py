"""Numba's cache of machine code, made to notice changes in what a kernel calls, and to bear a bad disk."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(
    rb"^(?:from raycmax\.([\w.]+) import (\([^)]*|.*)|import raycmax\.([\w.]+))", re.MULTILINE
)
_log = logging.getLogger(__name__)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba itself looks only at the kernel's own file, although callees and constants are compiled in."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _Entries(self._cache_file, stamp_of(Path(function.__code__.co_filename)))

    def save_overload(self, signature: Any, code: Any) -> None:
        try:
            super().save_overload(signature, code)
        except OSError as error:
            _warn_once(error.strerror)


class _Entries:
    """Each holds its own stamp and key: Numba writes the index first, so after a failed or a concurrent
    write that may point to other code."""

    def __init__(self, files: Any, stamp: str) -> None:
        self.files = files
        files._source_stamp = files._source_stamp, stamp

    def load(self, key: Any) -> Any:
        try:
            stamp, saved_key, code = self.files.load(key)
        except Exception:  # missing, or damaged in any of pickle's ways
            return None
        return code if (stamp, saved_key) == (self.files._source_stamp, key) else None

    def save(self, key: Any, code: Any) -> None:
        entry = self.files._source_stamp, key, code
        try:
            self.files.save(key, entry)
        except OSError:
            raise
        except Exception:  # a damaged index
            self.flush()
            self.files.save(key, entry)

    def flush(self) -> None:
        self.files.flush()


@cache
def _warn_once(cause: str | None) -> None:
    _log.warning("compiled code cannot be cached (%s), so the next start will compile it again", cause)


@cache
def stamp_of(source: Path) -> str:
    """Of a file and the package's files that it imports at its top level, directly or not."""
    found, waiting = {source}, [source]
    while waiting:
        new = _read(waiting.pop())[1] - found
        found |= new
        waiting += new
    return hashlib.sha256(b"".join(sorted({_read(path)[0] for path in found}))).hexdigest()


@cache
def _read(source: Path) -> tuple[bytes, frozenset[Path]]:
    """Its digest and its imports. Parsing it would take longer than loading the machine code."""
    try:
        text = source.read_bytes()
    except OSError:  # a notebook's cell, which Numba's own stamp covers
        return b"", frozenset()
    files = []
    for origin, names, whole in _IMPORT.findall(text):
        module = _ROOT.joinpath(*(origin or whole).decode().split("."))
        if module.is_dir():
            files += [module / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names.decode()))]
        else:
            files.append(module.with_suffix(".py"))
    return hashlib.sha256(text).digest(), frozenset(files)
