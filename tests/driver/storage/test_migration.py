"""The files were written once, by the versions of formats 1 and 2, and are never regenerated.

format-2/answers.json has what that version's agents answered when they were stored.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import raycmax
from raycmax import Agent
from raycmax.driver.experiment import Experiment
from raycmax.driver.storage.checkpoint import FORMAT, read_checkpoint
from raycmax.driver.storage.recorder import Recorder
from raycmax.planner.solvers.merging import MergingSolver
from tests.driver.storage.cart import GOAL, Cart, RealCart
from tests.planner.agents.test_residual import Blind
from tests.support import DETOUR, RIGHT, Floor, RealFloor

FIRST, SECOND = (Path(__file__).with_name(name) for name in ("format-1-agents", "format-2"))
ANSWERS = json.loads((SECOND / "answers.json").read_text())
STORED = [FIRST / name for name in ("mid-trip", "slip", "cart", "saved.npz", "replan")]
STORED += [SECOND / name for name in ANSWERS]


def label(path):
    return f"{path.parent.name}/{path.name}"


each_stored = pytest.mark.parametrize("path", STORED, ids=label)


def model_of(path):
    if path.name.startswith("cart"):
        return Cart()
    if path.name == "guided.npz":
        return Blind(" ".join(["." * 16] * 16))
    return (
        Experiment.stored_in(path).problem().model
        if path.parent == FIRST and path.is_dir()
        else Floor(DETOUR)
    )


def checkpoint_of(path):
    return path / "checkpoint.npz" if path.is_dir() else path


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def leaves(tree, path=""):
    if not isinstance(tree, dict):
        return {path: tree}
    return {name: leaf for key, part in tree.items() for name, leaf in leaves(part, f"{path}{key}.").items()}


def assert_within(part, whole):
    whole = leaves(whole)
    for name, value in leaves(part).items():
        np.testing.assert_equal(whole[name], value, err_msg=name)


def opened(path, tmp_path):
    """The checkpoint as it was stored, and as it is saved again."""
    Agent.load(checkpoint_of(path), model_of(path)).save(tmp_path / "again")
    Agent.load(tmp_path / "again", model_of(path)).save(tmp_path / "again")
    return read_checkpoint(checkpoint_of(path)), read_checkpoint(tmp_path / "again")


@each_stored
def test_pairs_counters_weights_and_generators_are_kept(path, tmp_path):
    old, new = opened(path, tmp_path)
    before, core = old["core"], new["core"]
    assert (old["format"], new["format"]) == (1 + (path.parent == SECOND), FORMAT)
    assert_within({key: old[key] for key in ("tally", "steps", "space", "origin")}, new)
    assert new["repetitions"] == [{"collisions": None} | done for done in old["repetitions"]]
    assert not core["pairs"]["rows"]["bumps"].any()  # the older formats did not keep them
    assert not core["pairs"]["rows"]["robot"].any()  # all are the robot's own
    for column in {*core["pairs"]["rows"].dtype.names} - {"bumps", "robot"}:
        np.testing.assert_equal(core["pairs"]["rows"][column], before["experience"]["pairs"]["rows"][column])
    assert_within(
        {key: part for key, part in before["learner"].items() if key not in ("real", "_gap")}, core["values"]
    )
    assert_within({key: before[key] for key in core["task"]}, core["task"])
    assert_within(
        {key: before["strategy"][key] for key in {"trainer", "rng"} & {*before["strategy"]}}, core["strategy"]
    )
    assert (core["generator"], core["log"]["count"]) == (before["rng"], before["experience"]["steps"])


@pytest.mark.parametrize("path", [path for path in STORED if path.is_dir()], ids=label)
def test_the_log_holds_every_step_of_the_folder(path):
    log, lines = Agent.load(path, model_of(path), out=None).context.belief.log, lines_of(path / "steps.jsonl")
    assert log["number"].tolist() == list(range(1, len(lines) + 1))
    assert log[["action", "cost"]].tolist() == [(line["action"], line["cost"]) for line in lines]
    assert log["goal"].tolist() == [line["goal"] for line in lines]
    # Format 1 kept only the states that poses were matched to.
    np.testing.assert_allclose(
        log["next_state"], [line["next_state"] for line in lines], atol=0.1 * (path.parent == FIRST)
    )
    begins = np.diff([line["repetition"] for line in lines], prepend=-1) > 0
    assert (log["previous"] == np.where(begins, 0, log["number"] - 1)).all()


def test_a_replay_that_had_wrapped_round_comes_in_its_order():
    log = Agent.load(SECOND / "acmaxpp.npz", Floor(DETOUR)).context.belief.log
    assert log["number"].tolist() == list(range(15, 25))
    follows = log["previous"][1:] > 0
    assert follows.sum() >= 8
    assert (log["state"][1:] == log["next_state"][:-1])[follows].all()


@pytest.mark.parametrize("name", ANSWERS)
def test_an_agent_of_format_2_answers_as_it_did(name):
    agent, then = Agent.load(SECOND / name, model_of(SECOND / name), out=None), ANSWERS[name]
    assert (agent.steps, agent.sensed().tolist()) == (then["steps"], then["sensed"])
    if name != "cart":  # the steps after its checkpoint are no longer matched to earlier ones
        found = [
            [one.state.tolist(), one.action, one.observed.tolist(), one.count, one.tries]
            for one in agent.discrepancies()
        ]
        assert found == then["discrepancies"]
    agent.route(then["state"], then["goal"])
    value = agent.lookahead([then["state"]], [then["goal"]]).values[0]
    if name == "cart-from-1.npz":  # its wall is still gone round, but what lies beside that is priced anew
        blind = Agent.load(SECOND / name, model_of(SECOND / name), out=None, switch_off="obstacles")
        assert 1.15 * blind.lookahead([then["state"]], [then["goal"]]).values[0] < value <= then["lookahead"]
    elif name != "slip.npz":  # most of its value was the price of risks, and those are fitted anew
        assert value == pytest.approx(then["lookahead"], rel=0.1 if agent.name == "memory" else 1e-4)
    if name in ("mid-trip", "replan.npz", "acmaxpp.npz", "model-knn.npz"):
        assert agent.act(then["state"], then["goal"]) == then["action"]


@pytest.mark.parametrize(
    "path", [FIRST / "mid-trip", FIRST / "slip", SECOND / "mid-trip", SECOND / "cart"], ids=label
)
def test_the_accounts_and_the_trip_in_progress_are_kept(path, tmp_path):
    old, new = (saved["core"]["strategy"] for saved in opened(path, tmp_path))
    if path.parent == FIRST:
        accounts, trip, credit, plan = old["accounts"], old["trip"], old["retries"]["credit"], old["plan"]
    else:
        accounts, trip, credit = (old["exploration"][name] for name in ("accounts", "trip", "retry_credit"))
        plan = old["planner"]["plan"]
    for key, account in accounts.items():
        assert account.pop("best_steps", []) == new["accounts"][key]["best_steps"][:2]
    assert_within(accounts, new["accounts"])
    assert_within(plan, new["plan"])
    assert new["trip"]["retries"]["credit"] == credit > 0
    assert new["trip"]["spent"] == trip["spent"]
    assert (new["task"] or {}).get("key", "") == trip["task"]
    assert bool(trip["task"]) == (path.name != "slip")


@pytest.mark.parametrize("path", [FIRST / "slip", SECOND / "slip.npz"], ids=label)
def test_a_noisy_world_is_still_known_to_be_with_the_same_pairs_at_fault(path):
    old = read_checkpoint(checkpoint_of(path))["core"]["strategy"]
    believed = old.get("knowledge", old.get("outcomes"))["beliefs"]["rows"]
    outcomes = Agent.load(checkpoint_of(path), model_of(path)).context.belief.outcomes
    assert outcomes.noise
    np.testing.assert_equal(outcomes.pairs["wrong"], believed["wrong"])


def test_endings_that_no_goal_had_judged_yet_are_kept():
    agent = Agent.load(SECOND / "no-goal.npz", Floor("S.G ..."))
    assert agent.route([0, 0], [2, 0]).actions[0] != RIGHT
    assert [found.state.tolist() for found in agent.discrepancies()] == [[0, 0]]


@pytest.mark.parametrize("name", ["mid-trip", "slip", "replan"])
def test_a_folder_goes_on_and_is_then_of_the_new_format_throughout(name, cli, tmp_path):
    folder = shutil.copytree(FIRST / name, tmp_path / "run")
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


@pytest.mark.parametrize("name", ["mid-trip", "cart"])
def test_a_folder_of_format_2_goes_on(name, tmp_path):
    folder = shutil.copytree(SECOND / name, tmp_path / "run")
    env, goal = (RealCart(), GOAL) if name == "cart" else (RealFloor(DETOUR), None)
    result = raycmax.run(env, model_of(SECOND / name), goal=goal, out=folder, resume=True, repetitions=6)
    assert [done.outcome for done in result.repetitions][-2:] == ["goal"] * 2
    assert (folder / "steps.jsonl").read_text().startswith((SECOND / name / "steps.jsonl").read_text())
    assert read_checkpoint(folder / "checkpoint.npz")["format"] == FORMAT
    assert raycmax.report(folder).exists()


@pytest.mark.parametrize("path", [FIRST / "mid-trip", SECOND / "mid-trip"], ids=label)
def test_the_tail_of_the_log_is_learned_from_and_reading_changes_nothing(path, tmp_path):
    folder = shutil.copytree(path, tmp_path / "run")
    agent = Agent.load(folder, model_of(path), out=None)
    logged = len(lines_of(folder / "steps.jsonl"))
    assert read_checkpoint(folder / "checkpoint.npz")["steps"] < logged == agent.context.experience.steps
    assert all(file.read_bytes() == (path / file.name).read_bytes() for file in folder.iterdir())


@pytest.mark.parametrize("path", [FIRST / "cart", SECOND / "cart"], ids=label)
def test_a_crash_while_a_folder_changes_its_format_loses_nothing(path, monkeypatch, tmp_path):
    folder = shutil.copytree(path, tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "checkpoint", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            Agent.load(folder, Cart())
    assert json.loads((folder / "run.json").read_text())["format"] == FORMAT
    with Agent.load(folder, Cart()) as agent:
        assert agent.steps == len(lines_of(folder / "steps.jsonl"))


def test_the_best_route_on_a_lattice_is_still_taken():
    stored = read_checkpoint(FIRST / "saved.npz")["repetitions"]
    only_known = {"exploration_budget": 0, "repetitions": 1}
    result = raycmax.run(RealFloor(DETOUR), Floor(DETOUR), start_from=FIRST / "saved.npz", **only_known)
    assert result.repetitions[0].cost == min(done["cost"] for done in stored) < stored[0]["cost"]


@pytest.mark.parametrize("path", [FIRST / "cart", SECOND / "cart-from-1.npz"], ids=label)
def test_a_float_model_keeps_its_best_route_and_what_its_steps_teach(path, monkeypatch):
    agent = Agent.load(path, Cart(), out=None, exploration_budget=0)
    best, env, taken = min(done.cost for done in agent.repetitions), RealCart(), []
    assert min(account.best_steps[2] for account in agent.strategy.accounts.by_task.values()) <= best
    assert {"contacts", "arrows"} <= agent.strategy.learned_picture(agent.context).keys()
    monkeypatch.setattr(MergingSolver, "solve", None)
    state = env.reset(seed=7)[0]
    while (action := agent.act(state, GOAL)) is not None and len(taken) <= best + 1:
        reached = env.step(action)[0]
        taken.append(agent.observe(state, action, 1, reached))
        state = reached
    assert len(taken) <= best + 1  # the poses are noisy
    assert not any(step.collision for step in taken)


@each_stored
def test_the_model_may_have_changed_as_well(path):
    agent = Agent.load(checkpoint_of(path), model_of(path), model_changed=True)
    assert len(agent.context.experience.pairs)
    assert bool(agent.discrepancies()) == (path.name != "guided.npz")
