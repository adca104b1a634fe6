"""The search for costs alone, and the benchmark's rows. What they measure is not asserted."""

import numpy as np
import pytest

from raycmax import GridModel, LatticeModel
from raycmax.driver.bench import maps, timing
from raycmax.planner.agents import shortest
from raycmax.planner.search import buckets
from tests.worlds.files import write
from tests.worlds.maps.lattice.samples import TINY_CFG, TINY_MPRIM


@pytest.mark.parametrize(
    "limits", [{}, {"_LARGEST_RING": 2}, {"_LARGEST_FIRST_ROOM": -1000}, {"_BUCKETS_PER_MOVE": 0.1}], ids=str
)
@pytest.mark.parametrize("kind", [GridModel, LatticeModel])
def test_buckets_give_the_costs_of_the_agents_search(monkeypatch, kind, limits):
    rng = np.random.default_rng(0)
    model = kind(rng.random((20, 30)) > 0.2)
    starts, goals = (model.snap(rng.integers(0, 20, (20, 2 + (kind is LatticeModel)))) for _ in range(2))
    goals[0] = starts[0]
    for name, value in limits.items():
        monkeypatch.setattr(buckets, name, value)
    by_buckets = list(shortest.optimal_costs(model, starts, goals))
    monkeypatch.setattr(buckets, "_WIDEST_RANGE", 0)
    assert by_buckets == pytest.approx(list(shortest.optimal_costs(model, starts, goals)))


def test_an_sbpl_file_gives_the_rows_for_a_lattice(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "_ROUNDS", 1)
    monkeypatch.setattr(maps, "_LATTICE_SIDE", 64)
    rows = maps.measure([write(tmp_path / "a.cfg", TINY_CFG)], write(tmp_path / "a.mprim", TINY_MPRIM))
    assert [row.unit for row in rows] == ["ms", "expansions/s", "ms", "MiB"]
