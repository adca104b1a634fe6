"""Snapshots on their way from the driver to the actors. Only what has changed travels."""

import pickle
import time
from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import count
from typing import Any

import ray

from raycmax.planner.snapshot import Growing, Snapshot
from raycmax.workers.interface import Meter
from raycmax.workers.pickling import pack

Layout = dict[str, tuple[int, ...]]
"""Each part's pieces, by key: the part itself, or a `Growing` part's class, base and additions."""

Manifest = tuple[int, Layout, dict[int, Any]]
"""A version, its layout and each piece's object ref: all that a blank actor needs."""


def _pieces(part: Any) -> tuple[Any, ...]:
    return (type(part), *part.split()) if isinstance(part, Growing) else (part,)


def _assemble(pieces: list[Any]) -> Any:
    return pieces[0] if len(pieces) == 1 else pieces[0].join(*pieces[1:])


@dataclass(frozen=True)
class Edition:
    """A snapshot as it was when a job was handed in. Its pieces stay in the store while it is held."""

    version: int
    layout: Layout
    values: dict[int, Any]
    refs: dict[int, Any]

    @property
    def manifest(self) -> Manifest:
        return self.version, self.layout, self.refs

    def snapshot(self) -> Snapshot:
        """What an actor would make of it, for a job that has to run in the driver."""
        parts = {name: _assemble([self.values[key] for key in keys]) for name, keys in self.layout.items()}
        return Snapshot(self.version, parts)


class Publisher:
    """The driver's side. It owns every ref, so that no lost actor takes one with it."""

    def __init__(self, meter: Meter, shipped: Container[str]) -> None:
        self._meter = meter
        self._shipped = shipped
        self._keys = count()
        self._latest = Edition(0, {}, {}, {})

    def publish(self, snapshot: Snapshot, put: Callable[[bytes], Any]) -> Edition:
        """`put` the pieces that the last snapshot did not have."""
        start = time.perf_counter()
        # Holding the values keeps their ids from being reused.
        known = {id(value): key for key, value in self._latest.values.items()}
        edition = Edition(snapshot.version, {}, {}, {})
        for name, part in snapshot.parts.items():
            pieces = _pieces(part)
            for piece in pieces:
                if id(piece) not in known:
                    what = f"the snapshot's part {name!r}"
                    data = pack(piece, what, "build it from arrays and plain objects", self._shipped)
                    known[id(piece)] = key = next(self._keys)
                    edition.refs[key] = put(data)
                    self._meter.snapshot_bytes += len(data)
                elif (key := known[id(piece)]) not in edition.refs:
                    edition.refs[key] = self._latest.refs[key]
                edition.values[key] = piece
            edition.layout[name] = tuple(known[id(piece)] for piece in pieces)
        self._latest = edition
        self._meter.broadcast_seconds += time.perf_counter() - start
        return edition

    def forget(self) -> None:
        self._latest = Edition(0, {}, {}, {})


class Subscriber:
    """An actor's side. It keeps copies, which pin nothing and are as writable as the driver's arrays.

    Numba would compile its kernels a second time for the store's read-only views.
    """

    def __init__(self) -> None:
        self._pieces: dict[int, Any] = {}
        self._parts: dict[tuple[int, ...], Any] = {}

    def receive(self, manifest: Manifest) -> Snapshot:
        version, layout, refs = manifest
        pieces = {key: self._pieces[key] for key in refs if key in self._pieces}
        if missing := [key for key in refs if key not in pieces]:
            fetched = ray.get([refs[key] for key in missing])
            pieces.update(zip(missing, map(pickle.loads, fetched), strict=True))
        self._pieces = pieces
        self._parts = {
            keys: self._parts[keys] if keys in self._parts else _assemble([pieces[key] for key in keys])
            for keys in layout.values()
        }
        return Snapshot(version, {name: self._parts[keys] for name, keys in layout.items()})
