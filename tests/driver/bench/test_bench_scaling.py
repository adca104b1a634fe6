import json

import pytest
from PIL import Image

from raycmax.driver.bench import fleet

QUICK = ("--repeats", 2, "--repeat-steps", 1, "--repeat-seconds", 0)

CACHED_WORLD = """
from raycmax import CachedModel, Problem
from raycmax.driver.bench.world import make_lattice
from raycmax.worlds.toy.lattice import LatticeModel

class Counting(LatticeModel):
    def successors(self, states):
        print("expanded", len(states))
        return super().successors(states)

def factory(seed):
    lattice = make_lattice(seed)
    return Problem(lattice.env, CachedModel(Counting()), goal=lattice.goal)
"""


def test_weak_scaling_with_and_without_workers(shared_ray, cli, tmp_path):
    sizes = ("--workers", "0,1,2", "--mode", "weak", "--batch", 4, "--chunk-size", 4)
    cost = ("--cost-kind", "sleep", "--cost-ms", 0.1)
    status, out, err = cli("bench", "scaling", *sizes, *cost, *QUICK, "--out", tmp_path, "--json")
    assert status == 0, err
    report = json.loads(out)
    assert report == json.loads((tmp_path / "scaling.json").read_text())
    assert (report["format"], report["simulation"]) == (1, True)
    assert "SIMULATION" in err
    with Image.open(tmp_path / "scaling.png") as plot:
        assert len(plot.getcolors(2**24)) > 10
    assert [(point["workload"], point["workers"], point["batch"]) for point in report["points"]] == [
        (workload, *size) for workload in ("lookahead", "learning") for size in ((0, 4), (1, 4), (2, 8))
    ]
    for point in report["points"]:
        workers, learning = point["workers"], point["workload"] == "learning"
        # One chunk for each worker in each of a step's three updates, and none from the warm-up.
        used = [(workers, 2 * workers * (3 if learning else 1))] if workers else []
        assert [(node["actors"], node["jobs"]) for node in point["nodes"]] == used
        assert len(point["repeats"]) == 2
        assert point["snapshot_bytes"] > 4 * 64 * 64
        assert sum(point["split"].values()) == pytest.approx(point["seconds_per_call"])
        assert min(point["split"].values()) >= 0
        for repeat in point["repeats"]:
            assert (repeat["fit_seconds"] > 0) == learning
            assert (repeat["worker_cpu_seconds"] > 0) == (workers > 0)
            assert (repeat["bytes_sent"] > 4 * 64 * 64) == (learning and workers > 0)


@pytest.mark.slow
def test_a_fleet_is_measured_and_every_discovery_arrives(shared_ray, cli, monkeypatch):
    small = fleet.FLEET._replace(steps=5, rounds=1, drivers=3, seconds=1, discovering=3, history=30)
    monkeypatch.setattr(fleet, "FLEET", small)
    status, out, err = cli("bench", "scaling", "grid", "--robots", "--json")
    assert status == 0, err
    ratios = json.loads(out)["ratios"]
    assert len(ratios) == 6
    assert all(0 < ratio["ratio"] < float("inf") for ratio in ratios)
    assert "discoveries have reached all" in ratios[3]["work"]


def test_every_repeat_computes_its_successors_despite_a_cache(cli, tmp_path):
    (tmp_path / "cached.py").write_text(CACHED_WORLD)
    sizes = ("--workers", 0, "--batch", 11, "--expansions", 5, "--workload", "lookahead")
    status, out, err = cli("bench", "scaling", f"{tmp_path}/cached.py:factory", *sizes, *QUICK)
    assert status == 0, err
    assert "Lookahead alone" in out
    assert "SIMULATION" not in out
    assert err.count("expanded 11\n") == 5 * (1 + 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--workers", "1,x"), "setting workers"),
        (("--workers", "-1"), "setting workers"),
        (("--mode", "wide"), "setting mode"),
        (("--batch", 0), "setting batch"),
        (("--value-batch", 8), "the setting batch"),
        (("--workers", 0, "--address", "auto"), "workers is 0"),
        (("--out", f"{__file__}/below"), "cannot be written"),
        (("--robots", "--workers", 1), "neither workers nor out applies"),
        (("lfit",), "did you mean 'lift'"),
    ],
)
def test_bad_input_is_named(cli, arguments, message):
    status, out, err = cli("bench", "scaling", *arguments)
    assert (status, out) == (2, "")
    assert message in err
