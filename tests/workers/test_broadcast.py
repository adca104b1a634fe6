"""What is put and fetched, counted on a list that stands in for the object store."""

import threading

import numpy as np
import pytest

from raycmax.common.errors import InputError
from raycmax.planner.snapshot import Snapshot
from raycmax.workers import broadcast
from raycmax.workers.pool import Meter
from tests.workers.support import Log


class Store:
    def __init__(self):
        self.parcels, self.fetched = [], []
        self.meter = Meter()
        self._publisher = broadcast.Publisher(self.meter, ())

    def put(self, parcel):
        self.parcels.append(parcel)
        return len(self.parcels) - 1

    def get(self, refs):
        self.fetched += refs
        return [self.parcels[ref] for ref in refs]

    def publish(self, version, **parts):
        return self._publisher.publish(Snapshot(version, parts), self.put)


@pytest.fixture
def store(monkeypatch):
    store = Store()
    monkeypatch.setattr(broadcast, "ray", store)
    return store


def test_a_version_is_put_once_and_fetched_once(store):
    parts, actor = {"a": np.zeros(3), "b": np.ones(3)}, broadcast.Subscriber()
    for _ in range(3):
        assert actor.receive(store.publish(1, **parts).manifest).parts["b"].sum() == 3
    assert (len(store.parcels), store.fetched) == (1, [0])


def test_only_the_additions_of_a_growing_part_travel_again(store):
    log, actor = Log(np.arange(200_000.0)), broadcast.Subscriber()
    first = actor.receive(store.publish(1, log=log).manifest)
    sent, store.fetched = store.meter.snapshot_bytes, []
    log.additions = (1.0, 2.0)
    second = actor.receive(store.publish(2, log=log).manifest)
    assert (second.version, second.parts["log"].additions) == (2, (1.0, 2.0))
    assert second.parts["log"].base is first.parts["log"].base
    assert store.meter.snapshot_bytes - sent < 100
    assert store.fetched == [len(store.parcels) - 1]


def test_a_blank_actor_can_serve_any_call(store):
    kept = np.arange(3)
    store.publish(1, kept=kept, changed="old")
    parts = broadcast.Subscriber().receive(store.publish(2, kept=kept, changed="new").manifest).parts
    assert (parts["kept"].tolist(), parts["changed"]) == ([0, 1, 2], "new")


def test_an_edition_does_not_see_later_growth(store):
    log = Log(np.zeros(1), (1.0,))
    published = store.publish(1, log=log)
    log.additions = (1.0, 2.0)
    assert published.snapshot().parts["log"].additions == (1.0,)


def test_a_part_that_cannot_be_pickled_is_named(store):
    with pytest.raises(InputError, match="part 'lock'"):
        store.publish(1, lock=threading.Lock())
