"""Users' files, scripts and strategies, in this process and on workers."""

import json
import os
import sys

import numpy as np
import pytest
from gymnasium import spaces

import raycmax
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings
from tests.support import DETOUR, RealFloor

FILES = {
    "planner.py": """
import os
import numpy as np

class Line:
    def __init__(self, journal):
        self.journal = journal

    def successors(self, states):
        with open(self.journal, "a") as file:
            print(os.getpid(), file=file)
        return states[:, None] + [[-1], [1], [2]], np.tile([1, 1, 1.5], (len(states), 1))

    def heuristic(self, states, goals):
        return 0.75 * abs(states - goals)[:, 0]

    def is_goal(self, states, goals):
        return (states == goals)[:, 0]
""",
    "my_world.py": """
import gymnasium
import raycmax
from planner import Line

class Track(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at += (-1, 1, 2 * (self.at != 2))[action]
        return self.at, -(1, 1, 1.5)[action], self.at == 6, False, {}

def factory(seed, journal):
    print("this must not spoil the JSON")
    return raycmax.Problem(Track(), Line(journal), goal=lambda _: [6])

class Wary(raycmax.Strategy):
    def revise(self, edges):
        edges.costs[edges.incorrect] *= 10
""",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A user's project, whose modules are forgotten afterwards."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    # pytest has put the checkout, with its own planner/, on the path. No user has that.
    monkeypatch.setattr(sys, "path", [p for p in sys.path if not os.path.isdir(os.path.join(p, "planner"))])
    for name in ("planner", "my_world"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield tmp_path
    for name in ("planner", "my_world"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("place", ["my_world", "my_world.py", "{folder}/my_world.py"])
def test_a_factory_beside_a_planner_py_of_the_users(cli, folder, monkeypatch, place):
    monkeypatch.chdir(folder.parent if "{" in place else folder)
    arguments = ["--option", f"journal={folder / 'pids'}", "--agent", "replan", "--repetitions", 2, "--json"]
    status, out, _ = cli("run", f"{place.format(folder=folder)}:factory", *arguments)
    assert (status, json.loads(out)["repetitions"][-1]["cost"]) == (0, 5)


def test_their_world_and_strategy_give_the_same_run_on_a_worker(shared_ray, cli, folder, monkeypatch):
    monkeypatch.chdir(folder)
    runs = []
    for workers in (0, 1):
        journal = folder / f"pids{workers}"
        flags = ["--option", f"journal={journal}", "--workers", workers, "--repetitions", 2, "--json"]
        status, out, _ = cli("run", "my_world:factory", "--agent", "my_world.py:Wary", *flags)
        assert status == 0
        assert len(set(journal.read_text().split())) == 1 + workers
        runs.append([(done["cost"], done["expansions"]) for done in json.loads(out)["repetitions"]])
    assert runs[0] == runs[1]


def test_classes_of_a_script_or_notebook_reach_the_workers(shared_ray, folder, monkeypatch):
    notebook = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    exec(FILES["planner.py"] + FILES["my_world.py"].replace("from planner import Line", ""), vars(notebook))
    with raycmax.Agent(notebook.Line(folder / "pids"), notebook.Wary, values="table", workers=1) as agent:
        assert agent.lookahead([[2]], [[4]]).actions.tolist() == [2]
        agent.observe([2], 2, None, [2])
        assert agent.lookahead([[2]], [[4]]).actions.tolist() == [1]
    assert len(set((folder / "pids").read_text().split())) == 2


def test_adapters_carry_their_functions_to_the_workers(shared_ray):
    mujoco = pytest.importorskip("mujoco")
    body = '<body><joint type="slide" axis="1 0 0"/><geom size="1"/></body>'
    scene = f"<mujoco><worldbody>{body}</worldbody></mujoco>"

    def coast(data, control):
        data.qvel = control
        mujoco.mj_step(data.model, data, nstep=500)

    def write(data, state):
        data.qpos = state

    env = RealFloor(DETOUR)
    env.action_space = spaces.Box(-1, 1, (1,))
    primitives = raycmax.MotionPrimitives(env, [-1, [1, 1]])
    data = mujoco.MjData(mujoco.MjModel.from_xml_string(scene))
    table = [[[(1.0, max(s - 1, 0), -1, False)], [(1.0, min(s + 2, 6), -2, s > 3)]] for s in range(7)]
    models = [
        raycmax.CachedModel(primitives.step_model(lambda x, control: x + control, snap=np.round)),
        primitives.simulator_model(data, coast, read=lambda d: d.qpos, write=write, resolution=0.1),
        raycmax.TableModel(table),
    ]

    def job(models, snapshot, item):
        return os.getpid(), [raycmax.Agent(m, "rtaa", values="table").route([0], [3]).cost for m in models]

    with open_pool(models, WorkerSettings(workers=1)) as pool:
        ((pid, route_costs),) = pool.map(job, [None], Snapshot())
    assert route_costs == [5, 5, 5]
    assert pid != os.getpid()


@pytest.mark.parametrize(
    ("text", "reference", "message"),
    [
        ("def factory(seed): ...", "mine.py:factroy", "did you mean 'factory'"),
        ("def factory(seed): ...", "mine.py:factory", "must return a raycmax.Problem"),
        ("def factory(): ...", "mine.py:factory", "factory(seed, **options)"),
        ("factory = 3", "mine.py:factory", "factory(seed, **options)"),
        ("\ndef factory(seed:", "mine.py:factory", "mine.py, line 2"),
        ("", "yours.py:factory", "no such file"),
        ("", "yours:factory", "no module 'yours'"),
        ("", "mine.py", "mine.py:factory"),
    ],
)
def test_a_bad_reference_gets_one_message(cli, folder, monkeypatch, text, reference, message):
    monkeypatch.chdir(folder)
    (folder / "mine.py").write_text(text)
    status, _, err = cli("run", reference)
    assert (status, len(err.splitlines())) == (2, 1)
    assert message in err


def test_the_installed_command_finds_a_module_in_the_working_folder(command, folder):
    process = command("check", "my_world:factory", "--option", "journal=pids", cwd=folder)
    assert "sound" in process.communicate()[0]
    assert process.returncode == 0
