"""Remembering a costly model's successors, within a bound on memory."""

import copy
import weakref
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property, partial
from typing import Any, TypeGuard

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import InputError
from raycmax.planner.model.adapters.table_model import TableModel
from raycmax.planner.model.checked_model import build_model, builds_model, successors_of
from raycmax.planner.model.wrapper import ModelWrapper

DEFAULT_MEGABYTES = 64.0
_ENTRY_OVERHEAD = 400
"""Bytes that Python needs for one entry besides its numbers."""

Successors = tuple[Array, Floats]
Entry = tuple[np.dtype[Any], bytes]
"""One state's answer as a record, since joining bytes is many times quicker than stacking small arrays."""


class SuccessorCache:
    """Drops the states that were asked for longest ago. A copy, or a pickle, starts empty.

    States are compared bit for bit, so an answer is always the one that the model gave for that very state.
    """

    epoch = 0
    """Raising it empties every cache of the process. A model may reach another's cache through a closure
    or a global, so no search for the ones that an edit concerns could find them all."""

    def __init__(self, megabytes: float) -> None:
        if not (isinstance(megabytes, int | float | np.number) and megabytes >= 0):
            raise InputError(f"the cache's size must be 0 or more megabytes, not {megabytes!r}")
        self.megabytes = megabytes
        self._lender: weakref.ref[Any] | None = None
        self._loan = 0.0
        self.hits = self.misses = 0
        self.bytes_held = self.clearings = 0
        self._held: OrderedDict[bytes, Entry] = OrderedDict()
        self._held_since = SuccessorCache.epoch

    @property
    def _entries(self) -> OrderedDict[bytes, Entry]:
        """Emptied by whoever uses it next, since another thread may be in the middle of that now."""
        if self._held_since != SuccessorCache.epoch:
            self._held, self._held_since, self.bytes_held = OrderedDict(), SuccessorCache.epoch, 0
        return self._held

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: bytes) -> bool:
        return key in self._entries

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.megabytes,)

    def clear(self) -> None:
        """Call this after changing the model. It also empties the caches of any models inside that one."""
        self.clearings += 1
        SuccessorCache.epoch += 1
        self._entries.clear()

    def borrow(self, lender: Any, megabytes: float) -> None:
        """Grow up to this size while `lender` lives, which would else fill a second cache."""
        self._lender, self._loan = weakref.ref(lender), megabytes

    def successors(self, states: Array, compute: Callable[[Array], Successors]) -> Successors:
        """(B, D) -> (B, A, D), (B, A). `compute` gets each state that is not held, once, in one batch."""
        if not (self.megabytes and len(states)):
            self.misses += len(states)
            return compute(states)
        keys = keys_of(states)
        found = self.recall(keys)
        missing = {key: row for row, key in enumerate(keys) if key not in found}
        self.hits += len(keys) - len(missing)
        self.misses += len(missing)
        if missing:
            found |= self.store([*missing], compute(states[[*missing.values()]]))
        return stacked(found, keys)

    def recall(self, keys: Iterable[bytes]) -> dict[bytes, Entry]:
        """Those that it holds."""
        entries = self._entries
        found = {key: entry for key in keys if (entry := entries.get(key))}
        for key in found:
            entries.move_to_end(key)
        return found

    def store(self, keys: list[bytes], batch: Successors) -> dict[bytes, Entry]:
        """Take in the model's answer for these states, and return it state by state."""
        layout = _layout(batch[0].dtype, batch[0].shape[1:])
        records = np.empty(len(keys), layout)
        records["next_states"], records["costs"] = batch
        found = {key: (layout, data) for key, data in zip(keys, _rows(records), strict=True)}
        entries = self._entries
        for key, entry in found.items():
            if key not in entries:
                entries[key] = entry
                self.bytes_held += _size(key, entry)
        room = 1e6 * max(self.megabytes, self._loan if self._lender and self._lender() else 0)
        while self.bytes_held > room:
            self.bytes_held -= _size(*entries.popitem(last=False))
        return found


@cache
def _layout(numbers: np.dtype[Any], shape: tuple[int, ...]) -> np.dtype[Any]:
    return np.dtype([("next_states", numbers, shape), ("costs", np.float64, shape[:1])])


def _rows(array: Array, prefix: bytes = b"") -> list[bytes]:
    data, size = array.tobytes(), array[:1].nbytes
    return [prefix + data[start : start + size] for start in range(0, len(data), size or 1)]


def keys_of(states: Array) -> list[bytes]:
    return _rows(states, states.dtype.str.encode())


def stacked(found: Mapping[bytes, Entry], keys: list[bytes]) -> Successors:
    layouts, rows = zip(*map(found.__getitem__, keys), strict=True)
    if layouts.count(layouts[0]) == len(layouts):
        parts = [np.frombuffer(b"".join(rows), layouts[0])]
    else:  # the model has answered with integers for some, and floats for others
        parts = list(map(np.frombuffer, rows, layouts))
    next_states, costs = (np.concatenate([part[name] for part in parts]) for name in ("next_states", "costs"))
    return next_states, costs


def ask(model: Any, states: Array) -> Successors:
    """The model's answer, checked for its shape, and in the number type that it had."""
    next_states, costs, integer = successors_of(model, states)
    return next_states.astype(np.int64) if integer else next_states, costs


def _size(key: bytes, entry: Entry) -> int:
    return len(key) + len(entry[1]) + _ENTRY_OVERHEAD


class CachingModel(ABC):
    """The base of models that have a cache of their own."""

    cache: SuccessorCache

    def successors(self, states: Array) -> Successors:
        """(B, D) -> next states (B, A, D) and costs (B, A)."""
        return self.cache.successors(np.asarray(states), self._compute)

    @abstractmethod
    def _compute(self, states: Array) -> Successors:
        """`successors` without the cache."""


def answers_from_cache(model: Any) -> TypeGuard[CachingModel]:
    """Whether `model.cache` holds its very answers: not if a subclass or a wrapper may alter them."""
    method = getattr(model.successors, "__func__", None)
    return isinstance(model, CachingModel) and method is CachingModel.successors


class CachedModel(CachingModel, ModelWrapper):
    """Any model, with its successors cached. All its other members are passed through."""

    def __init__(self, model: Any, megabytes: float = DEFAULT_MEGABYTES) -> None:
        self.model = build_model(model)
        self.cache = SuccessorCache(megabytes)

    def _compute(self, states: Array) -> Successors:
        if self.cache.megabytes and answers_from_cache(self.model):  # this cache takes the place of that one
            return self.model._compute(states)
        return ask(self.model, states)


def drop_cached_answers(model: Any) -> None:
    """The model may have been edited since it was last asked."""
    SuccessorCache.epoch += 1
    parts = [model]
    for part in parts:
        members = getattr(part, "__dict__", {})
        if isinstance(part, TableModel):  # its heuristic and its compiled form are derived from its tables
            for name, member in vars(TableModel).items():
                if isinstance(member, cached_property):
                    members.pop(name, None)
        held = [each for each in members.values() if isinstance(each, TableModel | ModelWrapper)]
        parts += [each for each in held if all(each is not known for known in parts)]


def without_cache(model: Any) -> Any:
    """The same model, or function that builds one, computing every successor anew. For benchmarks."""
    if builds_model(model):
        return partial(_build_without_cache, model)
    if isinstance(model, ModelWrapper):
        model = copy.copy(model)
        model.model = without_cache(model.model)
    if isinstance(getattr(model, "cache", None), SuccessorCache):
        model = copy.copy(model)
        model.cache = SuccessorCache(0)
    return model


def _build_without_cache(build: Callable[[], Any]) -> Any:
    return without_cache(build())
