"""The optional form of a model that the fully compiled search reads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints
from raycmax.planner.model.checked_model import REQUIRED_METHODS

AT_GOAL = -1.0


@dataclass(frozen=True)
class CompiledModel:
    """What a model's optional `compiled()` returns. It must agree with the model's methods.

    The S states are numbered from 0. States whose edges are alike share one of N kinds.
    """

    kinds: Array
    """(S,) int32."""
    offsets: Array
    """(N, A) int32, what each action adds to the number."""
    costs: Floats
    """(N, A)"""
    numbers_of: Callable[[Floats], Ints]
    """(B, D) -> (B,), below 0 for a state that is not exactly one of the S."""
    aim: Callable[[Floats], Floats]
    """A goal (G,) -> the vector that `describe` needs for it."""
    describe: Callable[[int, Floats, Floats, int], float]
    """A Numba function `(number, aim, states, row)`, which writes the state to `states[row]` and returns
    its heuristic, or `AT_GOAL`."""

    @classmethod
    def of_table(cls, next_states: Array, costs: Floats, *functions: Any) -> Self:
        """From the next state's number (S, A) and the cost (S, A) of each pair."""
        numbers = np.arange(len(costs), dtype=np.int32)
        offsets = np.ascontiguousarray(next_states - numbers[:, None], np.int32)
        return cls(numbers, offsets, np.ascontiguousarray(costs, np.float64), *functions)


def has_compiled_form(model: Any) -> bool:
    """Whether `model.compiled()` speaks for it: not if a subclass has overridden one of its methods.

    A model declines by setting its `compiled` to None. No model has one under NUMBA_DISABLE_JIT, since the
    compiled search calls `describe` by the address of its machine code.
    """
    kind: type = type(model)
    return (
        _class_is_compiled(kind) and vars(model).keys().isdisjoint(REQUIRED_METHODS) and bool(model.compiled)
    )


@cache
def _class_is_compiled(kind: type) -> bool:
    from numba import config

    if config.DISABLE_JIT:
        return False
    owner = next((cls for cls in kind.__mro__ if "compiled" in vars(cls)), None)
    return owner is not None and all(
        getattr(kind, name, None) is getattr(owner, name, None) for name in REQUIRED_METHODS
    )
