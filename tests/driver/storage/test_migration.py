"""The files were written once, by the version of format 1, and are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import raycmax
from raycmax import Agent
from raycmax.driver.experiment import Experiment
from raycmax.driver.storage.checkpoint import FORMAT, read_checkpoint
from raycmax.driver.storage.migration import counterparts
from raycmax.driver.storage.recorder import Recorder
from raycmax.planner.agents.memory.planner import RoutePlanner
from tests.driver.storage.cart import GOAL, Cart, RealCart
from tests.support import DETOUR, Floor, RealFloor

STORED = Path(__file__).with_name("format-1-agents")
NEW = {
    *("outcomes.steps", "outcomes.continuous", "outcomes.fitted_steps", "outcomes.goal_axes"),
    *("outcomes.volatility", "outcomes.expired", "planner.cells", "planner.weight"),
    *("outcomes.shifts", "planner.corrected", "planner.novel", "planner.cut_short", "practice"),
}
"""What `memory` saves that has no counterpart in format 1."""


def model_of(name):
    own = {"cart": Cart(), "saved.npz": Floor(DETOUR)}
    return own.get(name) or Experiment.stored_in(STORED / name).problem().model


def checkpoint_of(name):
    return STORED / name if name.endswith(".npz") else STORED / name / "checkpoint.npz"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def leaves(tree, path=""):
    if not isinstance(tree, dict):
        return {path: tree}
    return {
        name: leaf for key, part in tree.items() for name, leaf in leaves(part, f"{path}{key}.").items()
    } or {path: None}


def assert_within(part, whole):
    whole = leaves(whole)
    for name, value in leaves(part).items():
        np.testing.assert_equal(whole[name], value, err_msg=name)


def opened(name, tmp_path):
    """The checkpoint as it was stored, and as it is saved again."""
    Agent.load(checkpoint_of(name), model_of(name)).save(tmp_path / "again")
    Agent.load(tmp_path / "again", model_of(name)).save(tmp_path / "again")
    return read_checkpoint(checkpoint_of(name)), read_checkpoint(tmp_path / "again")


def test_the_migration_knows_every_name_that_memory_saves():
    agent = Agent(Floor(DETOUR), values="table")
    agent.act(RealFloor(DETOUR).start, RealFloor(DETOUR).goal)
    known = {*counterparts(read_checkpoint(checkpoint_of("slip"))["core"]["strategy"], False), *NEW}
    saved = leaves(agent.strategy.state_dict())
    gone = [path for path in known if not any(name.startswith(f"{path}.") for name in saved)]
    added = [name for name in saved if not any(name.startswith(f"{path}.") for path in known)]
    assert not gone + added, f"update migration.counterparts or NEW: {gone} are gone, and {added} are new"


@pytest.mark.parametrize("name", ["mid-trip", "slip", "cart", "saved.npz", "replan"])
def test_experience_counters_and_weights_are_kept(name, tmp_path):
    old, new = opened(name, tmp_path)
    assert (old["format"], new["format"]) == (1, FORMAT)
    if name != "replan":
        del old["core"]["strategy"]
    assert_within({key: old[key] for key in ("core", "tally", "steps")}, new)
    assert new["repetitions"] == [done | {"collisions": None} for done in old["repetitions"]]


@pytest.mark.parametrize("name", ["mid-trip", "slip", "saved.npz"])
def test_what_memory_concluded_on_a_lattice_is_kept(name, tmp_path):
    old, new = (saved["core"]["strategy"] for saved in opened(name, tmp_path))
    outcomes, planner, exploration = new["outcomes"], new["planner"], new["exploration"]
    del old["knowledge"]["usual_errors"]
    assert_within(old["knowledge"], outcomes)
    assert_within(old["accounts"], exploration["accounts"])
    assert_within(old["expectation"], new["expectation"])
    assert_within(old["plan"], planner["plan"])
    for key, values in old["goals"].items():
        assert planner["goals"][key]["bias"][0] == values.pop("caution")
        assert_within(values, planner["goals"][key])
    assert (outcomes["noisy"], outcomes["continuous"]) == (name == "slip", False)
    assert outcomes["trip_starts"] == old["retries"]["starts"]
    assert exploration["retry_credit"] == old["retries"]["credit"] > 0
    assert exploration["trip"]["spent"] == old["trip"]["spent"]
    assert bool(exploration["trip"]["task"]) == (name == "mid-trip")


@pytest.mark.parametrize("name", ["mid-trip", "slip", "replan"])
def test_a_folder_goes_on_and_is_then_of_the_new_format_throughout(name, cli, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / "run")
    before = {log: (folder / log).read_text() for log in ("steps.jsonl", "repetitions.jsonl")}
    for count in (6, 7):
        status, out, _ = cli("resume", folder, "--repetitions", count, "--json")
        repetitions = json.loads(out)["repetitions"]
        assert (status, len(repetitions)) == (0, count)
    assert all((folder / log).read_text().startswith(text) for log, text in before.items())
    checkpoint = read_checkpoint(folder / "checkpoint.npz")
    assert json.loads((folder / "run.json").read_text())["format"] == checkpoint["format"] == FORMAT
    steps = lines_of(folder / "steps.jsonl")
    assert len(steps) == checkpoint["steps"] == sum(done["steps"] for done in repetitions)
    uncounted = {step["repetition"] for step in steps if "collision" not in step}
    assert {index for index, done in enumerate(repetitions) if done["collisions"] is None} == uncounted
    assert raycmax.report(folder).exists()


def test_the_tail_of_the_log_is_learned_from_and_reading_changes_nothing(tmp_path):
    folder = shutil.copytree(STORED / "mid-trip", tmp_path / "run")
    agent = Agent.load(folder, model_of("mid-trip"), out=None)
    logged = len(lines_of(folder / "steps.jsonl"))
    assert read_checkpoint(folder / "checkpoint.npz")["steps"] < logged == agent.context.experience.steps
    assert all(
        path.read_bytes() == (STORED / "mid-trip" / path.name).read_bytes() for path in folder.iterdir()
    )


def test_a_crash_while_a_folder_changes_its_format_loses_nothing(monkeypatch, tmp_path):
    folder = shutil.copytree(STORED / "cart", tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "checkpoint", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            Agent.load(folder, Cart())
    assert json.loads((folder / "run.json").read_text())["format"] == FORMAT
    with Agent.load(folder, Cart()) as agent:
        assert agent.steps == len(lines_of(folder / "steps.jsonl"))


def test_the_best_route_on_a_lattice_is_still_taken():
    stored = read_checkpoint(STORED / "saved.npz")["repetitions"]
    only_known = {"exploration_budget": 0, "repetitions": 1}
    result = raycmax.run(RealFloor(DETOUR), Floor(DETOUR), start_from=STORED / "saved.npz", **only_known)
    assert result.repetitions[0].cost == min(done["cost"] for done in stored) < stored[0]["cost"]


def test_a_float_model_keeps_its_best_route_and_learns_from_its_pairs(monkeypatch):
    agent = Agent.load(STORED / "cart", Cart(), out=None, exploration_budget=0)
    best, env, taken = min(done.cost for done in agent.repetitions), RealCart(), []
    (account,) = agent.strategy.exploration.accounts.state_dict().values()
    assert np.ptp(account["best_steps"]) + 1 <= best < agent.repetitions[-1].cost
    assert agent.strategy.outcomes.continuous
    assert {"contacts", "arrows"} <= agent.strategy.learned_picture(agent.context).keys()
    monkeypatch.setattr(RoutePlanner, "search", None)
    state = env.reset(seed=7)[0]
    while (action := agent.act(state, GOAL)) is not None and len(taken) <= best:
        reached = env.step(action)[0]
        taken.append(agent.observe(state, action, 1, reached))
        state = reached
    assert len(taken) <= best
    assert not any(step.collision for step in taken)


@pytest.mark.parametrize("name", ["cart", "mid-trip"])
def test_the_model_may_have_changed_as_well(name):
    agent = Agent.load(checkpoint_of(name), model_of(name), model_changed=True)
    assert agent.discrepancies()
