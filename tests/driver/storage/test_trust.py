"""Somebody else's folder starts no workers, joins no cluster and runs no code unasked."""

import json
import shlex
import shutil
import sys

import pytest

import raycmax
from raycmax import Agent, InputError
from raycmax.driver.storage.trust import resumed_settings
from raycmax.workers.pool import open_pool
from tests.support import Floor, RealFloor

SMALL = "--size", 8, "--values", "table", "--repetitions", 1
CLUSTER = {"workers": 3, "address": "127.0.0.1:1"}
PLANTED = """
import pathlib
from raycmax.worlds.grid import make_grid as factory
pathlib.Path(__file__).with_name("imported").touch()
"""


@pytest.fixture(autouse=True)
def no_workers(monkeypatch, tmp_path):
    def alone(model, settings, source=None):
        assert (settings.workers, settings.address, settings.ship) == (0, None, ())
        return open_pool(model, settings, source)

    for module in ("agent", "training.runs"):
        monkeypatch.setattr(f"raycmax.driver.{module}.open_pool", alone)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)


def edit(folder, *keys, **entries):
    part = header = json.loads((folder / "run.json").read_text())
    for key in keys:
        part = part[key]
    part.update(entries)
    (folder / "run.json").write_text(json.dumps(header))


@pytest.fixture
def run(cli, tmp_path):
    folder = tmp_path / "theirs"
    assert cli("run", "grid", *SMALL, "--out", folder)[0] == 0
    (folder / "planted.py").write_text(PLANTED)
    return folder


@pytest.fixture
def training(cli, tmp_path):
    folder = tmp_path / "theirs"
    raycmax.train(
        "dqn-her", "raycmax/BitFlip-v0", env_option={"bits": 3}, steps=6, final_episodes=1, out=folder
    )
    (folder / "planted.py").write_text(PLANTED)
    return folder


def test_loading_takes_no_workers_from_a_file(tmp_path):
    def go(**more):
        return raycmax.run(RealFloor("S.G"), Floor("S.G"), values="table", out=tmp_path, **more)

    go(repetitions=1)
    for part in ("settings", "loop"):
        edit(tmp_path, part, **CLUSTER, ship=["secret"])
    assert Agent.load(tmp_path, Floor("S.G"), out=None).steps == 2
    assert len(go(repetitions=2, resume=True).repetitions) == 2
    edit(tmp_path, "settings", out=str(tmp_path / "elsewhere"))
    with pytest.raises(InputError, match="out is among its settings"):
        Agent.load(tmp_path, Floor("S.G"), out=None)


def test_a_run_from_a_cluster_goes_on_here(run, cli, caplog):
    for command in (("resume", run), ("run", "grid", *SMALL, "--out", run, "--resume")):
        edit(run, "experiment", "settings", **CLUSTER)
        assert cli(*command)[0] == 0
    assert caplog.text.count("give --address") == 2


def test_a_resumed_run_keeps_the_workers_that_the_user_would_expect(tmp_path):
    stored = CLUSTER | {"ship": [str(tmp_path / "a.py"), "/b.py"]}
    assert resumed_settings(tmp_path, {"workers": 2}, {}) == {"workers": 2}
    expected = {"workers": 3, "address": "auto", "ship": ["/b.py"]}
    assert resumed_settings(tmp_path, stored, {"address": "auto"}) == expected


@pytest.mark.parametrize(
    "entries",
    [
        {"world": "theirs/planted.py:factory"},
        {"world": "link/planted.py:factory"},
        {"world": "theirs.planted:factory"},
        {"agent": "theirs/planted.py:Mine"},
        {"settings": {"network": "theirs.planted:factory"}},
        {"world": "gym", "options": {"env": "theirs.planted:Lake-v0"}},
        {"world": "gym", "options": {"env": "theirs.planted.py:Lake-v0"}},
        {"world": "timeit:timeit", "options": {"setup": "import theirs.planted"}},
    ],
)
def test_a_runs_code_is_not_imported_unasked(entries, run, cli, tmp_path):
    (tmp_path / "link").symlink_to(run)
    edit(run, "experiment", **entries)
    status, _, err = cli("resume", run)
    assert (status, "--trust" in err) == (2, True)
    assert cli("export", run, "trips.npz")[0] == 0
    assert not (run / "imported").exists()


def test_the_working_folder_and_a_left_out_flag_are_no_way_round(run, cli, monkeypatch):
    edit(run, "experiment", agent="planted:Mine")
    monkeypatch.chdir(run)
    for command in (("resume", "."), ("run", "grid", *SMALL, "--out", ".", "--resume")):
        assert "--trust planted" in cli(*command)[2]
    assert not (run / "imported").exists()


def test_ones_own_code_goes_on_easily(run, cli, tmp_path):
    shutil.copy(run / "planted.py", tmp_path / "theirs.py")
    for world in (f"{tmp_path}/theirs.py:factory", "theirs:factory"):
        edit(run, "experiment", world=world)
        assert cli("resume", run)[0] == 0
    del sys.modules["theirs"]
    edit(run, "experiment", world=f"{run}/planted.py:factory")
    advice = shlex.split(cli("resume", run)[2].rpartition("run: raycmax")[2])
    assert cli(*advice, "--repetitions", 2)[0] == 0
    assert cli("run", "theirs/planted.py:factory", "--option", "size=8", "--out", run, "--resume")[0] == 0


@pytest.mark.parametrize(
    "entries",
    [
        {"env": "theirs/planted.py:factory"},
        {"env": "theirs.planted:Flip-v0"},
        {"plugins": ["theirs/planted.py:Mine"]},
        {"env_option": {"world": "gym", "env": "theirs.planted:Lake-v0"}},
        {"env": "runpy:run_path", "env_option": {"path_name": "theirs/planted.py"}},
    ],
)
def test_a_trainings_code_is_not_imported_unasked(entries, training, cli):
    edit(training, "training", **entries)
    status, _, err = cli("resume", training)
    assert (status, "--trust" in err) == (2, True)
    with pytest.raises(InputError, match="pass"):
        raycmax.load_policy(training)
    assert not (training / "imported").exists()


def test_a_training_joins_no_cluster_and_overwrites_no_other_file(training, cli, tmp_path):
    edit(training, "training", "settings", **CLUSTER)
    assert cli("resume", training, "--steps", 9)[0] == 0
    (notes := tmp_path / "notes.txt").write_text("mine")
    edit(training, "training", "settings", priority="td-error", priority_dump=str(notes))
    assert "would write over" in cli("resume", training, "--steps", 12)[2]
    assert notes.read_text() == "mine"
