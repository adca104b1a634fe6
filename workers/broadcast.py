"""Snapshots on their way from the driver to the actors. Only what has changed travels.

A snapshot is cut into pieces, each with a key. A put, and a ref in a call, cost far more than a small
piece's bytes, so the pieces that are new in a version share one parcel in the object store.
"""

import pickle
import time
import uuid
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import ray

from raycmax.planner.snapshot import Growing, Snapshot
from raycmax.workers.interface import Meter
from raycmax.workers.pickling import pack

LARGEST_SHARED_PIECE = 2**20
"""A piece of more bytes has a parcel to itself, so that no other keeps it in the store once it is stale."""

Parcel = dict[int, bytes]

Layout = dict[str, tuple[int, ...]]
"""The keys of each part's pieces: the part itself, or a `Growing` part's class, base and additions."""

Manifest = tuple[int, Layout, dict[int, Any], str]
"""A version, its layout, the ref of each piece's parcel and its publisher: all that a blank actor needs."""


def _pieces(part: Any) -> tuple[Any, ...]:
    return (type(part), *part.split()) if isinstance(part, Growing) else (part,)


def _assemble(pieces: list[Any]) -> Any:
    return pieces[0] if len(pieces) == 1 else pieces[0].join(*pieces[1:])


def _parcels(pieces: Parcel) -> Iterator[Parcel]:
    yield from ({key: data} for key, data in pieces.items() if len(data) > LARGEST_SHARED_PIECE)
    if small := {key: data for key, data in pieces.items() if len(data) <= LARGEST_SHARED_PIECE}:
        yield small


@dataclass(frozen=True)
class PublishedSnapshot:
    """A snapshot as it was when a job was handed in. Its pieces stay in the store while it is held."""

    version: int = 0
    publisher: str = ""
    layout: Layout = field(default_factory=dict)
    values: dict[int, Any] = field(default_factory=dict)
    refs: dict[int, Any] = field(default_factory=dict)

    @property
    def manifest(self) -> Manifest:
        return self.version, self.layout, self.refs, self.publisher

    def snapshot(self) -> Snapshot:
        """What an actor would make of it, for a job that has to run in the driver."""
        parts = {name: _assemble([self.values[key] for key in keys]) for name, keys in self.layout.items()}
        return Snapshot(self.version, parts)


class Publisher:
    """The driver's side. It owns every ref, so that no lost actor takes one with it."""

    def __init__(self, meter: Meter, shipped: Container[str]) -> None:
        self._meter = meter
        self._shipped = shipped
        self._keys, self._name = count(), uuid.uuid4().hex
        self._latest = PublishedSnapshot()

    def publish(self, snapshot: Snapshot, put: Callable[[Parcel], Any]) -> PublishedSnapshot:
        """`put` the pieces that the last snapshot did not have."""
        start = time.perf_counter()
        # Holding the values keeps their ids from being reused.
        keys = {id(value): key for key, value in self._latest.values.items()}
        published = PublishedSnapshot(snapshot.version, self._name)
        new: Parcel = {}
        for name, part in snapshot.parts.items():
            pieces = _pieces(part)
            for piece in pieces:
                if id(piece) not in keys:
                    keys[id(piece)] = key = next(self._keys)
                    what = f"the snapshot's part {name!r}"
                    new[key] = pack(piece, what, "build it from arrays and plain objects", self._shipped)
                published.values[keys[id(piece)]] = piece
            published.layout[name] = tuple(keys[id(piece)] for piece in pieces)
        published.refs.update({key: self._latest.refs[key] for key in published.values if key not in new})
        for parcel in _parcels(new):
            published.refs.update(dict.fromkeys(parcel, put(parcel)))
        self._latest = published
        self._meter.snapshot_bytes += sum(map(len, new.values()))
        self._meter.broadcast_seconds += time.perf_counter() - start
        return published

    def forget(self) -> None:
        self._latest = PublishedSnapshot()


class Subscriber:
    """An actor's side. It keeps copies, which pin nothing and are as writable as the driver's arrays.

    Numba would compile its kernels a second time for the store's read-only views.
    """

    def __init__(self) -> None:
        self._pieces: dict[int, Any] = {}
        self._parts: dict[tuple[int, ...], Any] = {}

    def receive(self, manifest: Manifest) -> Snapshot:
        version, layout, refs, _ = manifest
        self._pieces = {key: piece for key, piece in self._pieces.items() if key in refs}
        if missing := {key: ref for key, ref in refs.items() if key not in self._pieces}:
            for parcel in ray.get(list(set(missing.values()))):
                self._pieces |= {key: pickle.loads(data) for key, data in parcel.items() if key in missing}
        self._parts = {
            keys: self._parts[keys] if keys in self._parts else _assemble([self._pieces[key] for key in keys])
            for keys in layout.values()
        }
        return Snapshot(version, {name: self._parts[keys] for name, keys in layout.items()})
