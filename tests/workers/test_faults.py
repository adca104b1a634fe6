"""Faults injected into real actors. Each costs time, and changes no result."""

import math
import os
import resource
import signal
import time

import numpy as np
import psutil
import pytest

from raycmax.common.errors import WorkerError
from tests.workers.support import (
    EMPTY,
    big_model,
    big_snapshot,
    eventually,
    first_to_claim,
    pids,
    pool_of,
    process_id,
    product,
)

ROWS = range(12)

pytestmark = pytest.mark.usefixtures("shared_ray")


def expected(snapshot):
    return pool_of(0, big_model()).map(product, ROWS, snapshot)


def striking_once(fault, claim):
    def job(model, snapshot, row):
        if row == 5 and first_to_claim(claim):
            fault()
        return product(model, snapshot, row)

    return job


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)


def exhaust_memory():
    limit = psutil.Process().memory_info().vms + 2**28
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    np.empty(2**33, np.uint8)


@pytest.mark.parametrize("fault", [die, freeze, exhaust_memory])
def test_a_lost_actors_share_is_redone_and_it_is_replaced(fault, tmp_path, caplog):
    with pool_of(2, big_model(), worker_timeout=3 if fault is freeze else 120) as pool:
        pool.map(product, ROWS, big_snapshot(1))
        before, snapshot = pids(pool), big_snapshot(2)
        results = pool.map(striking_once(fault, tmp_path / "claim"), ROWS, snapshot)
        np.testing.assert_array_equal(results, expected(snapshot))
        assert pool.meter.actors_lost == 1
        assert pool.meter.jobs_redone >= 1
        assert "Lost a worker" in caplog.text

        # The replacement gets the model and a snapshot that were both put before it existed.
        eventually(lambda: pool.workers == 2)
        np.testing.assert_array_equal(pool.map(product, ROWS, snapshot), expected(snapshot))
        assert pool.meter.actors_lost == 1
        (lost,) = set(before) - set(pids(pool))
        eventually(lambda: not psutil.pid_exists(lost))


def test_replacements_run_out_and_the_driver_goes_on_alone(tmp_path, caplog):
    old, new = big_snapshot(1), big_snapshot(2)
    with pool_of(1, source=big_model, worker_restarts=1, cluster_wait=60) as pool:
        ticket = pool.submit(striking_once(die, tmp_path / "claim"), 5, old)
        assert pool.map(process_id, [0], new) != [os.getpid()]
        ((returned, result),) = pool.collect()
        assert returned == ticket
        np.testing.assert_array_equal(result, expected(old)[5])
        assert "in this process" not in caplog.text

        os.kill(*pids(pool), signal.SIGKILL)
        np.testing.assert_array_equal(pool.map(product, ROWS, new), expected(new))
        assert (pool.workers, pool.meter.actors_lost) == (0, 2)
        assert caplog.text.count("in this process") == 1
        ticket = pool.submit(process_id, 0, EMPTY)
        assert pool.collect() == [(ticket, os.getpid())]


def test_a_slow_job_is_given_longer_and_an_impossible_one_is_reported():
    with pool_of(1, worker_timeout=1, cluster_wait=60) as pool:
        pool.submit(lambda m, s, i: time.sleep(1.3), 0, EMPTY, timeout=math.inf)
        pool.collect()
        assert pool.meter.actors_lost == 0
        assert pool.map(lambda m, s, i: time.sleep(1.3) or os.getpid(), [0], EMPTY) == pids(pool)
        assert pool.meter.actors_lost >= 1
    with pool_of(1, cluster_wait=60) as pool:
        with pytest.raises(WorkerError, match="MemoryError"):
            pool.map(lambda m, s, i: bytearray(2**60), [0], EMPTY)
        assert (pool.workers, pool.meter.actors_lost) == (1, 1)


def test_actors_that_die_while_starting_are_an_error():
    with pytest.raises(WorkerError, match="could not be started"):
        pool_of(1, source=die, worker_restarts=0)
