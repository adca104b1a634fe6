import csv
import json

import numpy as np
import pytest

from raycmax.driver import digests
from raycmax.driver.comparison import Estimate

WORLD = """
import raycmax
from tests.support import DETOUR, Floor, RealFloor

def make(seed, cost=1.0):
    with open(__file__ + ".calls", "a") as calls:
        calls.write("x")
    if seed == 13:
        raise ValueError("unlucky")
    return raycmax.Problem(RealFloor(DETOUR, cost), Floor(DETOUR, cost), settings={"values": "table"})
"""


@pytest.fixture
def compare(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "floor.py").write_text(WORLD)

    def call(*flags, agents="rtaa,cmaxpp", seeds="0:2", jobs=0):
        common = "--agents", agents, "--seeds", seeds, "--repetitions", 3, "--max-steps", 40, "--jobs", jobs
        return cli("compare", "floor.py:make", *common, "--out", "out", *flags)

    return call


def rows(tmp_path):
    with (tmp_path / "out/compare.csv").open() as file:
        return list(csv.DictReader(file))


def runs_made(tmp_path):
    return len((tmp_path / "floor.py.calls").read_text())


def test_intervals_have_their_textbook_values():
    assert Estimate.of_costs(-np.array([10.0, 12, 14])).low == pytest.approx(-16.97, abs=0.01)
    cost = Estimate.of_costs(np.array([10.0, 12, 14]))
    assert (cost.mean, cost.high) == (12, pytest.approx(12 + 4.3027 * 2 / np.sqrt(3), abs=1e-3))
    success = Estimate.of_successes(np.ones(10, bool))
    assert (success.low, success.high) == (pytest.approx(0.7225, abs=1e-4), 1)


def test_failures_are_charged_the_step_limit_and_never_dropped(compare, tmp_path):
    status, out, err = compare("--stop-on-failure", "--json")
    assert status == 1
    looping, learning = json.loads(out)["contenders"]
    assert (looping["total_cost"]["mean"], looping["success_rate"]["mean"]) == (120, [0, 0, 0])
    assert (learning["finished_all"], learning["success_rate"]["mean"]) == (2, [1, 1, 1])
    assert "success rate (95%)" in err
    assert len(rows(tmp_path)) == 12
    first = [(row["outcome"], row["charged_cost"]) for row in rows(tmp_path)[:3]]
    assert first == [("step-limit", "40.0"), ("not-run", "40.0"), ("not-run", "40.0")]
    assert (tmp_path / "out/compare.png").read_bytes().startswith(b"\x89PNG")


def test_settings_and_a_factorys_options_can_be_swept(compare, tmp_path):
    status, out, _ = compare("--sweep", "expansions=1,50", "--sweep", "cost=1,2", agents="cmaxpp", seeds=":1")
    assert status == 0
    assert "cmaxpp expansions=50 cost=2" in out
    first = {row["setting"]: row for row in rows(tmp_path) if row["repetition"] == "1"}
    assert float(first["expansions=50 cost=2"]["cost"]) == 2 * float(first["expansions=50 cost=1"]["cost"])
    assert int(first["expansions=1 cost=1"]["expansions"]) < int(first["expansions=50 cost=1"]["expansions"])


def test_a_broken_sweep_keeps_what_it_had_finished_until_the_world_is_edited(compare, tmp_path):
    status, _, err = compare(seeds="12:14")
    assert (status, "unlucky" in err, runs_made(tmp_path)) == (3, True, 3)
    assert "2 of the runs were finished already" in compare(seeds="11:13")[2]
    assert runs_made(tmp_path) == 5
    next((tmp_path / "out/finished").iterdir()).write_text("{")
    compare(seeds="11:13")
    assert runs_made(tmp_path) == 6
    (tmp_path / "floor.py").write_text(WORLD + "\n")
    compare(seeds="11:13")
    assert runs_made(tmp_path) == 10


def test_runs_are_done_again_after_the_package_is_edited(compare, tmp_path, monkeypatch, request):
    (source := tmp_path / "package/planner/search.py").parent.mkdir(parents=True)
    monkeypatch.setattr(digests, "PACKAGE", tmp_path / "package")
    request.addfinalizer(digests.package_digest.cache_clear)
    counts = []
    for text in ("one", "one", "two"):
        source.write_text(text)
        digests.package_digest.cache_clear()  # as in a new process
        compare(agents="cmaxpp", seeds="0:1")
        counts.append(runs_made(tmp_path))
    assert counts == [1, 1, 2]


def test_a_kept_run_that_was_changed_is_done_again(compare, tmp_path):
    compare(agents="cmaxpp", seeds="0:1")
    [kept] = (tmp_path / "out/finished").iterdir()
    kept.write_text(kept.read_text().replace('"outcome"', '"outcom"'))
    assert (compare(agents="cmaxpp", seeds="0:1")[0], runs_made(tmp_path)) == (0, 2)


def test_jobs_on_ray_give_the_same_table(shared_ray, cli, tmp_path):
    tables = []
    for jobs in (0, 2):
        flags = "--agents", "cmax,model-knn", "--seeds", "0:2", "--values", "table", "--repetitions", 2
        out = cli(
            "compare",
            "grid",
            "--size",
            12,
            "--ice",
            0.2,
            *flags,
            "--jobs",
            jobs,
            "--out",
            tmp_path / str(jobs),
        )[1]
        tables.append(out.splitlines()[:-2])
    assert tables[0] == tables[1] != []


@pytest.mark.parametrize(
    ("flags", "keywords", "cause"),
    [
        ((), {"agents": "cmax,cmaxp"}, "did you mean 'cmaxpp'"),
        ((), {"agents": "cmax,,rtaa"}, "--agents should be a list"),
        ((), {"seeds": "5"}, "should be FROM:TO"),
        ((), {"seeds": "3:3"}, "should be FROM:TO"),
        ((), {"jobs": -1}, "jobs = -1"),
        (("--workers", 1), {"jobs": 2}, "either jobs"),
        (("--seed", 1), {}, "not --seed"),
        (("--sweep", "radius"), {}, "should be SETTING=A,B"),
        (("--sweep", "radius=1,-1"), {}, "setting radius = '-1'"),
        (("--sweep", "seed=1,2"), {}, "--seeds does that"),
        (("--out", "floor.py/out"), {}, "cannot be written"),
    ],
)
def test_bad_input_is_refused_before_any_run(compare, tmp_path, flags, keywords, cause):
    status, _, err = compare(*flags, **keywords)
    assert (status, cause in err) == (2, True), err
    assert not (tmp_path / "floor.py.calls").exists()
