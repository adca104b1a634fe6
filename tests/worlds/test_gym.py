import json

import numpy as np
import pytest

from raycmax.worlds.gym import make_gym


@pytest.mark.parametrize(
    ("options", "optimum"),
    [
        ({"env": "CliffWalking-v1"}, 13),
        ({"env": "CliffWalkingSlippery-v1", "model_env": "CliffWalking-v1"}, pytest.approx(64.7, abs=0.05)),
        ({"env": "FrozenLake-v1", "env_option": "is_slippery=False"}, 6),
        ({"env": "FrozenLake-v1"}, None),  # no policy is sure to miss the holes
        ({"env": "Taxi-v4"}, pytest.approx(21 - 7.93)),  # the best mean return, with 20 for the last step
        ({"env": "Taxi-v4", "env_option": {"fickle_passenger": True}}, None),
    ],
)
def test_the_real_optimum(options, optimum):
    assert make_gym(0, **options).optimal_cost == optimum


def test_without_model_env_the_model_inherits_the_keywords():
    problem = make_gym(
        0, env="FrozenLake-v1", env_option=["map_name=8x8"], model_option=["is_slippery=false"]
    )
    assert problem.model.goal.tolist() == [63]
    assert 14 < problem.optimal_cost < np.inf


def run(cli, *arguments):
    status, out, _ = cli("run", "gym", "--values", "table", "--json", *arguments)
    return status, json.loads(out)


def test_each_taxi_ride_is_compared_with_the_optimum_from_its_own_start(cli):
    status, result = run(cli, "--env", "Taxi-v4", "--repetitions", 5)
    costs = [ride["cost"] for ride in result["repetitions"]]
    assert status == 0
    assert costs == [ride["optimal_cost"] for ride in result["repetitions"]]
    assert len(set(costs)) > 1


def test_rainy_taxi_is_solved_with_dry_taxi_as_its_model(cli, tmp_path):
    (config := tmp_path / "rain.toml").write_text('env = "Taxi-v4"\n[env_option]\nis_rainy = true\n')
    status, result = run(cli, "--config", config, "--model-env", "Taxi-v4", "--repetitions", 8)
    assert status == 0
    assert result["optimal_cost"] > 14
    assert sum(ride["discrepancies"] for ride in result["repetitions"]) > 0


def test_a_hole_that_the_model_lacks_is_a_fall_once(cli):
    real, planned = 'desc=["SHG", "FFF"]', 'desc=["SFG", "FFF"]'
    flags = ["--env-option", "is_slippery=false", "--env-option", real, "--model-option", planned]
    status, result = run(cli, "--env", "FrozenLake-v1", "--repetitions", 3, *flags)
    assert (status, result["repetitions"][0]["outcome"]) == (1, "terminated")
    assert (result["repetitions"][-1]["outcome"], result["repetitions"][-1]["cost"]) == ("goal", 4)


def test_the_time_limit_is_only_the_default_of_max_steps():
    problem = make_gym(0, env="FrozenLake-v1", env_option={"is_slippery": False})
    problem.env.reset(seed=0)
    assert problem.settings == {"max_steps": 100}
    assert not any(problem.env.step(0)[3] for _ in range(150))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs env"),
        (["--env", "Taxy-v4"], "Did you mean: `Taxi`"),
        (["--env", "Taxi-v4", "--model-env", "Taxi-v9"], "model_env 'Taxi-v9'"),
        (["--env", "CartPole-v1"], "no transition table"),
        (["--env", "Taxi-v4", "--model-env", "FrozenLake-v1"], "16 states and 4 actions, but"),
        (["--env", "Taxi-v4", "--env-option", "is_rany=true"], "unexpected keyword argument 'is_rany'"),
        (["--env", "Taxi-v4", "--env-option", "is_rainy"], "should be NAME=VALUE"),
        (["--env", "FrozenLake-v1", "--env-option", "map_name=9x9"], "9x9"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    status, _, err = cli("run", "gym", *arguments)
    assert status == 2
    assert message in err
    assert len(err.splitlines()) == 1


def test_successes_are_named_where_no_ending_pays(caplog):
    lake = {"env": "FrozenLake-v1", "env_option": {"is_slippery": False, "reward_schedule": (0, 0, -1)}}
    assert make_gym(0, **lake).optimal_cost == 2  # into a hole
    assert caplog.text.count("[5, 7, 11, 12, 15] count as the goal") == 1
    assert make_gym(0, **lake, successes=15).optimal_cost == 6


def test_a_time_limit_among_the_keywords_is_the_step_limit():
    assert make_gym(0, env="FrozenLake-v1", env_option="max_episode_steps=900").settings["max_steps"] == 900


def test_a_keyword_flag_adds_to_the_files_table(cli, tmp_path):
    (tmp_path / "a.toml").write_text('env = "FrozenLake-v1"\n[env_option]\nis_slippery = false\n')
    flags = ("--env-option", "map_name=8x8", "--repetitions", 1, "--values", "table", "--json")
    _, out, _ = cli("run", "gym", "--config", tmp_path / "a.toml", *flags)
    assert json.loads(out)["optimal_cost"] == 14
