"""States as 64-bit keys.

Tables compare keys, never states. Among ten million states, the chance that any two share a key is
three in a million.
"""

import math
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats, Ints, inlined, lean

# States often lie exactly between two multiples of the resolution (cell centres such as 0.05 and
# 0.15). Rounding a little off the half keeps their last bits from deciding which cell they get.
_HALF = 0.500001


@inlined
def mix(key: int, number: int) -> int:
    """Fold a number into a key."""
    # Without the JIT, Python's own integers would grow and never wrap.
    mixed: Any = (np.int64(key) + np.int64(number) + 1) * -0x61C8864680B583EB
    mixed ^= (mixed >> 32) & 0xFFFFFFFF
    mixed *= 0x2545F4914F6CDD1D
    return mixed ^ ((mixed >> 29) & 0x7FFFFFFFF)  # type: ignore[no-any-return]


@inlined
def key_of(states: Floats, row: int, lattice: Floats) -> int:
    """The key of `states[row]`. `lattice` (2, D) holds cells per unit, and cells per period or 0."""
    key = 0
    for axis in range(states.shape[1]):
        cell = math.floor(states[row, axis] * lattice[0, axis] + _HALF)
        if lattice[1, axis] > 0:
            cell %= int(lattice[1, axis])
        key = mix(key, cell)
    return key


def keys_of(states: Floats, lattice: Floats) -> Ints:
    """(B, D) -> (B,)."""
    _write_keys(states, lattice, keys := np.empty(len(states), np.int64))
    return keys


def combine(keys: Ints, numbers: Ints) -> Ints:
    """(B,), and (B,) or (B, N) -> (B,) keys of tuples, such as a state with a goal or an action."""
    numbers = np.ascontiguousarray(numbers if numbers.ndim == 2 else numbers[:, None], np.int64)
    _fold(combined := np.array(keys, np.int64), numbers)
    return combined


def with_every_action(keys: Ints, actions: int) -> Ints:
    """(B,) -> (B, A) keys of each state's pairs."""
    return combine(keys.repeat(actions), np.arange(len(keys) * actions) % actions).reshape(len(keys), actions)


def goal_keys(goals: Floats) -> Ints:
    """(B, G) -> (B,). Goals count as one only when they are equal."""
    bits = np.add(goals, 0.0, dtype=np.float64, order="C").view(np.int64)  # adding zero turns -0.0 into 0.0
    _fold(keys := np.zeros(len(goals), np.int64), bits)
    return keys


def keys_with_goals(states: Floats, lattice: Floats, goals: Floats) -> Ints:
    """(B, D), (B, G) -> (B,)."""
    return combine(keys_of(states, lattice), goal_keys(goals))


@lean
def _write_keys(states: Floats, lattice: Floats, keys: Ints) -> None:
    for row in range(len(states)):
        keys[row] = key_of(states, row, lattice)


@lean
def _fold(keys: Ints, numbers: Ints) -> None:
    for row in range(len(keys)):
        for column in range(numbers.shape[1]):
            keys[row] = mix(keys[row], numbers[row, column])
