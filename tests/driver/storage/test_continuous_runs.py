"""A robot whose states never repeat is as reproducible as one on a lattice."""

import json

import numpy as np
import pytest

from raycmax.driver.storage.recorder import Recorder
from tests.worlds.files import write_ros_map


class Crash(BaseException):
    pass


@pytest.fixture
def rover(tmp_path):
    shades = np.pad(np.full((40, 70), 254), 1)
    floor = write_ros_map(tmp_path, shades, resolution=0.1)
    shades[14:28, 34:38] = 0
    real = write_ros_map(tmp_path, shades, "real", resolution=0.1)
    task = ("--start", "1,2,0", "--goal", "6,2", "--repetitions", "3")
    return ("run", "rover", "--map", floor, "--real-map", real, *task)


def logged(folder):
    fields = ("repetition", "state", "action", "next_state", "value", "search", "collision", "losses")
    steps = [json.loads(line) for line in (folder / "steps.jsonl").read_text().splitlines()]
    return [[step[name] for name in fields] for step in steps]


def collisions(folder):
    return [
        json.loads(line)["collisions"] for line in (folder / "repetitions.jsonl").read_text().splitlines()
    ]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [("--values", "table"), ("--hidden-layers", "8")], ids=" ".join)
def test_a_rover_that_is_killed_again_and_again_drives_as_an_undisturbed_one(
    cli, rover, flags, tmp_path, monkeypatch
):
    assert cli(*rover, *flags, "--out", tmp_path / "whole")[0] == 0
    write, crashes = Recorder.step, 0

    def crash_now_and_then(self, index, record):
        write(self, index, record)
        if index % 4 == 3:
            raise Crash

    monkeypatch.setattr(Recorder, "step", crash_now_and_then)
    monkeypatch.setattr(
        Recorder, "checkpoint_is_due", property(lambda self: self.folder.count_steps() % 3 == 0)
    )
    while True:
        try:
            cli(*rover, *flags, "--out", tmp_path / "pieces", "--resume")
            break
        except Crash:
            crashes += 1
    assert crashes >= 5
    assert logged(tmp_path / "pieces") == logged(tmp_path / "whole")
    assert collisions(tmp_path / "pieces") == collisions(tmp_path / "whole")
    assert collisions(tmp_path / "whole")[0] > 0


def test_a_rover_drives_alike_with_and_without_workers(shared_ray, cli, rover, tmp_path):
    for workers in ("0", "2"):
        assert (
            cli(
                *rover,
                "--hidden-layers",
                "8",
                "--expansions",
                60,
                "--workers",
                workers,
                "--out",
                tmp_path / workers,
            )[0]
            == 0
        )
    assert logged(tmp_path / "0") == logged(tmp_path / "2")
    assert logged(tmp_path / "2")[-1][-1], "no network was trained, so the workers had nothing to do"
