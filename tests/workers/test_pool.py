"""One contract for both back ends, then what only actors do."""

import functools
import gc
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import ray
from threadpoolctl import threadpool_info, threadpool_limits

from raycmax.common.errors import InputError, ModelError, Stuck, WorkerError
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.settings import WorkerSettings
from raycmax.workers.threads import one_thread
from tests.workers.support import (
    EMPTY,
    Log,
    await_file,
    big_model,
    big_snapshot,
    eventually,
    load_file,
    pids,
    pool_of,
    process_id,
    product,
)


@pytest.fixture(scope="module")
def actors(shared_ray):
    with pool_of(2, big_model()) as pool:
        yield pool


@pytest.fixture(params=["in process", pytest.param("actors", marks=pytest.mark.ray(shared=True))])
def pool(request):
    return pool_of(0, big_model()) if request.param == "in process" else request.getfixturevalue("actors")


def collect_all(pool):
    results = {}
    while pool.in_flight:
        results.update(pool.collect())
    return results


def divide(model, snapshot, item):
    return 12 // item


def test_map_gives_the_same_bits_in_order_for_each_version(pool):
    for version in (1, 2):
        snapshot = big_snapshot(version)
        with one_thread():
            expected = [product(big_model(), snapshot, row) for row in range(20)]
        np.testing.assert_array_equal(pool.map(product, range(20), snapshot), expected)
    assert pool.map(product, [], EMPTY) == []
    assert pool.meter.job_seconds > 0


def test_each_submitted_job_sees_the_snapshot_it_was_given(pool):
    log, expected = Log(np.zeros(1)), {}
    for version in range(7):
        log.additions += (1,)
        ticket = pool.submit(
            lambda m, s, i: len(s.parts["log"].additions), 0, Snapshot(version, {"log": log})
        )
        expected[ticket] = version + 1
    assert pool.in_flight == 7
    assert collect_all(pool) == expected
    assert pool.collect() == []


def test_an_exception_brings_the_users_traceback(pool):
    with pytest.raises(WorkerError, match=r"(?s)test_pool.py.*in divide.*12 // item.*ZeroDivisionError"):
        pool.map(divide, [1, 2, 0, "later", 4, 6], EMPTY)
    assert pool.map(divide, [3, 4], EMPTY) == [4, 3]
    assert pool.meter.actors_lost == 0


@pytest.mark.parametrize("kind", [InputError, ModelError, Stuck])
def test_our_own_errors_arrive_as_themselves(pool, kind):
    def fail(model, snapshot, item):
        raise kind("plain words")

    with pytest.raises(kind) as raised:
        pool.map(fail, [0], EMPTY)
    assert (type(raised.value), str(raised.value)) == (kind, "plain words")


def test_a_failed_submission_loses_no_other_result(pool):
    first, bad, last = (pool.submit(divide, item, EMPTY) for item in (1, 0, 2))
    results, failures = {}, []
    while pool.in_flight:
        try:
            results.update(pool.collect())
        except WorkerError:
            failures.append(pool.failed_ticket)
    assert (results, failures) == ({first: 12, last: 6}, [bad])


def test_jobs_run_on_one_blas_thread(pool):
    def blas_threads(model, snapshot, item):
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        assert pool.map(blas_threads, [0], EMPTY) == [{1}]


def test_another_thread_may_use_the_pool(pool):
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(pool.map, divide, [1, 2], big_snapshot(3)).result() == [12, 6]
    assert pool.map(divide, [3], EMPTY) == [4]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_closed_pool_says_so(shared_ray, workers):
    with pool_of(workers) as pool:
        pool.submit(divide, 1, EMPTY)
    pool.close()
    assert (pool.workers, pool.in_flight) == (0, 0)
    with pytest.raises(WorkerError, match="closed"):
        pool.map(divide, [1], EMPTY)


@pytest.mark.process
def test_without_workers_ray_is_not_imported():
    code = """if True:
        import sys
        from raycmax.workers.pool import open_pool
        from raycmax.workers.settings import WorkerSettings
        assert open_pool(None, WorkerSettings(), lambda: 7).map(lambda m, s, i: m, [0], None) == [7]
        assert not {"ray", "torch"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_address_without_workers_is_refused():
    with pytest.raises(InputError, match="workers is 0"):
        WorkerSettings.parse({"address": "auto"})


def test_both_actors_work_and_load_no_pytorch(actors):
    assert sorted(set(actors.map(process_id, range(8), EMPTY))) == pids(actors)
    assert actors.workers == 2
    assert not any(actors.map(lambda m, s, i: "torch" in sys.modules, range(2), EMPTY))


def test_map_goes_round_a_busy_actor(actors, tmp_path):
    ticket = actors.submit(await_file, tmp_path / "go", EMPTY)
    assert len(set(actors.map(process_id, range(10), EMPTY))) == 1
    assert actors.collect(0.05) == []
    (tmp_path / "go").touch()
    assert actors.collect() == [(ticket, "go")]


def test_a_slow_item_does_not_hold_up_the_rest(actors, tmp_path):
    def first_waits_for_last(model, snapshot, item):
        if item == 0:
            eventually((tmp_path / "last").exists)
        elif item == 19:
            (tmp_path / "last").touch()
        return os.getpid()

    where = actors.map(first_waits_for_last, range(20), EMPTY)
    assert where.count(where[0]) <= 2


def test_results_are_writable_and_the_store_levels_off(actors):
    def frozen(model, snapshot, item):
        return np.frombuffer(snapshot.parts["log"].base.tobytes())

    kept = [actors.map(frozen, [0], big_snapshot(version))[0] for version in range(10)]
    for array in kept:
        array += 1
    actors.map(divide, [1, 2], EMPTY)
    # Only the model, which a replacement would need, is still referred to.
    counts = ray._private.worker.global_worker.core_worker.get_all_reference_counts
    eventually(lambda: len(counts()) <= 1 + actors.workers, seconds=10)


def test_unchanged_parts_are_neither_put_nor_fetched_again(actors):
    table = np.zeros(50_000)

    def identity(model, snapshot, item):
        return os.getpid(), id(snapshot.parts["table"]), snapshot.parts["step"]

    before = actors.meter.snapshot_bytes
    first = actors.map(identity, range(2), Snapshot(1, {"table": table, "step": 1}))
    second = actors.map(identity, range(2), Snapshot(2, {"table": table, "step": 2}))
    assert [(pid, address, 2) for pid, address, _ in first] == second
    assert table.nbytes < actors.meter.snapshot_bytes - before < table.nbytes + 1000
    old = weakref.ref(table)
    del table
    actors.map(divide, [1], EMPTY)
    gc.collect()
    assert old() is None


def test_a_large_job_arrives(actors):
    job = functools.partial(lambda table, model, snapshot, row: table[row], np.arange(100_000))
    assert actors.map(job, [5, 6, 99_999], EMPTY) == [5, 6, 99_999]


def test_a_result_that_cannot_be_pickled_and_an_exit_are_errors_of_the_job(actors):
    with pytest.raises(WorkerError, match="cannot pickle"):
        actors.map(lambda m, s, i: threading.Lock(), [0], EMPTY)
    with pytest.raises(WorkerError, match="SystemExit: 4"):
        actors.map(lambda m, s, i: sys.exit(4), [0], EMPTY)
    assert actors.meter.actors_lost == 0


def test_a_model_that_cannot_be_pickled_is_built_once_in_each_actor(shared_ray, tmp_path):
    def build():
        with (tmp_path / "built").open("a") as record:
            print(os.getpid(), file=record)
        return threading.Lock()

    with pytest.raises(InputError, match="pass a function that builds the model"):
        pool_of(2, threading.Lock())
    with pool_of(2, threading.Lock(), build) as pool:
        assert pool.map(lambda lock, s, i: lock.locked(), range(6), EMPTY) == [False] * 6
        assert sorted(map(int, (tmp_path / "built").read_text().split())) == pids(pool)


def test_an_exception_in_building_the_model_is_raised_by_open_pool(shared_ray):
    with pytest.raises(WorkerError, match=r"(?s)building the model.*KeyError: 'mesh'"):
        pool_of(1, source=lambda: {}["mesh"])


SIBLING = """
import functools

@functools.cache
def triangle(n):
    return n and n + triangle(n - 1)
"""
ROBOT = """
import dataclasses
import planner

UNIT = "m"

@dataclasses.dataclass
class Pose:
    x: int

    def unit(self):
        return UNIT

class Robot:
    def step(self, n):
        import workers.late
        return Pose(planner.triangle(n) + workers.late.OFFSET)
"""


def test_users_files_arrive_although_the_actors_cannot_read_them(shared_ray, tmp_path, monkeypatch):
    (tmp_path / "planner.py").write_text(SIBLING)
    (tmp_path / "robot.py").write_text(ROBOT)
    (tmp_path / "workers").mkdir()
    (tmp_path / "workers/__init__.py").touch()
    (tmp_path / "workers/late.py").write_text("OFFSET = 100")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    load_file(tmp_path / "planner.py", "planner", monkeypatch)
    robot = load_file(tmp_path / "robot.py", "some_other_name", monkeypatch)
    (tmp_path / "planner.py").unlink()
    (tmp_path / "robot.py").unlink()

    with pool_of(1, robot.Robot()) as pool:
        assert pool.map(lambda model, s, n: model.step(n), [3, 4], EMPTY) == [
            robot.Pose(106),
            robot.Pose(110),
        ]
        assert pool.map(lambda m, s, i: (Path.cwd(), Path.home()), [0], EMPTY) == [(tmp_path, Path.home())]
    robot.UNIT = "cm"
    assert robot.Pose(0).unit() == "cm", "the returning class replaced the user's methods"


def test_shipping_is_checked_before_ray_starts(tmp_path):
    with pytest.raises(InputError, match=r"no file or folder .*arm\.stl"):
        pool_of(1, ship=[tmp_path / "arm.stl"])
    for side in ("left", "right"):
        (tmp_path / side).mkdir()
        (tmp_path / side / "arm.stl").touch()
    with pytest.raises(InputError, match=r"both arrive as arm\.stl"):
        pool_of(1, ship=list(tmp_path.glob("*/arm.stl")))
