"""The benchmarks' own parts. What they measure is not asserted."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import raycmax
from raycmax.driver.bench import lookahead, maps, rollouts, step, timing


@pytest.mark.parametrize(
    ("bound", "verdict"), [({"least": 2}, "met"), ({"least": 3}, "missed"), ({"most": 2}, "missed")]
)
def test_a_ratio_says_whether_it_keeps_its_bound(bound, verdict):
    ratio = timing.Ratio("ours", "theirs", 5, 2, "ms", **bound)
    assert str(ratio).endswith(f": {verdict})")
    assert (ratio.to_json()["ratio"], ratio.to_json()["met"]) == (2.5, verdict == "met")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rows"), [("lookahead", 10), ("step", 4), ("rollouts", 4), ("maps", 20)])
def test_each_benchmark_gives_its_ratios_as_json(cli, monkeypatch, name, rows):
    monkeypatch.setattr(timing, "_ROUNDS", 1)
    monkeypatch.setattr(timing, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(lookahead, "_ADDED_PAIRS", 10)
    monkeypatch.setattr(step, "_USUAL_STEPS", 10)
    monkeypatch.setattr(step, "_WARM_UP_STEPS", 2)
    monkeypatch.setattr(step, "_start_up", list)
    monkeypatch.setattr(step, "on_gpu", list)
    monkeypatch.setattr(rollouts, "_LEARNING_STEPS", 15)
    for setting, small in {"_SIDE": 48, "_OFFICE_SIDE": 150, "_GRID_SIDE": 64, "_LATTICE_SIDE": 64}.items():
        monkeypatch.setattr(maps, setting, small)
    status, out, error = cli("bench", name, "--json")
    assert status == 0, error
    assert len(json.loads(out)["ratios"]) == rows


@pytest.mark.process
def test_an_install_that_cannot_cache_compiled_code_still_works(tmp_path):
    """Files stand where Numba would make its folders, which stops root too."""
    (tmp_path / "raycmax").mkdir()
    for file in Path(raycmax.__file__).parent.glob("__init__.py*"):
        shutil.copy(file, tmp_path / "raycmax")
    for folder in ("common", "planner", "worlds"):
        source, copy = Path(raycmax.__file__).parents[1] / folder, tmp_path / "raycmax" / folder
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
        for package in list(copy.rglob("__init__.py")):
            package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    code = """if True:
        import numpy
        from raycmax.worlds.track import model as track_model
        print(track_model.__file__, *track_model.numbers_of(numpy.array([[1, 0, 2]])))"""
    environment = {"HOME": str(tmp_path / "home")}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert printed.split() == [str(tmp_path / "raycmax/worlds/track/model.py"), "18"]
