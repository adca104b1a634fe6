"""Numba's dispatcher, made to compile less, and to say when it does."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from numba import types
from numba.core.event import Listener, register
from numba.core.registry import CPUDispatcher

from raycmax.common.kernel_cache import KernelCache

_OPTIONS = {"nopython": True, "error_model": "numpy", "boundscheck": None}
_NO_ENTRIES = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_PATIENCE = 1.0
"""Seconds of compiling, after which a process says what it is waiting for."""
_log = logging.getLogger(__name__)


class _Notice(Listener):  # type: ignore[misc]
    """Numba tells of each compilation that no cache has answered."""

    def __init__(self) -> None:
        self._spent, self._began, self._depth, self.given = 0.0, 0.0, 0, False

    def on_start(self, event: Any) -> None:
        if not (self._depth or isinstance(event.data["dispatcher"], Kernel)):
            return
        self._began, self._depth = self._began if self._depth else time.perf_counter(), self._depth + 1
        if not self.given and self._spent + time.perf_counter() - self._began > _PATIENCE:
            self.given = True
            _log.warning(
                "Compiling what this run needs, once for this install. `raycmax compile` does it all ahead."
            )

    def on_end(self, event: Any) -> None:
        if self._depth == 1:
            self._spent += time.perf_counter() - self._began
        self._depth = max(self._depth - 1, 0)


register("numba:compile", NOTICE := _Notice())


class Kernel(CPUDispatcher):  # type: ignore[misc]
    @classmethod
    def of(cls, function: Callable[..., Any], options: dict[str, Any]) -> Self:
        kernel = cls(function, targetoptions=_OPTIONS | {"nogil": True} | options)
        with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
            kernel._cache = KernelCache(function)
        return kernel

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile it anew for each constant that another kernel passes."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._step if self.targetoptions.get("forceinline") else self)

    @cached_property
    def _step(self) -> Self:
        """What other kernels call. Its entry from Python would take longer to compile than the step
        itself."""
        if self.targetoptions.get("no_cpython_wrapper"):
            return self
        return type(self)(self.py_func, targetoptions=self.targetoptions | _NO_ENTRIES)
