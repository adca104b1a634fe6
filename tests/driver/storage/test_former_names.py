"""The folders were written once, by the versions of formats 1 and 2, and are never regenerated."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import pytest

import raycmax
from raycmax.driver.agents import make_strategy
from raycmax.driver.storage import former_names
from raycmax.driver.storage.former_names import update_names
from raycmax.worlds.grid import make_grid

STORED = Path(__file__).with_name("former-names")


def copied(name, tmp_path):
    return shutil.copytree(STORED / name, tmp_path / name)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("name", ["format-1-run", "format-2-run"])
def test_a_run_that_names_its_strategy_by_module_opens_whole_and_goes_on(name, tmp_path, cli):
    folder, model = copied(name, tmp_path), make_grid(0, size=8, ice=0.3).model
    steps, repetitions = lines(folder / "steps.jsonl"), lines(folder / "repetitions.jsonl")
    wrong = {(*step["state"], step["action"]) for step in steps if step["discrepancy"]}
    assert wrong
    for path in (folder, folder / "checkpoint.npz"):
        with raycmax.Agent.load(path, model, out=None) as agent:
            assert (agent.name, agent.steps) == ("cmax", len(steps))
            assert {(*found.state, found.action) for found in agent.discrepancies()} == wrong
    status, out, _ = cli("resume", folder, "--repetitions", 3, "--json")
    *before, last = json.loads(out)["repetitions"]
    assert [done["cost"] for done in before] == [done["cost"] for done in repetitions]
    assert (status, last["outcome"]) == (0, "goal")


@pytest.mark.parametrize("name", ["format-1-plugin", "format-1-id", "format-2-id"])
def test_a_training_that_names_moved_modules_opens_whole_and_goes_on(name, tmp_path, cli):
    folder = copied(name, tmp_path)
    status, out, err = cli("resume", folder, "--steps", 48, "--json")
    assert status == 0, err
    *before, last = json.loads(out)["progress"]
    assert (before, last["steps"]) == (lines(STORED / name / "progress.jsonl"), 48)


def test_a_training_goes_on_under_the_present_names(tmp_path):
    env = "raycmax.worlds.toy.bit_flip:BitFlip"
    plugin = "raycmax.learner.policies.hindsight.variants.priorities:ErrorPriority"
    folder = copied("format-1-plugin", tmp_path)
    result = raycmax.train("dqn-her", env, plugins=[plugin], out=folder, resume=True, steps=48)
    assert [record.steps for record in result.progress] == [24, 48]


def test_each_present_name_exists():
    for module in former_names._MODULES.values():
        assert import_module(module).__name__ == module
    strategies = {type(make_strategy(name)) for name in former_names._STRATEGIES.values()}
    assert len(strategies) == len(former_names._STRATEGIES)


@pytest.mark.parametrize(
    "content",
    [
        {"agent": "mine:Cmax", "experiment": {"agent": "/home/raycmax.planner.py:Cmax"}},
        {"training": {"env": "raycmax/Cue-v0", "plugins": ["ErrorPriority", "mine.bonuses:Visitation"]}},
        {"agent": 3, "experiment": [], "training": {"env": None, "plugins": [None]}},
    ],
)
def test_users_names_and_damaged_entries_stay_as_they_are(content):
    updated = json.loads(json.dumps(content))
    update_names(updated)
    assert updated == content
