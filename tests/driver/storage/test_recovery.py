import errno
import json
import os
import resource
import shutil
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

import raycmax
from raycmax import Agent, GridModel, InputError, StorageError
from raycmax.driver.storage.checkpoint import read_checkpoint, write_checkpoint
from raycmax.driver.storage.recorder import Recorder
from tests.support import DETOUR, RIGHT, Floor, RealFloor

SMALL = ("grid", "--size", "12", "--repetitions", "4", "--json")
FIXTURE = Path(__file__).parent / "format-1"


class Crash(BaseException):
    pass


def logged(folder):
    fields = ("repetition", "state", "action", "cost", "next_state", "value", "losses")
    steps = [json.loads(line) for line in (folder / "steps.jsonl").read_text().splitlines()]
    return [[step[name] for name in fields] for step in steps]


def outcomes(out):
    return [(done["outcome"], done["steps"], done["cost"]) for done in json.loads(out)["repetitions"]]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def drive(agent, steps, picture=DETOUR, state=None):
    env = RealFloor(picture)
    state, actions = env.start if state is None else state, []
    while len(actions) < steps:
        action = agent.act(state, env.goal)
        if action is None:
            agent.end_repetition()
            state = env.start
            continue
        reached, cost = env.move(state, action)
        actions.append((action, agent.observe(state, action, cost, reached).value))
        state = reached
    return state, actions


@pytest.mark.parametrize(
    "flags",
    [
        ("--ice", "0.3"),
        ("--slip", "0.3", "--values", "table"),
        ("--hidden-walls", "0.1", "--expansions", "4", "--stations", "3"),
        ("--ice", "0.3", "--agent", "acmaxpp", "--max-steps", "8"),
        ("--ice", "0.5", "--agent", "cmax", "--values", "table", "--expansions", "99"),
        ("--hidden-walls", "0.1", "--agent", "replan"),
    ],
    ids=" ".join,
)
@pytest.mark.slow
def test_a_run_that_crashes_again_and_again_ends_like_an_uninterrupted_one(cli, tmp_path, monkeypatch, flags):
    whole = cli("run", *SMALL, *flags, "--out", tmp_path / "whole")
    write, crashes = Recorder.step, 0

    def crash_now_and_then(self, index, record):
        write(self, index, record)
        if index % 7 == 6:
            raise Crash

    # Checkpoints fall at other steps than the crashes, so that each recovery also replays the log.
    monkeypatch.setattr(Recorder, "step", crash_now_and_then)
    monkeypatch.setattr(
        Recorder,
        "checkpoint_is_due",
        property(lambda self: self.folder.steps.path.read_text().count("\n") % 5 == 0),
    )
    while True:
        try:
            pieces = cli("run", *SMALL, *flags, "--out", tmp_path / "pieces", "--resume")
            break
        except Crash:
            crashes += 1
            with (tmp_path / "pieces/steps.jsonl").open("a") as log:
                log.write('{"repetition": 0, "sta')
    assert crashes >= 2
    assert (pieces[0], outcomes(pieces[1])) == (whole[0], outcomes(whole[1]))
    (log := tmp_path / "pieces/steps.jsonl").write_text(log.read_text().rpartition("\n")[0])
    assert logged(tmp_path / "pieces") == logged(tmp_path / "whole")


def wait_for_steps(process, folder, count):
    deadline = time.monotonic() + 300
    while not (folder / "steps.jsonl").exists() or (folder / "steps.jsonl").read_text().count("\n") < count:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_resume_after_a_signal(cli, command, tmp_path, number):
    flags = (*SMALL, "--ice", "0.3", "--values", "table", "--checkpoint-seconds", "0.02")
    process = command("run", *flags, "--repetitions", "100000", "--out", tmp_path / "cut")
    wait_for_steps(process, tmp_path / "cut", 30)
    assert "another process" in cli("resume", tmp_path / "cut")[2]
    process.send_signal(number)
    assert process.wait() == (-number if number == signal.SIGKILL else 128 + number)
    more = ("--repetitions", (tmp_path / "cut/repetitions.jsonl").read_text().count("\n") + 3)
    resumed = cli("resume", tmp_path / "cut", *more, "--json")[1]
    assert outcomes(resumed) == outcomes(cli("run", *flags, *more, "--out", tmp_path / "whole")[1])
    # A step that the signal catches before it is judged is logged without its search's value.
    cut, whole = logged(tmp_path / "cut"), logged(tmp_path / "whole")
    for index, line in enumerate((tmp_path / "cut/steps.jsonl").read_text().splitlines()):
        if not json.loads(line)["judged"]:
            whole[index][5:] = cut[index][5:]
    # A value may differ in its last bit, according to where the signal came.
    assert cut == [[*step[:5], step[5] and pytest.approx(step[5], rel=1e-12), *step[6:]] for step in whole]


@pytest.mark.ray
def test_sigterm_leaves_no_worker_behind_and_the_run_can_go_on_without_them(cli, command, tmp_path):
    process = command(
        "run", *SMALL, "--values", "table", "--repetitions", "100000", "--workers", "1", "--out", tmp_path
    )
    wait_for_steps(process, tmp_path, 30)
    family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    alive = psutil.wait_procs(family, timeout=30)[1]
    assert family
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
    count = (tmp_path / "repetitions.jsonl").read_text().count("\n") + 2
    assert cli("resume", tmp_path, "--workers", "0", "--repetitions", count)[0] == 0


@pytest.mark.parametrize("name", ["memory", "acmaxpp"])
def test_a_saved_agent_goes_on_as_the_original_does(tmp_path, name):
    original = Agent(Floor(DETOUR), name)
    state, _ = drive(original, 9)
    original.save(tmp_path / "agent")
    copy = Agent.load(tmp_path / "agent", Floor(DETOUR))
    assert drive(copy, 9, state=state)[1] == drive(original, 9, state=state)[1]
    assert copy.settings == original.settings


def test_an_own_loop_is_recovered_from_its_logs_alone(tmp_path):
    with Agent(Floor(DETOUR), values="table", out=tmp_path / "run") as original:
        state, _ = drive(original, 20)
        shutil.copytree(tmp_path / "run", tmp_path / "crashed")
        assert not (tmp_path / "crashed/checkpoint.npz").exists()
        with Agent.load(tmp_path / "crashed", Floor(DETOUR)) as recovered:
            assert recovered.repetitions == original.repetitions
            assert drive(recovered, 9, state=state)[1] == drive(original, 9, state=state)[1]
    assert logged(tmp_path / "crashed") == logged(tmp_path / "run")


def test_a_real_robot_is_not_moved_again_on_resuming(tmp_path):
    class Counting(RealFloor):
        moves, breaks_at = 0, None

        def step(self, action):
            self.moves += 1
            if self.moves == self.breaks_at:
                raise OSError("motor fault")
            return super().step(action)

    first, second = Counting(DETOUR), Counting(DETOUR)
    first.breaks_at = 5
    with pytest.raises(OSError, match="motor fault"):
        raycmax.run(first, Floor(DETOUR), values="table", repetitions=3, out=tmp_path)
    result = raycmax.run(second, Floor(DETOUR), out=tmp_path, resume=True)
    assert [done.outcome for done in result.repetitions] == ["aborted", "goal", "goal"]
    assert second.moves == sum(done.steps for done in result.repetitions[1:])


def test_a_saved_agent_starts_a_new_run(cli, tmp_path):
    flags = (*SMALL, "--hidden-walls", "0.1", "--agent", "replan")
    first = json.loads(cli("run", *flags, "--out", tmp_path / "a")[1])["repetitions"]
    before = contents(tmp_path / "a")
    second = json.loads(cli("run", *flags, "--start-from", tmp_path / "a", "--out", tmp_path / "b")[1])[
        "repetitions"
    ]
    assert len(second) == 4
    assert second[0]["discrepancies"] < first[0]["discrepancies"]
    assert contents(tmp_path / "a") == before
    assert len(outcomes(cli("resume", tmp_path / "b", "--repetitions", "5", "--json")[1])) == 5


@pytest.mark.parametrize("name", ["memory", "cmaxpp"])
def test_real_experience_survives_a_map_edit_only_when_asked(tmp_path, name):
    with Agent(Floor(DETOUR), name, values="table", out=tmp_path) as agent:
        drive(agent, 40)
        walls = {tuple(found.predicted) for found in agent.discrepancies()}
    mended = DETOUR.replace("S.x", "S.#")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"another model.*model_changed=True"):
        Agent.load(tmp_path, Floor(mended))
    assert contents(tmp_path) == before
    with Agent.load(tmp_path, Floor(mended), model_changed=True) as agent:
        assert {tuple(found.predicted) for found in agent.discrepancies()} == walls - {(2, 1)}
        drive(agent, 30, mended)
    Agent.load(tmp_path, Floor(mended)).close()


def test_a_map_edit_far_from_the_robot_is_noticed(tmp_path):
    free = np.ones((30, 30), bool)
    agent = Agent(GridModel(free), values="table")
    agent.act([0, 0], [2, 0])
    agent.save(tmp_path / "agent")
    free[29, 29] = False
    with pytest.raises(InputError, match="another model"):
        Agent.load(tmp_path / "agent", GridModel(free))


@pytest.fixture
def finished(cli, tmp_path):
    cli("run", *SMALL, "--values", "table", "--out", tmp_path / "run")
    return tmp_path / "run"


def flip_middle(data):
    return (
        data[: len(data) // 2]
        + bytes(byte ^ 255 for byte in data[len(data) // 2 :][:200])
        + data[len(data) // 2 + 200 :]
    )


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("checkpoint.npz", flip_middle, "checkpoint.npz: it is damaged"),
        ("checkpoint.npz", lambda data: data[:-99], "rebuilt from its logs"),
        ("checkpoint.npz", lambda data: b"", "checkpoint.npz: it is damaged"),
        (
            "steps.jsonl",
            lambda data: data.replace(b'"action"', b'"act', 1),
            "steps.jsonl, line 1: the record is damaged",
        ),
        ("steps.jsonl", lambda data: data[: len(data) // 2], "shorter than its checkpoint"),
        ("repetitions.jsonl", lambda data: b"[]\n" + data, "repetitions.jsonl, line 1"),
        ("run.json", lambda data: data[:50], "run.json, line"),
        ("run.json", lambda data: data.replace(b'"format": 3', b'"format": 99'), "format is 99"),
    ],
)
def test_damage_is_named_and_nothing_is_spoilt(cli, finished, name, damage, message):
    (finished / name).write_bytes(damage((finished / name).read_bytes()))
    before = contents(finished)
    status, _, err = cli("resume", finished)
    assert (status, len(err.splitlines())) == (2, 1)
    assert message in err
    assert contents(finished) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "holds a run already"),
        (("--resume", "--seed", "1"), "has the seed 0"),
        (("--resume", "--values", "neural"), "cannot change"),
    ],
)
def test_a_run_is_never_overwritten_by_another(cli, finished, flags, message):
    before = contents(finished)
    status, _, err = cli("run", *SMALL, "--out", finished, *flags)
    assert status == 2
    assert message in err
    assert contents(finished) == before


def test_loading_runs_no_pickle(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    tree = np.frombuffer(b'{"format": 1, "agent": {"$array": "0"}}', np.uint8)
    np.savez(tmp_path / "agent.npz", tree=tree, **{"0": np.array([Trap()])})
    with pytest.raises(InputError, match="damaged"):
        Agent.load(tmp_path / "agent.npz", Floor(DETOUR))
    assert not (tmp_path / "sprung").exists()


@contextmanager
def disk_full_after(size):
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_spoils_nothing_and_the_call_can_be_repeated(tmp_path):
    with Agent(Floor(DETOUR), values="table", out=tmp_path) as agent:
        drive(agent, 3)
        agent.save(tmp_path)
        before = contents(tmp_path)
        calls = (lambda: agent.observe([0, 0], RIGHT, 1, [1, 0]), lambda: agent.save(tmp_path))
        for call in calls:
            with (
                pytest.raises(StorageError, match=os.strerror(errno.EFBIG)),
                disk_full_after(len(before["steps.jsonl"]) + 9),
            ):
                call()
        with pytest.raises(StorageError), disk_full_after(9):
            agent.end_repetition("aborted")
        assert contents(tmp_path) == before
        calls[0]()
    assert Agent.load(tmp_path, Floor(DETOUR), out=None).steps == 4


def test_the_experience_in_memory_is_bounded_and_keeps_the_discrepancies():
    agent = Agent(Floor("S" + "." * 400 + "G"), values="table", max_pairs=100, max_transitions=50)
    agent.observe([0, 0], RIGHT, 1, [0, 0])
    for x in range(1, 400):
        agent.observe([x, 0], agent.act([x, 0], [401, 0]), 1, [x + 1, 0])
    assert len(agent.context.experience.pairs) <= 100
    assert len(agent.context.learner.values.real) == 50
    assert [found.state.tolist() for found in agent.discrepancies()] == [[0, 0]]


def test_a_checkpoint_keeps_every_kind_of_value(tmp_path):
    content = {
        "nested": {
            "array": np.arange(3),
            "none": None,
            "large": 2**100,
            "endless": np.inf,
            "number": np.int32(4),
        }
    }
    write_checkpoint(tmp_path / "file", content)
    np.testing.assert_equal(read_checkpoint(tmp_path / "file"), {"format": 3, **content})


def test_a_run_saved_in_format_1_opens_whole_and_goes_on(cli, tmp_path):
    """The folder was written once and is never regenerated."""
    shutil.copytree(FIXTURE, tmp_path / "run")
    stored = [json.loads(line) for line in (FIXTURE / "repetitions.jsonl").read_text().splitlines()]
    status, out, _ = cli("resume", tmp_path / "run", "--repetitions", len(stored) + 1, "--json")
    repetitions = json.loads(out)["repetitions"]
    assert status == 0
    assert repetitions[:-1] == [done | {"collisions": None} for done in stored]
    assert repetitions[-1]["cost"] < stored[0]["cost"]
