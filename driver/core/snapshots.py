"""The driver alone makes snapshots, and numbers them."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from raycmax.planner.snapshot import Snapshot

_versions = count(1)
"""Shared by all agents, since equal versions from one driver must have equal contents."""


class Snapshots:
    def __init__(self) -> None:
        self._sources: list[Callable[[], Mapping[str, Any]]] = []

    def include(self, parts: Callable[[], Mapping[str, Any]]) -> None:
        """Every later snapshot holds what `parts` then gives."""
        self._sources.append(parts)

    def take(self, **overrides: Any) -> Snapshot:
        parts: dict[str, Any] = {}
        for source in self._sources:
            parts.update(source())
        return Snapshot(next(_versions), parts | overrides)
