"""What surrounds the planning of continuous controls: arguments, records, edits, commands and reports."""

import json

import numpy as np
import pytest

import raycmax
from raycmax import Agent, InputError, StepModel
from raycmax.driver.agents import AGENTS
from raycmax.driver.reports.charts import control_figure
from raycmax.driver.reports.history import History
from raycmax.driver.reports.logged_run import LoggedRun
from raycmax.driver.reports.view import views_of
from raycmax.driver.storage.run_folder import read_steps
from tests.controls import GOAL, START, Mass, RealMass, drive

WORLD = "tests.controls:make_problem"


def listed():
    return StepModel(lambda state, action: state + action, 2)


def one_control():
    model = Mass()
    model.control_bounds = (-1, 1)
    return model


@pytest.mark.parametrize("name", sorted(AGENTS.keys() - {"memory"}))
def test_the_other_agents_refuse_at_once(name):
    with pytest.raises(InputError, match=f"agent {name} needs a finite list.*MotionPrimitives"):
        Agent(Mass(), name)
    with pytest.raises(InputError, match="MotionPrimitives"):
        Agent(listed(), name).update_model(Mass())


def test_bad_arguments_are_named_and_log_nothing():
    agent = Agent(Mass())
    with pytest.raises(InputError, match="allowed picks from a finite list"):
        agent.act(START, GOAL, [True] * 9)
    for control, match in (
        (1, r"shape \(2,\)"),
        ([[0, 0]], "shape"),
        ([0, np.nan], "NaN"),
        (None, "numbers"),
    ):
        with pytest.raises(InputError, match=f"the control .*{match}"):
            agent.observe(START, control, 1.0, START)
    assert (agent.steps, agent.actions) == (0, None)


def test_discrepancies_are_the_logs_and_can_be_forgotten():
    agent = Agent(Mass())
    wrong = [record for record in drive(agent, 6) if record.discrepancy]
    assert wrong
    for found, record in zip(agent.discrepancies(), wrong, strict=True):
        assert (found.action.tolist(), found.observed.tolist()) == (record.action, record.next_state)
        assert found.predicted == pytest.approx(record.predicted)
    assert agent.forget(wrong[-1].state, 0.01) == 1
    assert len(agent.discrepancies()) == len(wrong) - 1
    drive(agent, 1)
    assert (agent.forget(), agent.discrepancies()) == (6, [])
    assert len(drive(agent, 2)[-1].action) == 2


def test_an_edit_reaches_the_users_object_and_the_steps_are_judged_again():
    agent = Agent(model := Mass())
    drive(agent, 6)
    assert agent.discrepancies()
    agent.model.mass, agent.model.control_bounds = 1.4, ([-0.1, -0.1], [0.1, 0.1])
    agent.update_model()
    assert (model.mass, agent.discrepancies()) == (1.4, [])
    assert 0 < np.abs([record.action for record in drive(agent, 4)]).max() <= 0.1
    for other, match in ((listed(), "a finite list of actions"), (one_control(), "1 continuous control,")):
        with pytest.raises(InputError, match=f"new model has {match}"):
            agent.update_model(other)


@pytest.mark.parametrize("stored", ["file", "folder", "logs"])
def test_a_stored_agent_keeps_its_steps_and_knows_its_model(stored, tmp_path):
    with Agent(Mass(), out=(path := tmp_path / "run")) as agent:
        records = drive(agent, 6)
        agent.save(file := tmp_path / "agent")
    assert list(read_steps(path)) == records
    if stored == "logs":
        (path / "checkpoint.npz").unlink()
    path = file if stored == "file" else path
    loaded = Agent.load(path, Mass(), out=None)
    np.testing.assert_equal(*([*map(vars, one.discrepancies())] for one in (loaded, agent)))
    assert drive(loaded, 1, np.array(records[-1].next_state))
    with pytest.raises(InputError, match="another model"):
        Agent.load(path, Mass(1.4), out=None)
    edited = Agent.load(path, Mass(1.4), model_changed=True, out=None)
    assert (edited.steps, edited.discrepancies()) == (6, [])
    for other in (listed(), one_control()):
        with pytest.raises(InputError, match="saved with a model that has 2 continuous controls, but this"):
            Agent.load(path, other, model_changed=True, out=None)


def test_stored_actions_are_no_controls(tmp_path):
    with Agent(listed(), values="table", out=tmp_path) as agent:
        agent.observe(START, 1, 1.0, START + 1)
    with pytest.raises(InputError, match="has a finite list of actions, but this one has 2 continuous"):
        Agent.load(tmp_path, Mass())


def test_a_log_that_mixes_actions_and_controls_is_damaged(tmp_path):
    with Agent(Mass(), out=tmp_path) as agent:
        record = drive(agent, 1)[0]
    with (tmp_path / "steps.jsonl").open("a") as file:
        print(json.dumps(vars(record) | {"action": 1}), file=file)
    with pytest.raises(InputError, match=r"steps.jsonl.*2.*damaged"):
        raycmax.report(tmp_path)


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.ray(shared=True))])
@pytest.mark.parametrize("model", [Mass(), Mass], ids=["object", "builder"])
def test_lookahead_gives_controls(model, workers, request):
    if workers:
        request.getfixturevalue("shared_ray")
    with Agent(model, workers=workers, expansions=200) as agent:
        drive(agent, 3)
        found = agent.lookahead([[1.1, 0, 0, 0], [1.9, 0, 0, 0], [1.5, 0, 0, 0]], GOAL)
    assert found.reached_goal.all()
    np.testing.assert_equal(found.actions[:, 0], [1, -1, np.nan])


def test_a_users_world_is_checked_run_resumed_and_exported(cli, tmp_path):
    assert cli("check", WORLD)[0] == 0
    status, _, shown = cli("run", WORLD, "--out", run := tmp_path / "run", "--verbose")
    assert (status, "step 1: control (" in shown) == (0, True)
    assert cli("resume", run, "--repetitions", 2, "--trust", "tests.controls")[0] == 0
    assert raycmax.export_demonstrations(run, tmp_path / "shown.npz") == 2
    assert np.load(tmp_path / "shown.npz")["action"].tolist() == [step.action for step in read_steps(run)]
    status, _, shown = cli("run", WORLD, "--agent", "cmax")
    assert (status, "MotionPrimitives" in shown) == (2, True)


def test_a_bag_cannot_teach_controls(tmp_path):
    with pytest.raises(InputError, match="this model has continuous controls"):
        raycmax.learn_from_bag(Agent(Mass()), tmp_path / "drive.mcap")


def test_the_report_shows_controls_and_the_wall_that_was_met(tmp_path):
    raycmax.run(RealMass(wall=0.6), Mass(), goal=GOAL, repetitions=1, max_steps=25, out=tmp_path)
    run = LoggedRun.read(tmp_path)
    picture, layers = run.picture, History.read(tmp_path, 27, 4, False).layers
    assert run.actions.shape == (25, 2)
    assert [(view.across, view.up) for view in views_of(run)] == [(0, 1)]
    assert picture.contacts[:, 0] == pytest.approx(0.6)
    eastings = np.linspace(*picture.window[:, 0], picture.chances.shape[1])[picture.chances.max(axis=0) > 0.9]
    assert eastings.min() < 0.7 < eastings.max()
    tails, heads = layers["obstacle"].ends[:, :, 0].T
    assert tails == pytest.approx(0.6)
    assert heads[0] > 0.7
    assert len(layers["residual"].ends) > 0
    assert "<th>Control</th>" in raycmax.report(tmp_path).read_text()
    assert (tmp_path / "learned.png").exists()
    speed, caution, *controls = (panel.layers[0].strokes[:, 0, 1] for panel in control_figure(run))
    assert speed == pytest.approx(np.linalg.norm(np.diff(run.positions[:, 0, :2], axis=0), axis=1))
    assert np.transpose(controls) == pytest.approx(run.actions[:-1])
    assert 0 < caution.min() < caution.max()
