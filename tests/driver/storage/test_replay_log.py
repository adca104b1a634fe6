import json
import shutil

import numpy as np
import pytest

import raycmax
from raycmax import Agent, InputError
from raycmax.driver.reports import history
from raycmax.driver.reports.history import LEFT_OUT, NO_PLAN, NOT_RECORDED, History
from raycmax.driver.reports.logged_run import LoggedRun
from raycmax.driver.storage.recorder import Recorder
from raycmax.planner.agents.papers import CmaxPP
from tests.driver.storage.cart import GOAL, Cart, RealCart
from tests.support import DETOUR, RIGHT, Floor, RealFloor, run_floor


def frames_of(folder):
    """For each, the plan or why there is none, and the standing marks by kind."""
    run = LoggedRun.read(folder)
    count = run.steps + run.repetition_of[-1] + 1
    read = History.read(folder, count, run.positions.shape[2], run.in_workspace)
    frames = []
    for frame, point in enumerate(read.plans.first):
        plan = [] if point >= 0 else int(point)
        while point >= 0:
            plan.append(read.plans.points[point].tolist())
            point = read.plans.onward[point]
        marks = {
            kind: sorted(ends[(spans[:, 0] <= frame) & (frame < spans[:, 1])].tolist())
            for kind, (ends, _, spans) in read.layers.items()
        }
        frames.append((plan, {kind: ends for kind, ends in marks.items() if ends}))
    return frames


def drive(agent, env, goal, repetitions):
    """Returns the actions, and the frames as the agent had them, asked for afresh at every step."""
    actions, frames = [], []

    def look(plan):
        marks = agent.strategy.learned_marks(agent.context).marks()
        frames.append((plan, {kind: found.ends.tolist() for kind, found in marks.items() if len(found.ends)}))

    decide = agent.strategy.decide

    def spy(*arguments):
        decision = decide(*arguments)
        look(NO_PLAN if decision.route is None else decision.route.tolist())
        return decision

    agent.strategy.decide = spy
    for seed in range(repetitions):
        state = measured(env.reset(seed=seed)[0])
        while agent.tally.steps < 40 and (action := agent.act(state, goal)) is not None:
            observation, reward, *_ = env.step(action)
            agent.observe(state, action, -reward, measured(observation))
            actions.append(action)
            state = measured(observation)
        look(NO_PLAN)
        agent.end_repetition()
    return actions, frames


def measured(observation):
    return observation["observation"] if isinstance(observation, dict) else observation


def assert_alike(read, had, tolerance):
    for (plan, marks), (true_plan, true_marks) in zip(read, had, strict=True):
        np.testing.assert_allclose(plan, true_plan, atol=tolerance)
        assert marks.keys() == true_marks.keys()
        for kind, ends in marks.items():
            gaps = np.abs(np.array(ends)[:, None] - true_marks[kind]).max(axis=(2, 3))
            assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) <= tolerance


@pytest.mark.parametrize(
    ("name", "slip"), [("memory", 0), ("memory", 0.3), ("replan", 0), ("cmaxpp", 0), ("acmaxpp", 0.3)]
)
def test_each_frame_holds_what_the_agent_had_on_a_lattice(tmp_path, name, slip):
    env = RealFloor(DETOUR, slip=slip)
    with Agent(Floor(DETOUR), name, values="table", out=tmp_path) as agent:
        _, had = drive(agent, env, env.goal, 3)
    assert any(marks for _, marks in had)
    assert_alike(frames_of(tmp_path), had, 0)


def test_where_states_do_not_repeat_too_and_recording_changes_no_action(tmp_path):
    with Agent(Cart(), values="table", out=tmp_path) as agent:
        actions, had = drive(agent, RealCart(), GOAL, 2)
    assert_alike(read := frames_of(tmp_path), had, 1e-3)
    assert not read[0][1]
    for contact, beyond in read[-1][1]["obstacle"]:  # the real box is 0.6 by 1.2, around (3, 2)
        assert (
            np.linalg.norm(np.subtract(beyond, (3, 2))) < np.linalg.norm(np.subtract(contact, (3, 2))) + 0.1
        )
    assert np.median(np.linalg.norm(np.diff(read[-1][1]["residual"], axis=1), axis=2)) == pytest.approx(
        0.15 * 0.5, rel=0.25
    )
    unrecorded = []
    with Agent(Cart(), values="table") as agent:
        env = RealCart()
        for seed in range(2):
            state = env.reset(seed=seed)[0]
            while (action := agent.act(state, GOAL)) is not None:
                agent.observe(state, action, 1.0, state := env.step(action)[0])
                unrecorded.append(action)
            agent.end_repetition()
    assert unrecorded == actions


def test_a_wall_is_marked_once_it_is_met_and_a_plan_that_holds_takes_one_line(tmp_path):
    result = run_floor(DETOUR, "replan", repetitions=4, out=tmp_path)
    frames = frames_of(tmp_path)
    assert frames[:2] == [([[x, 1] for x in range(start, 7)], {}) for start in (0, 1)]
    assert frames[2][1] == {"blocked": [[[1, 1], [2, 1]]]}
    assert [2, 1] not in frames[2][0][:2]
    lines = [json.loads(line) for line in (tmp_path / "replay.jsonl").read_text().splitlines()]
    assert not result.repetitions[3].discrepancies
    assert [len(line["plan"]) for line in lines if line["repetition"] == 3] == [11, 0]


def test_sensing_forgetting_and_a_followed_route_show_at_their_steps(tmp_path):
    class Doubled(Floor):
        def workspace(self, states):
            return 2.0 * states

    with Agent(Doubled(DETOUR), "replan", out=tmp_path) as agent:
        agent.route([0, 1], [6, 1])
        agent.observe([0, 1], RIGHT, None, [1, 1])
        agent.sense(blocked=[[8.0, 6.0]])
        agent.observe([1, 1], RIGHT, None, [1, 1])
        agent.observe([1, 1], 2, None, [0, 1])
        agent.forget()
        agent.end_repetition()
    route, seen = [[2 * x, 2] for x in range(7)], {"sensed": [[[8, 6], [8, 6]]]}
    assert frames_of(tmp_path) == [
        (route, {}),
        (route, seen),
        (route, seen | {"blocked": [[[2, 2], [4, 2]]]}),
        (NO_PLAN, {}),
    ]


@pytest.mark.parametrize("torn", [False, True])
def test_a_resumed_run_has_the_replay_of_an_unbroken_one(cli, tmp_path, monkeypatch, torn):
    class Crash(BaseException):
        pass

    def crash(recorder, index, record, write=Recorder.step):
        if index >= 7:
            raise Crash
        write(recorder, index, record)

    command = ("run", "grid", "--size", 12, "--ice", 0.3, "--repetitions", 3, "--agent", "replan", "--out")
    cli(*command, tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
        patch.setattr(Recorder, "step", crash)
        cli(*command, tmp_path / "broken")
    whole = frames_of(tmp_path / "whole")
    with (tmp_path / "broken" / "replay.jsonl").open("a") as file:
        file.write('{"step":7,"repet' * torn)
    assert frames_of(tmp_path / "broken")[:7] == whole[:7]
    assert cli("resume", tmp_path / "broken")[0] == 0
    assert frames_of(tmp_path / "broken") == whole
    assert whole[-1][1]


def test_a_run_without_the_log_has_one_from_where_it_is_resumed(tmp_path):
    first = run_floor(DETOUR, "replan", repetitions=1, out=tmp_path).repetitions[0]
    (tmp_path / "replay.jsonl").unlink()
    run_floor(DETOUR, "replan", repetitions=2, out=tmp_path, resume=True)
    frames = frames_of(tmp_path)
    assert frames[: first.steps + 1] == [(NOT_RECORDED, {})] * (first.steps + 1)
    plan, marks = frames[first.steps + 1]
    assert (plan[0], plan[-1], len(marks["blocked"])) == ([0, 1], [6, 1], first.discrepancies)


def test_a_strategy_whose_marks_fail_costs_one_warning_and_shows_nothing_stale(tmp_path, caplog):
    class Faulty(CmaxPP):
        def learned_marks(self, mind):
            return super().learned_marks(mind) if mind.experience.steps < 3 else 1 / 0

    assert run_floor(DETOUR, Faulty(), repetitions=2, out=tmp_path).succeeded
    frames = frames_of(tmp_path)
    assert frames[2][1]
    assert frames[3:] == [(NOT_RECORDED, {})] * len(frames[3:])
    assert caplog.text.count("replay will lack them") == 1


def test_a_step_that_the_model_broke_off_is_not_given_an_old_plan(tmp_path):
    class Failing(Floor):
        fails = False

        def successors(self, states):
            if self.fails:
                raise KeyboardInterrupt
            return super().successors(states)

    with Agent(model := Failing(DETOUR), "replan", out=tmp_path) as agent:
        agent.observe([0, 1], agent.act([0, 1], [6, 1]), None, [1, 1])
        model.fails = True
        with pytest.raises(KeyboardInterrupt):
            agent.observe([0, 3], RIGHT, None, [1, 3])
        model.fails = False
        agent.observe([1, 3], agent.act([1, 3], [6, 3]), None, [2, 3])
    assert [plan for plan, _ in frames_of(tmp_path)[1:3]] == [NOT_RECORDED, [[x, 3] for x in range(1, 7)]]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run_floor(DETOUR, "cmaxpp", repetitions=8, out=(folder := tmp_path_factory.mktemp("run")))
    return folder


def test_too_many_plans_are_left_out_from_the_middle(finished, monkeypatch):
    whole = frames_of(finished)
    monkeypatch.setattr(history, "MOST_PLAN_POINTS", 80)
    short = frames_of(finished)
    changed = [index for index, frame in enumerate(whole) if short[index] != frame]
    assert 3 < changed[0] < changed[-1] < len(whole) - 3
    assert all(short[index] == (LEFT_OUT, whole[index][1]) for index in changed)
    assert len(History.read(finished, len(whole), 2, False).plans.points) <= 80


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"step": "x"}, "step"),
        ({"step": 0}, "does not follow"),
        ({"plan": [[1, 2], [3]]}, "points do not fit"),
        ({"plan": [[1, 2, 3]]}, "points do not fit"),
        ({"plan": [[1, float("nan")]]}, "points do not fit"),
        ({"plan": [], "kept": 99}, "keeps more"),
        ({"marks": {"blocked": {"gone": [0]}}}, "never made"),
        ({"marks": {"blocked": {"new": [[[0, 0], [1]]]}}}, "points do not fit"),
        ({"marks": {"blocked": {"new": [[[0, 0], [1, 1]]], "weights": []}}}, "weights"),
        ({"marks": {"<b>": {}}}, "marks"),
    ],
)
def test_a_damaged_line_is_named(finished, tmp_path, fields, cause):
    path = shutil.copytree(finished, tmp_path / "run") / "replay.jsonl"
    first, *_ = path.read_text().splitlines()
    path.write_text(f"{first}\n{json.dumps({'step': 1, 'repetition': 0} | fields)}\n")
    with pytest.raises(InputError, match=rf"replay\.jsonl, line 2: the record is damaged \(.*{cause}"):
        raycmax.report(path.parent)
