"""What a search knows at one moment, in parts that can be broadcast one by one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Growing(ABC):
    """A part that changes a little at a time, and so travels as a base plus additions."""

    @abstractmethod
    def split(self) -> tuple[Any, Any]:
        """The base and all additions since. Each stays the same object for as long as it is current."""

    @classmethod
    @abstractmethod
    def join(cls, base: Any, additions: Any) -> Self:
        """Rebuild the part from `split`'s result, whose arrays may be read-only."""


@dataclass(frozen=True)
class Snapshot:
    """Named parts: weights, normalisers, KD-trees, tables.

    A part is either `Growing` or never modified, so one that is the same object as in the last
    version need not be sent again. Equal versions from one driver have equal contents.
    """

    version: int = 0
    parts: Mapping[str, Any] = field(default_factory=dict)


Job = Callable[[Any, Snapshot, Item], Result]
"""A picklable `job(model, snapshot, item)` that changes neither the model nor the snapshot."""


class Pool(Protocol):
    """Runs jobs next to a copy of the model."""

    def map(self, job: Job[Item, Result], items: Sequence[Item], snapshot: Snapshot) -> list[Result]:
        """One result for each item, in the items' order."""

    def close(self) -> None:
        """End whatever the pool started."""
