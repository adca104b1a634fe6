"""Environments, settings and files as users really bring them."""

import importlib.metadata
import json
import re

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import raycmax
from raycmax import InputError
from raycmax.driver.comparison import Comparison, parse_sweeps
from raycmax.driver.training.spec import TrainingSpec
from raycmax.learner.policies.spaces import Spaces
from tests.support import Floor, RealFloor

SHORT = {"steps": 20, "max_episode_steps": 5, "final_episodes": 2, "hidden_layers": [4]}


class Still(gymnasium.Env):
    def __init__(self, observations=None, actions=None):
        self.observation_space = observations or spaces.Box(-1, 1, (1,))
        self.action_space = actions or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 2.0, False, False, {}

    def compute_reward(self, achieved, desired, info):
        return float(achieved["door"][0] == desired["door"][0])


def test_nested_goals_stop_only_the_learners_that_relabel():
    goals = spaces.Dict(door=spaces.Box(0, 1, (1,)))
    env = Still(spaces.Dict(observation=spaces.Box(0, 1, (2,)), achieved_goal=goals, desired_goal=goals))
    assert raycmax.train("ppo", env, **SHORT).success_rate is None
    with pytest.raises(InputError, match="set goal_tolerance"):
        raycmax.train("dqn-her", env, **SHORT)
    assert raycmax.train("dqn-her", env, goal_tolerance=1, **SHORT).success_rate == 1


def test_integer_actions_are_rounded():
    whole = Spaces.of(Still(actions=spaces.Box(-1, 1, (4,), np.int64)))
    assert whole.to_env(np.array([-0.6, -0.4, 0.4, 0.6])).tolist() == [-1, 0, 0, 1]


def test_the_largest_float_is_no_bound():
    most = np.finfo(np.float32).max
    env = Still(actions=spaces.Box(-most, most, (1,)))
    assert Spaces.of(env).to_env(np.array([0.5])).tolist() == [0.5]


@pytest.mark.parametrize("plugins", ['"p.py:V"', '["p.py:V"]'])
def test_a_files_plugins_lie_beside_it(tmp_path, plugins):
    (tmp_path / "a.toml").write_text(f"plugins = {plugins}\n")
    assert TrainingSpec.describe("dqn-her", "X-v0", {}, tmp_path / "a.toml").plugins == [f"{tmp_path}/p.py:V"]


def test_exported_actions_are_the_environments_own(tmp_path):
    class Line(gymnasium.Env):
        action_space = spaces.Discrete(3, start=-1)

        def reset(self, *, seed=None, options=None):
            self.place = 0
            return self.place, {}

        def step(self, action):
            self.place += action
            return self.place, -1.0, False, False, {}

    model = raycmax.StepModel(lambda state, action: state + action - 1, 3)
    raycmax.run(Line(), model, goal=[-3], repetitions=1, values="table", out=tmp_path / "run")
    raycmax.export_demonstrations(tmp_path / "run", tmp_path / "shown.npz")
    assert np.load(tmp_path / "shown.npz")["action"].tolist() == [-1, -1, -1]


@pytest.mark.parametrize(
    ("files", "arguments", "cause"),
    [
        ({}, "train ppo HalfCheetah-v3", "cannot be used"),
        ({}, "train dqn FrozenLake-v1 --env-option reward_schedule=[1,0]", "cannot be used"),
        ({"e.py": b"def make(seed): ..."}, "train ppo e.py:make", "missing a required argument: 'seed'"),
        (
            {"a.toml": b"\nplugins = true"},
            "train ppo CartPole-v1 --config a.toml",
            "a.toml: setting plugins.* a list",
        ),
        ({"e.py": "x = 1".encode("utf-16-le")}, "run e.py:x", "e.py: .*save it as UTF-8"),
        ({}, "run ~no-such-user/e.py:x", "no such file"),
        ({"a.toml": b'map = "~maps/x.map"'}, "run grid --config a.toml", "x.map: there is no such file"),
        (
            {"b/a.toml": b'[options]\nmap = "x.map"'},
            "run grid --config b/a.toml",
            "b/x.map: there is no such",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_bad_input_gets_one_message(cli, tmp_path, monkeypatch, files, arguments, cause):
    monkeypatch.chdir(tmp_path)
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    status, _, error = cli(*arguments.split())
    assert status == 2
    assert re.search(f"^error: .*{cause}", error, re.MULTILINE), error


@pytest.mark.parametrize(
    ("name", "entry", "command", "cause"),
    [
        ("run.json", {"loop": None}, "resume run", "'loop' cannot be read"),
        ("steps.jsonl", {"predicted": [1]}, "resume run", "line 1: the record is damaged"),
        ("steps.jsonl", {"goal": [1]}, "export run out.npz", "line 2: the record is damaged"),
    ],
)
def test_a_damaged_entry_is_named(cli, tmp_path, monkeypatch, name, entry, command, cause):
    monkeypatch.chdir(tmp_path)
    assert cli("run", "grid", "--size", 8, "--repetitions", 1, "--values", "table", "--out", "run")[0] == 0
    path = tmp_path / "run" / name
    first, *rest = path.read_text().splitlines() if name.endswith("l") else [path.read_text()]
    path.write_text("\n".join([json.dumps(json.loads(first) | entry), *rest, ""]))
    status, _, error = cli(*command.split())
    assert (status, cause in error) == (2, True), error


def test_an_id_may_name_a_module_in_the_working_folder(command, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'gymnasium.envs.toy_text:FrozenLakeEnv', "
        "kwargs={'is_slippery': False}, max_episode_steps=9)\n"
    )
    training = command("train", "ppo", "mine:Mine-v0", "--steps", 20, "--final-episodes", 1, cwd=tmp_path)
    run = command("run", "gym", "--env", "mine:Mine-v0", "--values", "table", cwd=tmp_path)
    for process in (training, run):
        _, err = process.communicate()
        assert process.returncode == 0, err


def test_a_policy_loads_onto_an_instance_and_names_what_it_cannot_take(tmp_path):
    raycmax.train("ppo", Still, env_option={"actions": None}, out=tmp_path, **SHORT)
    policy = raycmax.load_policy(tmp_path, Still())
    assert policy.act([0.5]) in (0, 1)
    for observation in ([0.5, 0.5], [np.nan], "here", ([0.5], {})):
        with pytest.raises(InputError, match="observation must be finite and fit Box"):
            policy.act(observation)
    with pytest.raises(InputError, match=re.escape("pass gymnasium.make('CartPole-v1')")):
        policy.evaluate("CartPole-v1")
    with pytest.raises(InputError, match="still to be made"):
        raycmax.train("ppo", Still(), env_option={"actions": None}, **SHORT)


def test_a_problem_takes_the_goal_itself():
    problem = raycmax.Problem(RealFloor("S..G"), Floor("S..G"), goal=np.array([2, 0]))
    assert raycmax.run(problem, values="table", repetitions=1).repetitions[0].steps == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: raycmax.run("FrozenLake-v1", Floor("SG")), "pass gymnasium.make"),
        (lambda: raycmax.run(Floor("SG"), RealFloor("SG")), "env must be an environment"),
        (lambda: raycmax.Problem(RealFloor("SG"), Floor("SG"), cost=1), "cost must be a function"),
        (lambda: raycmax.Agent(Floor("SG"), "CMAX++"), "did you mean 'cmaxpp'"),
        (lambda: raycmax.Agent(Floor("SG"), max_steps=5), "max_steps is a setting of raycmax.run"),
    ],
)
def test_a_likely_slip_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_one_goal_serves_a_whole_lookahead():
    agent = raycmax.Agent(Floor("S..G"), values="table")
    assert agent.lookahead([[0, 0], [2, 0]], [3, 0]).values.tolist() == [3, 1]
    assert agent.settings["values"] == "table"


def test_a_swept_value_may_be_a_list():
    swept = parse_sweeps(["hidden_layers=[8,8],[16]"])
    experiments = Comparison("grid", ["cmax"], [0], swept, {}).experiments()
    assert [one.settings["hidden_layers"] for one in experiments] == [[8, 8], [16]]


def test_a_report_may_be_one_file(tmp_path):
    raycmax.run(RealFloor("S.G"), Floor("S.G"), values="table", repetitions=1, out=tmp_path / "run")
    page = raycmax.report(tmp_path / "run", tmp_path / "share/page.html")
    assert list((tmp_path / "share").iterdir()) == [page]
    assert "data:image/png" in page.read_text()


def test_the_command_tells_its_version_and_the_default_agents_settings(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    assert cli("--version")[:2] == (0, f"raycmax {importlib.metadata.version('raycmax')}\n")
    assert "400000 for memory" in cli("run", "--help-all")[1]
