"""A growing array of records, found by key, and its frozen editions."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.recfunctions import require_fields

from raycmax.common.arrays import Array, Bools, Ints, inlined, lean
from raycmax.planner.snapshot import Growing

_FIRST_CAPACITY = 64


@inlined
def row_of(slots: Array, key: int) -> int:
    """The row stored under `key`, or -1. `slots` (2ⁿ, 2) holds keys and rows, with linear probing."""
    mask = len(slots) - 1
    slot = key & mask
    while slots[slot, 1] >= 0 and slots[slot, 0] != key:
        slot = (slot + 1) & mask
    return int(slots[slot, 1])


@lean
def _find(slots: Ints, keys: Ints, rows: Ints) -> None:
    for index in range(len(keys)):
        rows[index] = row_of(slots, keys[index])


@lean
def _insert(slots: Ints, keys: Ints, size: int, rows: Ints) -> int:
    mask = len(slots) - 1
    for index in range(len(keys)):
        key = keys[index]
        slot = key & mask
        while slots[slot, 1] >= 0 and slots[slot, 0] != key:
            slot = (slot + 1) & mask
        if slots[slot, 1] < 0:
            slots[slot, 0], slots[slot, 1] = key, size
            size += 1
        rows[index] = slots[slot, 1]
    return size


class KeyedRows(Growing):
    """Records with the given fields and a `key`, in the order of insertion. New ones are all zero.

    Write only to rows that `edit` has just returned: that is how the workers hear of the change.
    """

    rows: Array
    slots: Ints
    _storage: Array
    _edited: Bools
    _base: Array | None
    _additions: Array | None

    def __init__(self, fields: list[tuple[Any, ...]]) -> None:
        dtype = np.dtype([("key", np.int64), *fields], align=True)
        self.replace(np.zeros(0, dtype))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, field: str) -> Array:
        return self.rows[field]

    def find(self, keys: Ints) -> Ints:
        """The row of each key, or -1, in the keys' shape."""
        _find(self.slots, keys.ravel(), rows := np.empty(keys.size, np.int64))
        return rows.reshape(keys.shape)

    def edit(self, keys: Ints) -> Ints:
        """(B,) -> (B,) rows about to be written, added where they are new."""
        if len(self) + len(keys) > len(self._storage):
            self._allocate(len(self) + len(keys))
        size = _insert(self.slots, keys, len(self), rows := np.empty(len(keys), np.int64))
        self.rows = self._storage[:size]
        self.rows["key"][rows] = keys
        self._edited[rows] = True
        self._additions = None
        return rows

    def keep(self, wanted: Bools | Ints) -> None:
        """Drop all other rows."""
        self.replace(self.rows[wanted])

    def replace(self, rows: Array) -> None:
        """Hold a copy of these records and nothing else."""
        self.rows = rows
        self._edited = np.zeros(0, bool)
        self._base = None
        self._additions = None
        self._allocate(len(rows))

    def _allocate(self, needed: int) -> None:
        size = len(self)
        capacity = max(_FIRST_CAPACITY, 1 << needed.bit_length())
        self._storage = np.zeros(capacity, self.rows.dtype)
        self._storage[:size] = self.rows
        self.rows = self._storage[:size]
        self._edited = np.pad(self._edited, (0, capacity - len(self._edited)))
        self.slots = np.full((2 * capacity, 2), -1, np.int64)
        _insert(self.slots, self.rows["key"].copy(), 0, np.empty(size, np.int64))

    def split(self) -> tuple[Array, Array]:
        if self._additions is None:
            if self._base is None or np.count_nonzero(self._edited) > max(
                _FIRST_CAPACITY, len(self._base) // 8
            ):
                self._base = self.rows.copy()
                self._edited[:] = False
            self._additions = self.rows[self._edited[: len(self)]]
        assert self._base is not None
        return self._base, self._additions

    @classmethod
    def join(cls, base: Array, additions: Array) -> Self:
        table = cls.__new__(cls)
        table.replace(base)
        rows = table.edit(additions["key"].copy())
        table.rows[rows] = additions
        return table

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.replace(require_fields(state["rows"], self.rows.dtype))


class FrozenRows:
    """A table as it was when this was made, which later edits do not change.

    It reads the table itself for as long as that is unedited, so only a reader that outlasts an edit pays
    for a copy.
    """

    def __init__(self, source: KeyedRows) -> None:
        self._source = source
        self.base, self.additions = source.split()

    @property
    def table(self) -> KeyedRows:
        """For reading, and not to be kept."""
        return self._source if self._source._additions is self.additions else self._copy

    @cached_property
    def _copy(self) -> KeyedRows:
        return KeyedRows.join(self.base, self.additions)
