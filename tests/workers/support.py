"""Jobs and parts for the tests. They are not installed, so they reach the actors as users' code does."""

import importlib.util
import os
import sys
import time

import numpy as np

from raycmax.planner.snapshot import Growing, Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings

EMPTY = Snapshot()


def pool_of(workers, model=None, source=None, **settings):
    return open_pool(model, WorkerSettings(workers=workers, **settings), source)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def pids(pool):
    return sorted(pid for node in pool.nodes() for pid in node.pids)


def load_file(path, name, monkeypatch):
    """Import a user's file under `name`, for the length of a test."""
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, name, module)
    spec.loader.exec_module(module)
    return module


class Log(Growing):
    def __init__(self, base, additions=()):
        self.base, self.additions = base, additions

    def split(self):
        return self.base, self.additions

    @classmethod
    def join(cls, base, additions):
        return cls(base, additions)


def big_model():
    """Far above the 100 KiB that travel inside a call."""
    return np.random.default_rng(0).normal(size=(300, 300))


def big_snapshot(version):
    random = np.random.default_rng(version)
    log = Log(random.normal(size=200_000), (float(version),))
    return Snapshot(version, {"weights": random.normal(size=(300, 64)), "log": log})


def product(model, snapshot, row):
    log = snapshot.parts["log"]
    return model[row : row + 32] @ snapshot.parts["weights"] + log.base[row] + sum(log.additions)


def process_id(model, snapshot, item):
    return os.getpid()


def await_file(model, snapshot, path):
    eventually(path.exists)
    return path.name


def first_to_claim(path):
    """True for exactly one caller, in whichever process."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
