"""Holding BLAS and OpenMP to one thread: the last bits of a product depend on the number of threads."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _libraries(imported_modules: int) -> list[Any]:
    """Scanning takes milliseconds, so it is repeated only after an import, which may load a library."""
    return list(ThreadpoolController().lib_controllers)


class _Limit:
    """Holds one kind of library to one thread for as long as anybody asks."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._holders = 0
        self._before: list[tuple[Any, int]] = []

    def hold(self, libraries: list[Any]) -> None:
        self._holders += 1
        for library in libraries:
            if library.user_api == self._kind and (threads := library.get_num_threads()) not in (1, None):
                self._before.append((library, threads))
                library.set_num_threads(1)

    def release(self) -> None:
        self._holders -= 1
        while self._holders == 0 and self._before:
            library, threads = self._before.pop()
            library.set_num_threads(threads)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.openmp = _Limit("openmp")


# BLAS has one setting for the process, OpenMP one for each thread.
_blas = _Limit("blas")
_thread = _PerThread()
_lock = threading.RLock()


@contextmanager
def one_thread() -> Iterator[None]:
    """Use one BLAS and OpenMP thread inside the block. It may be nested, and entered by several threads."""
    with _lock:
        libraries = _libraries(len(sys.modules))
        _blas.hold(libraries)
        _thread.openmp.hold(libraries)
    try:
        yield
    finally:
        with _lock:
            _thread.openmp.release()
            _blas.release()
