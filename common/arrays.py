"""Names for array types, and the decorator that compiles inner loops."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

unsigned: Any = np.uint64
"""For an index in a hot loop: Numba would test a signed one for counting from the end."""

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    from numba import config

    from raycmax.common.kernel import Kernel

    return _interpreted(function) if config.DISABLE_JIT else cast(Function, Kernel.of(function, options))


def _interpreted(function: Function) -> Function:
    """As in compiled code, a record's fields are attributes, and overflow and division by 0 are silent."""

    def as_records(value: Any) -> Any:
        plain = isinstance(value, np.ndarray) and value.dtype.type is np.void
        return value.view((np.record, value.dtype)) if plain else value

    @wraps(function)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*map(as_records, arguments))

    return cast(Function, run)


def compiled(function: Function) -> Function:
    """Compile with Numba on first use, and cache the machine code where a folder can be written."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """`compiled`, for a step of an inner loop that allocates nothing.

    Counting references to its array arguments would cost more than the step itself. Arrays that the caller
    passes in, and plain loops, also compile many times sooner than NumPy's functions do.
    """
    return _compile(function, forceinline=True, _nrt=False)


def lean(function: Function) -> Function:
    """As `inlined`, for a step that is too large to be compiled again in each of its callers."""
    return _compile(function, _nrt=False, no_cfunc_wrapper=True)


def vectorised(function: Function) -> Function:
    """As `lean`, on finite numbers only, which lets minima be taken several at a time."""
    return _compile(function, _nrt=False, fastmath={"nnan", "ninf", "nsz", "contract"})


def summing(function: Function) -> Function:
    """As `inlined`, where a sum may be taken in any order, and so several terms at a time."""
    return _compile(function, forceinline=True, _nrt=False, fastmath={"reassoc", "contract"})


def compiled_for(signature: Any, function: Function) -> Function:
    """`compiled`, at once and for one signature. Calls skip the search for a matching one."""
    dispatcher: Any = _compile(function)
    return cast(Function, dispatcher.compile(signature))
