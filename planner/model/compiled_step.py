"""A model whose `step` is compiled with Numba, as a kernel can call it."""

from functools import lru_cache
from typing import Any

import numba
from numba.core.errors import TypingError
from numba.core.types import CompileResultWAP
from numba.extending import is_jitted

from raycmax.common.arrays import Floats

_ROWS = numba.float64[:, ::1]
_SIGNATURE = numba.boolean(_ROWS, _ROWS, _ROWS, numba.float64[::1])


def compiled_step(step: Any) -> Any:
    """`(states, controls, reached, costs)`, which writes the last two and returns whether it could; or None.

    It is passed by its address, so that one cached kernel serves every model.
    """
    return _wrapped(step) if is_jitted(step) else None


@lru_cache(maxsize=16)
def _wrapped(step: Any) -> Any:
    def call(states: Floats, controls: Floats, reached: Floats, costs: Floats) -> bool:
        try:
            ends, prices = step(states.copy(), controls.copy())
        except Exception:  # no error can pass an address, so the call is made again from Python
            return False
        if ends.shape != reached.shape or prices.shape != costs.shape:
            return False
        for row in range(len(costs)):
            costs[row] = prices[row]
            for axis in range(reached.shape[1]):
                reached[row, axis] = ends[row, axis]
        return True

    try:
        return CompileResultWAP(numba.njit(_SIGNATURE)(call).overloads[_SIGNATURE.args])
    except TypingError:  # it gives lists, say
        return None
