"""Odd input gets its answer or one message, and never a traceback."""

import json
import subprocess
import sys

import pytest

import raycmax
from tests.worlds.files import write, write_map, yaml_text

QUICK = ("--values", "table", "--repetitions", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ice = true", "ice = True: it should be a number"),
        ("network = true", "setting network"),
        ("seed =\N{NO-BREAK SPACE}1", "line 1 has a no-break space"),
        ("seed = false", "seed = False: it should be a number"),
        ("hidden_layers = [8, true]", "hidden_layers = [8, True]"),
        ("start = [true, 1]\ngoal = [2, 2]", "start = [True, 1]"),
        ("[options]\nslip = false", "slip = False"),
        ("seed = " + "7" * 5000, "limit of 4,300"),
        ("seed = 0x" + "7" * 5000, "limit of 4,300"),
        ("a = " + "[" * 40 + "]" * 40, "limit of 32 levels"),
        ("a = " + "{b = " * 5000, "limit of 32 levels"),
        ("#" * (1 << 20) + "\n", "limit of 1 MiB"),
        ("hidden_layers = [1000000, 1000000]", "more weights than the limit"),
    ],
    ids=lambda text: text[:16],
)
def test_a_config_file_is_refused_by_name(cli, tmp_path, text, message):
    status, _, err = cli("run", "grid", "--config", write(tmp_path / "a.toml", text))
    assert status == 2
    assert "a.toml: " in err
    assert message in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run grid --expansions " + "9" * 20, "setting expansions"),
        ("run grid --seed " + "9" * 5000, "setting seed"),
        ("run grid --option ice=true", "not true or false"),
        ("run grid --option a=" + "[" * 5000, "limit of 32 levels"),
        ("run grid --start 99,0 --goal 1,1", "is off the generated map, whose"),
        ("train ppo CartPole-v1 --hidden-layers 1000000,1000000", "setting hidden_layers"),
        ("train dqn-her raycmax/BitFlip-v0 --env-option bits=true", "bits must be a whole number"),
        ("compare grid --agents rtaa --seeds 0:" + "9" * 20, "setting seeds"),
    ],
    ids=lambda words: words[:32],
)
def test_a_flag_is_refused_by_name(cli, words, message):
    status, _, err = cli(*words.split())
    assert status == 2
    assert message in err
    assert len(err) < 400


def test_a_missing_renderer_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    status, _, err = cli("run", "gym", "--env", "FrozenLake-v1", "--env-option", "render_mode=human", *QUICK)
    assert status == 2
    assert "render_mode = 'human' cannot be used" in err


@pytest.mark.parametrize("watcher", [print, raycmax.Watcher])
def test_a_watcher_of_the_wrong_kind_is_named(watcher):
    with pytest.raises(raycmax.InputError, match="watcher must be"):
        raycmax.run(object(), object(), watcher=watcher)


def test_a_stored_run_with_endless_expansions_goes_on(cli, tmp_path):
    assert cli("run", "grid", "--size", 8, "--out", tmp_path, *QUICK)[0] == 0
    header = json.loads((tmp_path / "run.json").read_text())
    header["settings"]["expansions"] = header["experiment"]["settings"]["expansions"] = 10**20
    write(tmp_path / "run.json", json.dumps(header))
    assert cli("resume", tmp_path, "--repetitions", 2)[0] == 0


def test_compare_does_a_damaged_run_again(cli, tmp_path):
    words = ("compare", "grid", "--size", 8, "--agents", "replan", "--seeds", "0:1", "--jobs", 0, *QUICK)
    first = cli(*words, "--out", tmp_path, "--json")[:2]
    (kept,) = (tmp_path / "finished").iterdir()
    whole = json.loads(kept.read_text())["result"]
    for damaged in ({}, whole | {"repetitions": []}, whole | {"step_cost": "1"}):
        write(kept, json.dumps({"result": damaged}))
        assert cli(*words, "--out", tmp_path, "--json")[:2] == first


def test_rows_that_cannot_be_done_leave_the_others_their_answers(cli, tmp_path):
    ends = ["1 0 0 0", "0 0 2 0", "1 0 1 0", "0 0 7 0", "0 1 2 1"]
    scen = write(tmp_path / "a.scen", "".join(f"0 a.map 3 2 {row} 0\n" for row in ends))
    status, out, _ = cli(
        "plan", "--map", write_map(tmp_path / "a.map", ".@.", "..."), "--scen", scen, "--json"
    )
    assert (status, json.loads(out)["costs"]) == (0, [None, 4, None, None, 2])


CAPPED = """
import resource, sys
from pathlib import Path
from raycmax.common.errors import InputError
from raycmax.driver.config_file import configured
from raycmax.worlds.maps.ros_yaml import read_description

in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (100 << 20),) * 2)
for path in map(Path, sys.argv[1:]):
    try:
        read_description(path) if path.suffix == ".yaml" else configured(dict, {}, path, {}, "options")
    except InputError as error:
        print(error)
"""


@pytest.mark.process
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_files_beyond_the_limits_are_refused_in_little_memory(tmp_path):
    aliases = yaml_text(long=f"&a [{'1,' * 5000}]") + "".join(f"k{n}: *a\n" for n in range(9000))
    files = {
        "aliases.yaml": (aliases, "line 108: it has more aliases than the limit of 100"),
        "deep.yaml": (yaml_text(own="[" * 50_000), "line 7: it is nested deeper than the limit of 32"),
        "large.yaml": (aliases * 2, "limit of 128 KiB"),
        "key.toml": ("a." * 200_000 + "a = 1", "limit of 32 levels"),
        "table.toml": ("[" + "'a' . " * 100_000 + "a]", "limit of 32 levels"),
    }
    paths = [write(tmp_path / name, text) for name, (text, _) in files.items()]
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, check=True)
    for said, (_, message) in zip(done.stdout.splitlines(), files.values(), strict=True):
        assert message in said
