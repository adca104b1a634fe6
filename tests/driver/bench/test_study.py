"""benchmarks/run.py and its studies, and the clock for real steps."""

import json
import time
from contextlib import closing
from pathlib import Path

import pytest

import raycmax
from raycmax.driver.bench.drive import Drive, trips
from raycmax.driver.bench.scaling_settings import ScalingSettings
from raycmax.driver.references import resolve
from raycmax.driver.settings import RunSettings
from raycmax.driver.training.spec import TrainingSpec
from raycmax.worlds.grid import make_grid
from tests.support import Floor, RealFloor

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
main = resolve(f"{BENCHMARKS}/run.py:main")
Changes, read_studies = (resolve(f"{BENCHMARKS}/study.py:{name}") for name in ("Changes", "read_studies"))
Column, Measured = (resolve(f"{BENCHMARKS}/columns.py:{name}") for name in ("Column", "Measured"))
MEASURE = """
def sums(seed, base, extra=0, count=2):
    with open(__file__ + ".calls", "a") as calls:
        calls.write("x")
    return [{"cost": base + extra + seed + trip} for trip in range(count)]
"""
STUDY = """
seeds = "0:2"

[large]
base = 100

[sums]
measure = "./measure.py:sums"
tiny = { count = 1 }
reference = { without = ["extra"] }
rows.Base = { small = { base = 10 }, large = { like = "large", seeds = "0:1" } }
rows."Extra | Note" = { "one | a" = { extra = 1 }, "two |" = { extra = 2, trips = "-1:" } }
columns = { Cost = "cost", Reference = "reference.cost" }
"""
RUN = 'seeds = "0:1"\n[a]\nworld = "grid"\ncolumns.Cost = "cost"\n'


@pytest.fixture
def bench(capsys, tmp_path):
    (tmp_path / "measure.py").write_text(MEASURE)

    def call(*flags, study=STUDY):
        (tmp_path / "study.toml").write_text(study)
        status = main(list(map(str, (tmp_path / "study.toml", "--out", tmp_path / "out", *flags))))
        return status, *capsys.readouterr()

    return call


def cells(bench, *flags, **keywords):
    status, out, err = bench("--json", *flags, **keywords)
    assert status == 0, err
    return [row["cells"] for rows in json.loads(out)["studies"].values() for row in rows]


def test_the_rows_are_every_combination_each_with_its_reference(bench):
    assert bench()[1].splitlines()[-6:] == [
        "| Base  | Extra | Note | Cost | Reference |",
        "| ----- | ----- | ---- | ---- | --------- |",
        "| small | one   | a    | 48   | 44        |",
        "| small | two   |      | 27   | 23        |",
        "| large | one   | a    | 203  | 201       |",
        "| large | two   |      | 103  | 101       |",
    ]


def test_the_command_line_changes_the_study(bench):
    one = "--only", "large", "--only", "one,three"
    assert cells(bench, *one, "--seeds", "5:6", "--set", "extra=3") == [["large", "one", "a", "217", "211"]]
    assert cells(bench, "--tiny")[0] == ["small", "one", "a", "11", "10"]


def test_runs_are_shared_and_kept_until_the_code_changes(bench, tmp_path):
    def runs_made(*flags):
        (tmp_path / "measure.py.calls").write_text("")
        assert bench(*flags)[0] == 0
        return len((tmp_path / "measure.py.calls").read_text())

    assert [runs_made(), runs_made(), runs_made("--again")] == [9, 0, 9]
    (tmp_path / "measure.py").write_text(MEASURE + "\n")
    assert [runs_made(), runs_made()] == [9, 0]


def test_jobs_on_ray_give_the_same_figures(shared_ray, bench):
    assert cells(bench, "--jobs", 2) == cells(bench, "--again")


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ({"of": "cost"}, "72"),
        ({"of": "failed"}, "1"),
        ({"of": "cost / reference.cost", "show": "range"}, "1.200 (1.000 to 1.400)"),
        ({"of": "cost", "show": "each", "trips": "1:"}, "10, 14, 18"),
        ({"of": "cost", "show": "max"}, "28"),
        ({"of": "cost / trips", "show": "mean", "times": 10, "digits": 0}, "120"),
        ({"of": "cost", "show": "median"}, "24 (20 to 28)"),
        ({"of": "cost", "show": "interval"}, "24.0 (14.1 to 33.9)"),
        ({"of": "arrived", "show": "percent"}, "83 (44 to 97)"),
        ({"of": "cost", "show": "wins"}, "**unclear** (2)"),
        ({"of": "median_ms"}, "5.500"),
        ({"of": "worst_ms", "trips": "1:"}, "18"),
        ({"of": "cost / optimal_cost"}, "–"),
        ({"of": "cost", "trips": "2:"}, "–"),
    ],
)
def test_columns_by_hand(column, cell):
    def trip(cost):
        outcome = "stuck" if cost == 18 else "goal"
        return {"cost": cost, "outcome": outcome, "optimal_cost": None, "step_ms": [1, cost]}

    row = Measured([], [[trip(10), trip(cost)] for cost in (10, 14, 18)], [[trip(10), trip(10)]] * 3)
    assert Column.parse(column).cell(row) == cell


def test_a_timed_run_is_the_same_run():
    flags = {"agent": "cmaxpp", "values": "table", "repetitions": 3}
    plain = raycmax.run(make_grid(1, size=12, ice=0.2), seed=1, **flags)
    timed = trips(1, world="grid", size=12, ice=0.2, **flags)
    assert [trip["cost"] for trip in timed] == plain.charged_costs()
    assert [len(trip["step_ms"]) for trip in timed] == [done.steps for done in plain.repetitions]


def test_trips_that_are_left_out_are_charged():
    flags = {"agent": "cmaxpp", "values": "table", "repetitions": 2, "max_steps": 1, "stop_on_failure": True}
    first, second = trips(1, world="grid", size=12, **flags)
    assert (first["outcome"], second["outcome"], second["steps"]) == ("step-limit", "not-run", 0)
    assert second["cost"] >= 1


def test_a_step_takes_what_act_and_observe_take_and_not_the_world(monkeypatch):
    """On a clock that only these calls move."""
    now, env = [0.0], RealFloor("S..G")
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def taking(owner, name, *milliseconds):
        call, each = getattr(owner, name), iter(milliseconds)

        def slower(*arguments, **keywords):
            result = call(*arguments, **keywords)
            now[0] += next(each, 0) / 1000
            return result

        monkeypatch.setattr(owner, name, slower)

    settings = {"values": "table", "repetitions": 1, "deadline_ms": 20}
    with closing(Drive(raycmax.Problem(env, Floor("S..G")), "cmaxpp", settings)) as drive:
        taking(drive.agent, "prepare", 500)
        taking(drive.agent, "act", 1, 15, 2)
        taking(env, "step", 100, 100, 100)
        taking(drive.agent, "observe", 3, 10, 4)
        [trip] = drive.trips()
    assert (trip["step_ms"], trip["late"]) == (pytest.approx([4, 25, 6]), 1)


@pytest.mark.parametrize(
    ("study", "flags", "cause"),
    [
        (RUN + "[", (), "study.toml"),
        (RUN, ("b",), "unknown study 'b'"),
        (RUN, ("--only", "b"), "no row to run"),
        (RUN, ("--seeds", "3"), "should be FROM:TO"),
        (RUN, ("--set", "seed=3"), "not seed"),
        (RUN, ("--set", "agent=cmaxp"), "did you mean 'cmaxpp'"),
        (RUN + "icee = 0.2", (), "did you mean 'ice'"),
        (RUN + 'trips = "3"', (), "trips = '3'"),
        (RUN + 'like = "a"', (), "unknown earlier table 'a'"),
        (RUN + "rows = 3", (), "rows should be a table"),
        (RUN + 'rows."A | B".one = {}', (), "do not fit"),
        (RUN + 'columns.B = "cots"', (), "did you mean 'cost'"),
        (RUN + 'columns.B = "reference.cost"', (), "needs a reference"),
        (RUN + 'columns.B = { of = "cost", show = "all" }', (), "setting show"),
        (RUN.replace('world = "grid"', ""), (), "needs a world"),
        (STUDY.replace("extra = 2", "extr = 2"), (), "cannot take its flags"),
    ],
)
def test_bad_input_is_refused_before_any_run(bench, tmp_path, study, flags, cause):
    status, _, err = bench(*flags, study=study)
    assert (status, cause in err) == (2, True), err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", sorted({file.stem for file in BENCHMARKS.glob("*.toml")} - {"fetch_push"}))
@pytest.mark.parametrize("tiny", [False, True])
def test_each_study_in_benchmarks_is_valid(name, tiny):
    """Reading checks the runs' flags and the columns. Those of trainings and of scaling are checked here."""
    studies = read_studies(BENCHMARKS / f"{name}.toml", (), Changes({"seeds": "0:1"}, tiny=tiny)).values()
    jobs = [job for study in studies for row in study.rows for job in (*row.jobs, *row.references)]
    assert jobs
    own = {"measure", "score", "tested_in", "acting", "scripted", "planned", "pretrained", "config"}
    for job in jobs:
        flags = {key: value for key, value in job.description.items() if key not in own}
        if name == "learners":
            TrainingSpec.describe(flags.pop("algorithm"), flags.pop("env"), flags)
        elif job.description["measure"].endswith(":scaling"):
            ScalingSettings.parse_own(flags | {"workers": [flags["workers"]]})
            RunSettings.parse({key: flags[key] for key in flags.keys() - ScalingSettings.model_fields.keys()})
