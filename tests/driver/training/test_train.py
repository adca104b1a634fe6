import dataclasses
import json
import re
import shutil
import signal
import time
from itertools import count
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import raycmax
from raycmax import InputError
from raycmax.driver.training.algorithms import ALGORITHMS
from raycmax.learner.policies.collection import EpisodeSpec, run_episode
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings
from tests.learner.policies.support import BITS, CUE, MAZE, PUSH

SMALL = {"hidden_layers": [8], "batch_size": 16, "steps": 300, "max_episode_steps": 25, "report_every": 50}
SMALL |= {"final_episodes": 2}
BATCHES = {"update_interval": 100, "epochs": 2}
INFORMED = {"agent_features": [1, 2], "surroundings_features": [3, 4]}
CASES = {
    "ddpg-her": (PUSH, {"priority": "td-error", "reflections": 2, "goal_copies": 1, "entries_per_block": 5}),
    "ddpg-her curious": (
        PUSH,
        {"env_option": {"task": "modules"}, "modules": [2, 2, 2], "competence_share": 0.5},
    ),
    "ddpg-her information": (PUSH, {**INFORMED, "priority": "information", "information_skills": 2}),
    "ddpg-her gradient": (PUSH, {"update": "policy-gradient"}),
    "dqn-her": (BITS, {"priority": "energy", "max_transitions": 100}),
    "tdm": (PUSH, {"warm_up": 50, "validation_share": 0.3, "probe": False}),
    "ppo": ("Pendulum-v1", {**BATCHES, "recurrent_units": 4}),
    "trpo": ("CartPole-v1", BATCHES),
    "dqn": ("CartPole-v1", {"warm_up": 50, "n_step": 3}),
    "eva": (BITS, {"warm_up": 50, "exploration_steps": 0}),
    "snn4hrl": (MAZE, {**BATCHES, "regressor_weight": 0.1, "episodes_per_cycle": 2}),
    "haar": (MAZE, {**BATCHES, "manager_every": 2, "env_option": {"task": "speed"}}),
}


def run_case(case, **more):
    env, settings = CASES[case]
    return raycmax.train(case.split()[0], env, **SMALL | settings | more)


def trace(result):
    weights = torch.cat([network.weights for network in result.policy.learner.networks.values()])
    return (
        weights.tolist(),
        [(record.steps, record.mean_return) for record in result.progress],
        result.mean_return,
    )


def test_every_algorithm_has_a_case():
    assert {case.split()[0] for case in CASES} == set(ALGORITHMS)


@pytest.mark.training
@pytest.mark.parametrize("case", CASES)
def test_an_interrupted_training_ends_like_an_uninterrupted_one_and_its_policy_loads(case, tmp_path):
    def interrupt(record):
        if record.steps >= 200:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_case(case, out=tmp_path, checkpoint_seconds=0, watch=interrupt)
    resumed = run_case(case, out=tmp_path, resume=True, eval_episodes=1)
    assert trace(resumed) == trace(run_case(case))
    assert resumed.steps == 300
    env = gymnasium.make(CASES[case][0], **CASES[case][1].get("env_option", {}))
    np.testing.assert_equal(raycmax.load_policy(tmp_path).rollout(env), resumed.policy.rollout(env))


def test_workers_collect_the_same_episodes(shared_ray):
    for case in ("ddpg-her", "haar"):
        assert trace(run_case(case, workers=1 + (case == "haar"))) == trace(run_case(case))


def test_an_id_that_the_script_registered_reaches_the_workers(shared_ray, monkeypatch):
    spec = dataclasses.replace(gymnasium.spec("CartPole-v1"), id="Mine-v0")
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)
    assert trace(raycmax.train("trpo", "Mine-v0", workers=1, **SMALL | BATCHES)) == trace(run_case("trpo"))


def test_every_policy_and_an_environment_of_ones_own_travel_to_a_worker(shared_ray):
    def play(model, snapshot, env):
        return run_episode(env, snapshot, snapshot.parts["order"])

    with open_pool(None, WorkerSettings(workers=1)) as pool:
        for version, (case, (env_id, settings)) in enumerate(CASES.items()):
            learner, env = (
                run_case(case, steps=100).policy.learner,
                gymnasium.make(env_id, **settings.get("env_option", {})),
            )
            snapshot = Snapshot(
                version, {"policy": learner.policy(), "order": learner.order(EpisodeSpec(0, 9, True), 0)}
            )
            np.testing.assert_equal(pool.map(play, [env], snapshot)[0], play(None, snapshot, env))


@pytest.mark.training
def test_the_command_trains_resumes_and_reports(cli, tmp_path):
    (tmp_path / "tdm.toml").write_text('hidden_layers = [8]\nwarm_up = 50\n[env_option]\ntask = "reach"\n')
    out = tmp_path / "<b>$a$"
    status, printed, _ = cli(
        "train", "tdm", PUSH, "--steps", 100, "--config", tmp_path / "tdm.toml", "--out", out, "--json"
    )
    first = json.loads(printed)
    assert (status, first["steps"], first["settings"]["hidden_layers"]) == (0, 100, [8])
    assert -25 <= first["mean_return"] <= 0 <= first["success_rate"] <= 1
    assert [
        record["steps"] for record in json.loads(cli("resume", out, "--steps", 150, "--json")[1])["progress"]
    ] == [100, 150]
    other = run_case("trpo", out=tmp_path / "other")
    assert other.success_rate is None
    assert cli("report", out, tmp_path / "other")[0] == 0
    page = (out / "report.html").read_text()
    assert ("&lt;b&gt;$a$" in page, "<b>$" in page, len(re.findall("<img", page))) == (True, False, 3)
    assert (out / "probe-1.png").exists()
    assert "holds a run already" in cli("train", "tdm", PUSH, "--out", out)[2]
    assert "has max_tau = 9, not 3" in cli("train", "tdm", PUSH, "--out", out, "--resume", "--max-tau", 3)[2]
    assert (
        "holds a learner's training, not a planner's run" in cli("run", "grid", "--out", out, "--resume")[2]
    )


def test_a_killed_training_goes_on_with_a_users_environment_and_plugin(command, cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import raycmax\nfrom raycmax.worlds.toy.bit_flip import BitFlip\n"
        "def make(bits): return BitFlip(bits)\n"
        "class Counting(raycmax.Variant):\n"
        "    def fitted(self, rows, errors): self.learner.log('rows', len(errors))\n"
    )
    own = f"{tmp_path}/mine.py:make", "--env-option", "bits=4", "--plugin", f"{tmp_path}/mine.py:Counting"
    process = command(
        "train", "dqn-her", *own, "--out", tmp_path / "out", "--checkpoint-seconds", 0, "--report-every", 20
    )
    while not (tmp_path / "out/checkpoint.npz").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGKILL)
    process.wait()
    result = json.loads(cli("resume", tmp_path / "out", "--steps", 300, "--json")[1])
    assert (result["steps"], result["progress"][-1]["figures"]["rows"]) == (300, 128)
    with pytest.raises(InputError, match="pass it to load_policy"):
        raycmax.load_policy(tmp_path / "out")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("ddpg-her Pendulum-v1", "needs a goal-conditioned environment"),
        ("tdm CartPole-v1", "needs a goal-conditioned environment"),
        (f"ddpg-her {BITS}", "needs continuous actions.*use dqn-her"),
        ("dqn Pendulum-v1", "needs discrete actions"),
        ("dqn-her raycmax/Grid-v0", "compute_reward.*goal_tolerance"),
        ("ppo CartPol-v1", "cannot be used"),
        (f"ppo {BITS} --env-option bits=0", "bits must be"),
        ("pop CartPole-v1", "unknown algorithm"),
        ("ppo CartPole-v1 --hindsight 0.5", "setting of ddpg-her, dqn-her, tdm, not of ppo"),
        ("ppo CartPole-v1 --steps -1", "setting steps"),
        ("ppo CartPole-v1 --learning-rate nan", "setting learning_rate"),
        ("ppo CartPole-v1 --plugin math:sqrt", "takes no plugins"),
        ("ppo CartPole-v1 --resume", "resume needs out"),
        ("snn4hrl CartPole-v1", "needs position_features"),
        (f"snn4hrl {MAZE} --body-features 4", "reaches entry 4"),
        (f"haar {MAZE} --skill-reward thawed", "skill_reward = .thawed.: it should be .advantage."),
        (f"haar {MAZE} --start-from nowhere", "no such folder"),
        (f"ddpg-her {PUSH} --modules 3", "add up to"),
        (f"ddpg-her {PUSH} --entries-per-block 4", "is not a count"),
        (f"ddpg-her {PUSH} --demonstrations nowhere.npz", "nowhere.npz: .*cannot be read"),
        (f"tdm {PUSH} --acting shooting --form cumulative", "structured critic"),
    ],
)
def test_bad_input_is_named_before_training(cli, arguments, cause):
    status, _, error = cli("train", *arguments.split())
    assert status == 2
    assert re.fullmatch(f"error: .*{cause}.*\n", error)


@pytest.mark.parametrize("flags", [["--hidden-layers", "8, 4"], ["--hidden-layers", 8, "--hidden-layers", 4]])
def test_a_list_of_numbers_takes_commas_or_repeated_flags(cli, flags):
    printed = cli("train", "ppo", CUE, "--steps", 0, "--json", *flags)[1]
    assert json.loads(printed)["settings"]["hidden_layers"] == [8, 4]


def test_nan_from_the_environment_is_named():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: np.nan)
    with pytest.raises(InputError, match="reward holds NaN or inf at step 1"):
        raycmax.train("ppo", env)


@pytest.mark.parametrize("case", ["ppo", "trpo"])
def test_a_loss_that_overflows_stops_the_training_and_the_last_good_checkpoint_stays(case, tmp_path):
    env_id, steps = CASES[case][0], count()
    env = gymnasium.wrappers.TransformReward(
        gymnasium.make(env_id), lambda reward: 1e30 if next(steps) > 150 else reward
    )
    settings = SMALL | BATCHES | {"normalise_values": False, "checkpoint_seconds": 0}
    with (
        pytest.raises(raycmax.RaycmaxError, match=r"turned NaN or infinite after 2\d\d steps"),
        np.errstate(all="ignore"),
    ):
        raycmax.train(case, env, out=tmp_path, **settings)
    learner = raycmax.load_policy(tmp_path, gymnasium.make(env_id)).learner
    assert learner.updates == 1
    assert all(network.weights.isfinite().all() for network in learner.networks.values())


def test_an_unsupported_space_is_named():
    env = gymnasium.make("CartPole-v1")
    env.action_space = gymnasium.spaces.MultiDiscrete([2, 2])
    with pytest.raises(InputError, match="Discrete or a Box action space, not MultiDiscrete"):
        raycmax.train("ppo", env)
    env.action_space, env.observation_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Text(3)
    with pytest.raises(InputError, match="cannot turn an observation of the space Text"):
        raycmax.train("ppo", env)


def test_the_budget_of_real_steps_is_exact():
    steps = []
    env = gymnasium.wrappers.TransformReward(
        gymnasium.make("Pendulum-v1"), lambda reward: steps.append(1) or reward
    )
    raycmax.train("ppo", env, steps=777, final_episodes=1, episodes_per_cycle=8)
    assert len(steps) == 777 + 200


@pytest.mark.training
def test_a_planners_run_is_exported_and_imitated(cli, tmp_path):
    world = {"size": 8, "random_tasks": True}
    cli(
        "run",
        "grid",
        "--size",
        8,
        "--random-tasks",
        "--repetitions",
        4,
        "--values",
        "table",
        "--out",
        tmp_path,
    )
    assert cli("export", tmp_path, tmp_path / "shown.npz")[:2] == (0, f"{tmp_path}/shown.npz: 4 episodes\n")
    logged = [json.loads(line) for line in (tmp_path / "steps.jsonl").read_text().splitlines()]
    settings = {"goal_tolerance": 0, "demonstrations": tmp_path / "shown.npz", **SMALL}
    learner = raycmax.train("dqn-her", "raycmax/Grid-v0", env_option=world, **settings).policy.learner
    store = learner.variants["Demonstrations"].store
    for column, field in (("action", "action"), ("next_achieved", "next_state"), ("goal", "goal")):
        assert store.read(column, store.newest(999)).tolist() == [step[field] for step in logged]


@pytest.mark.parametrize("algorithm", ["ddpg-her", "tdm"])
def test_fetch_runs(algorithm):
    mirrored = {"reflections": 2} if algorithm == "ddpg-her" else {"warm_up": 0, "probe": False}
    result = raycmax.train(
        algorithm, "FetchReach-v4", steps=50, final_episodes=1, hidden_layers=[8], **mirrored
    )
    assert (result.policy.learner.updates, result.success_rate in (0, 1)) == (20, True)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("env_id", [BITS, CUE, MAZE, PUSH])
def test_the_small_environments_pass_gymnasiums_check(env_id):
    check_env(gymnasium.make(env_id).unwrapped, skip_render_check=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("case", CASES)
def test_training_on_cuda(case):
    learner = run_case(case, device="cuda").policy.learner
    assert learner.updates
    assert all(network.weights.is_cuda for network in learner.networks.values())


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("format-1-trainings").iterdir()), ids=lambda path: path.name
)
def test_a_training_of_format_1_opens_whole_and_goes_on(stored, tmp_path, cli):
    wanted, header = (json.loads((stored / name).read_text()) for name in ("result.json", "run.json"))
    env = gymnasium.make(header["training"]["env"], **header["training"]["env_option"])
    assert raycmax.load_policy(stored).evaluate(env, 2).mean_return == pytest.approx(
        wanted["mean_return"], rel=1e-3
    )
    shutil.copytree(stored, tmp_path / "copy")
    progress = json.loads(cli("resume", tmp_path / "copy", "--steps", 100, "--json")[1])["progress"]
    assert (progress[:-1], progress[-1]["steps"]) == (wanted["progress"], 100)


@pytest.mark.parametrize("algorithm", ["ppo", "trpo"])
def test_a_training_from_before_a_setting_existed_goes_on_without_it(algorithm, tmp_path, cli):
    shutil.copytree(Path(__file__).with_name("format-1-trainings") / algorithm, tmp_path / "copy")
    resumed = json.loads(cli("resume", tmp_path / "copy", "--steps", 100, "--json")[1])
    assert resumed["settings"]["bound_weight"] == 0
    assert ALGORITHMS[algorithm][1]().bound_weight > 0
