import time
from dataclasses import replace

import numpy as np
import pytest

from raycmax.driver.bench.costly_model import CostlyModel
from raycmax.driver.bench.scaling_report import Point, Repeat, UsedNode, summarise
from raycmax.worlds.toy.lattice import LatticeModel

IDLE = Repeat(2, 1.0, *[0.0] * 8, 0, 0)


def point(workers, batch, *seconds, **totals):
    repeats = [replace(IDLE, seconds=each, **totals) for each in seconds]
    nodes = [UsedNode(name, "host", "any", 4, 1, 1) for name in "ab"][:workers]
    return Point("lookahead", workers, batch, 16, 0, nodes, repeats)


def test_strong_scaling_compares_medians_with_one_worker():
    none, one, four = summarise([point(4, 64, 2.5), point(1, 64, 8, 80, 7), point(0, 64, 4)], "host")
    assert (none["speedup"], none["efficiency"]) == (2, None)
    assert (one["per_second"], one["efficiency"]) == (16, 1)
    assert (four["speedup"], four["efficiency"]) == pytest.approx((3.2, 0.8))


def test_weak_scaling_is_perfect_when_the_time_stays_the_same():
    _, two, four = summarise([point(1, 64, 8), point(2, 128, 8), point(4, 256, 16)], "host")
    assert (two["efficiency"], four["efficiency"]) == (1, 0.5)


def test_without_one_worker_nothing_is_compared():
    (two,) = summarise([point(2, 64, 8)], "host")
    assert two["speedup"] is two["efficiency"] is two["ceilings"] is None


@pytest.mark.parametrize(("driver_host", "cores"), [("host", 8), ("elsewhere", 32)])
def test_ceilings_count_a_hosts_cores_once_and_the_driver_where_it_runs(driver_host, cores):
    busy = point(2, 65, 5, search_seconds=4.5, worker_cpu_seconds=1, driver_cpu_seconds=3)
    _, two = summarise([point(1, 65, 8), busy], driver_host)
    assert two["ceilings"] == {"chunks": 5, "driver": 16, "cores": cores}


def test_a_cost_is_cpu_time_or_sleep_for_each_state(monkeypatch):
    model, states, naps = LatticeModel(), np.ones((5, 7), np.int64), []
    expected = model.successors(states)
    monkeypatch.setattr(time, "sleep", naps.append)
    before = time.thread_time()
    np.testing.assert_equal(CostlyModel(model, 0.002, "cpu").successors(states), expected)
    assert time.thread_time() - before >= 0.01
    np.testing.assert_equal(CostlyModel(model, 0.002, "sleep").successors(states), expected)
    assert naps == [0.01]
