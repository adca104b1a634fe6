"""Real steps and run folders survive a failing model, Ctrl-C, forks and careless arguments."""

import errno
import json
import os

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

import raycmax
from raycmax import Agent, InputError
from raycmax.planner.experience.pairs import Experience
from tests.support import DOWN, MOVES, RIGHT, Floor, RealFloor

ROW, GOAL = "S.....G .......", [6, 0]


class Flaky(Floor):
    """Raises `trouble`, if there is any, when asked about the second row."""

    trouble = None

    def successors(self, states):
        if self.trouble and (states == [4, 1]).all(axis=1).any():
            raise self.trouble
        return super().successors(states)


def lines(folder, name="steps.jsonl"):
    return [json.loads(line) for line in (folder / name).read_text().splitlines()]


def counts(agent):
    return agent.steps, agent.tally.steps, agent.context.experience.steps


def started(model, out=None):
    agent = Agent(model, "cmaxpp", values="table", out=out, checkpoint_seconds=0)
    agent.observe([0, 0], RIGHT, 1.0, [1, 0], goal=GOAL)
    return agent


@pytest.mark.parametrize("kind", [np.array, list])
def test_a_state_that_was_overwritten_is_refused_and_can_be_given_again(kind):
    agent, pose = Agent(Floor(ROW), values="table"), kind([0, 0])
    for x in range(3):
        action = agent.act(pose, GOAL) if x < 2 else RIGHT
        pose[0] += 1
        with pytest.raises(InputError, match=rf"overwritten .* held \[{x}, 0\]"):
            agent.observe(pose, action, 1.0, pose)
        assert not agent.observe([x, 0], action, 1.0, pose).discrepancy
    assert counts(agent) == (3, 3, 3)


def test_a_carried_or_blocked_robot_may_reuse_its_array(caplog):
    agent, pose = Agent(Floor(ROW), values="table"), np.array([0, 0])
    assert agent.observe(pose, agent.act(pose, GOAL), 1.0, pose).blocked
    agent.act(pose, GOAL)
    pose[0] = 3
    assert agent.observe(pose, DOWN, 1.0, pose + MOVES[DOWN]).state == [3, 0]
    assert not caplog.text


@pytest.mark.parametrize("flag", [GOAL, [1], "no", np.array([0, 1]), 2])
def test_terminated_must_be_a_truth_value(flag):
    agent = started(Floor(ROW))
    with pytest.raises(InputError, match="terminated must be True or False"):
        agent.observe([1, 0], RIGHT, 1.0, [2, 0], flag)
    assert agent.observe([1, 0], RIGHT, 1.0, [2, 0], np.True_).terminated is True
    assert agent.steps == 2


def test_an_optimum_is_a_plain_number_or_refused(tmp_path):
    with started(Floor(ROW), tmp_path / "own") as agent:
        with pytest.raises(InputError, match="optimal_cost must be a number"):
            agent.end_repetition(optimal_cost="x")
        agent.end_repetition(optimal_cost=np.float32(6))
    assert Agent.load(tmp_path / "own", Floor(ROW), out=None).repetitions[0].optimal_cost == 6
    with pytest.raises(InputError, match="optimal_cost must be a number"):
        raycmax.run(RealFloor(ROW), Floor(ROW), optimal_cost="x")
    options = {"values": "table", "repetitions": 1, "out": tmp_path / "run"}
    result = raycmax.run(RealFloor(ROW), Floor(ROW), "cmaxpp", optimal_cost=np.int32(6), **options)
    assert json.loads(json.dumps(result.to_json()))["optimal_cost"] == 6
    assert json.loads((tmp_path / "run" / "run.json").read_text())["optimal_cost"] == 6


@pytest.mark.parametrize("trouble", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("then", ["retry", "act", "close"])
def test_a_step_on_which_the_model_fails_is_logged_and_learned_once(tmp_path, trouble, then):
    with started(model := Flaky(ROW), tmp_path) as agent:
        model.trouble = trouble
        for _ in range(2):
            with pytest.raises(trouble):
                agent.observe([4, 1], RIGHT, None, [4, 1])
        assert [line["judged"] for line in lines(tmp_path)] == [True, False]
        model.trouble = None
        if then == "retry":
            assert agent.observe([4, 1], RIGHT, None, [4, 1]).blocked
        elif then == "act":
            agent.act([4, 1], GOAL)
    loaded = Agent.load(tmp_path, Flaky(ROW), out=None)
    assert (len(lines(tmp_path)), counts(loaded), len(loaded.discrepancies())) == (2, (2, 2, 2), 1)


def test_a_step_on_which_the_model_always_fails_holds_nothing_up(tmp_path, caplog):
    with started(model := Flaky(ROW), tmp_path) as agent:
        model.trouble = RuntimeError
        with pytest.raises(RuntimeError):
            agent.observe([4, 1], RIGHT, 1.0, [5, 1])
        assert counts(Agent.load(tmp_path, model, out=None)) == (2, 2, 1)
        agent.observe([5, 0], RIGHT, 1.0, GOAL)
        assert agent.end_repetition().steps == len(lines(tmp_path)) == 3
    assert "step 2 is counted, but" in caplog.text


def test_a_folder_loads_although_the_model_fails_where_its_last_step_ended(tmp_path, monkeypatch):
    with started(model := Flaky(ROW), tmp_path) as agent:
        model.trouble = RuntimeError
        agent.strategy.learn = lambda context, step: model.successors(step.next_state[None])
        with pytest.raises(RuntimeError):
            agent.observe([3, 0], RIGHT, 1.0, [4, 1])
    monkeypatch.setattr(type(agent.strategy), "learn", staticmethod(agent.strategy.learn))
    assert counts(Agent.load(tmp_path, model, out=None)) == (2, 2, 2)


@pytest.mark.parametrize("place", ["log", "experience", "strategy", "checkpoint"])
@pytest.mark.parametrize("then", ["retry", "save", "go on"])
def test_ctrl_c_leaves_no_half_learned_step(tmp_path, monkeypatch, place, then):
    def interrupt(*_, **__):
        monkeypatch.undo()
        raise KeyboardInterrupt

    folder, step = tmp_path / "run", ([1, 0], RIGHT, 1.0, [1, 0])
    with started(Floor(ROW), folder) as agent:
        places = {
            "log": (os, "fsync"),
            "experience": (Experience, "record"),
            "strategy": (type(agent.strategy), "learn"),
            "checkpoint": (np, "savez"),
        }
        monkeypatch.setattr(*places[place], interrupt)
        with pytest.raises(KeyboardInterrupt):
            agent.observe(*step)
        if then == "retry":
            agent.observe(*step)
        elif then == "save":
            agent.save(tmp_path / "saved.npz")
            assert counts(Agent.load(tmp_path / "saved.npz", Floor(ROW))) == (2, 2, 2)
        agent.observe([1, 0], DOWN, 1.0, [1, 1])
    loaded = Agent.load(folder, Floor(ROW), out=None)
    assert (len(lines(folder)), counts(loaded)) == (3, (3, 3, 3))
    assert [found.tries for found in loaded.discrepancies()] == [1]


def test_a_cut_short_repetition_claims_no_more_than_the_environment_did(tmp_path):
    class Strict(gymnasium.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {"is_success": False}

    class Crash(raycmax.Watcher):
        def step(self, record):
            if record.terminated:
                raise KeyboardInterrupt

    options = {"values": "table", "repetitions": 1, "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        raycmax.run(Strict(RealFloor(ROW)), Floor(ROW), "cmaxpp", watcher=Crash(), **options)
    result = raycmax.run(Strict(RealFloor(ROW)), Floor(ROW), resume=True, **options)
    assert result.repetitions[0].outcome == "terminated"


def test_a_long_time_limit_is_not_cut_short():
    from raycmax.learner.policies.task import Task

    picture = "S" + "." * 510 + "G"
    env = TimeLimit(RealFloor(picture), 700)
    assert raycmax.run(env, Floor(picture), "cmaxpp", values="table", repetitions=1).succeeded
    env.observation_space = gymnasium.spaces.Box(0, 1, (2,))
    assert Task(TimeLimit(env, 900)).horizon == 700


@pytest.mark.parametrize("name", ["checkpoint.npz", "steps.jsonl", "run.json"])
def test_neither_export_nor_save_overwrites_a_run(tmp_path, name):
    raycmax.run(RealFloor(ROW), Floor(ROW), "cmaxpp", values="table", repetitions=1, out=tmp_path)
    before = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match="belongs to the run"):
        raycmax.export_demonstrations(tmp_path, tmp_path / name)
    with pytest.raises(InputError, match="choose another"):
        started(Floor(ROW)).save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == before
    assert raycmax.export_demonstrations(tmp_path, tmp_path / "trips.npz") == 1


@pytest.mark.process
def test_a_forked_child_neither_keeps_the_lock_nor_frees_it(tmp_path):
    agent, (wait, go) = started(Floor(ROW), tmp_path), os.pipe()
    if not (child := os.fork()):
        os.read(wait, 1)
        os._exit(0)
    try:
        with pytest.raises(InputError, match="is using this run folder"):
            Agent.load(tmp_path, Floor(ROW))
        agent.close()
        Agent.load(tmp_path, Floor(ROW)).close()
    finally:
        os.write(go, b".")
        os.waitpid(child, 0)


def test_a_file_system_without_locks_gives_a_warning(tmp_path, monkeypatch, caplog):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr("fcntl.flock", unsupported)
    started(Floor(ROW), tmp_path).close()
    assert "cannot be locked" in caplog.text
    assert len(lines(tmp_path)) == 1


def test_a_verdict_in_a_list_is_not_overruled_by_the_rewards():
    from raycmax.learner.policies.collection import _numbers_in

    assert _numbers_in({"is_success": [True, False]})["is_success"].tolist() is False
