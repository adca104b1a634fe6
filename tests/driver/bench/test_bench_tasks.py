"""`raycmax bench tasks`, its rivals and their tuning."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from raycmax import InputError
from raycmax.driver.bench import jobs
from raycmax.driver.bench.tasks.learned_error import LEARNERS
from raycmax.driver.bench.tasks.mppi import MppiSettings, run_mppi
from raycmax.driver.bench.tasks.suite import CONTENDERS, TASKS, Suite
from raycmax.driver.bench.tasks.tuned import TUNED
from raycmax.driver.bench.tasks.tuning import CHOICES, SEEDS, tune
from raycmax.driver.cli.bench import bench
from raycmax.worlds.tasks import make_depot, make_mountain_car, make_point_maze


@pytest.mark.slow
def test_every_contender_is_scored_and_finished_runs_are_kept(tmp_path, monkeypatch):
    arguments = ["tasks", "--tasks", "mountain_car", "--seeds", "0:1", "--trips", "1", "--out", str(tmp_path)]
    first = CliRunner().invoke(bench, [*arguments, "--json"], catch_exceptions=False)
    scores = {score["contender"]: score for score in json.loads(first.stdout)["scores"]}
    assert tuple(scores) == CONTENDERS
    assert scores["memory"]["arrived"] == scores["true-model"]["arrived"] == [[True]]
    assert all(80 < score["cost"]["mean"] <= 200 for score in scores.values())
    assert all(score["milliseconds"]["mean"] > 0 for score in scores.values())

    assert all(0 <= score["success_rate"]["mean"] <= 1 for score in scores.values())

    monkeypatch.setattr(jobs, "_measure", lambda *_: pytest.fail("it was run again"))
    again = " ".join(CliRunner().invoke(bench, arguments, catch_exceptions=False).stdout.split())
    assert f"| mountain_car | memory | 100 (21 to 100) | {scores['memory']['cost']['mean']:.1f} |" in again


def test_mppi_arrives_with_a_true_model_and_repeats_with_its_seed():
    settings = MppiSettings(temperature=0.03, samples=100)
    [first], [second] = (run_mppi(make_mountain_car(0, true_model=True), 0, 1, settings) for _ in range(2))
    assert (first["outcome"], first["cost"]) == ("goal", second["cost"])
    assert 4 * (first["steps"] - 1) < first["cost"] <= 4 * first["steps"]


def test_mppi_drives_a_task_whose_model_declares_no_controls():
    problem = make_depot(0, None)
    [trip] = run_mppi(replace(problem, settings={"max_steps": 3}), 0, 1, MppiSettings(horizon=3, samples=10))
    assert (trip["steps"], trip["cost"]) == (3, 3)


def test_a_failed_trip_of_mppi_is_charged_the_time_limit():
    problem = replace(make_point_maze(0), settings={"max_steps": 2})
    [trip] = run_mppi(problem, 0, 1, MppiSettings(samples=20))
    assert (trip["outcome"], trip["cost"], trip["steps"], len(trip["step_ms"])) == ("step-limit", 16, 2, 2)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learned_error_corrects_an_overrated_engine(name):
    wrong, true = (make_mountain_car(0, known).model for known in (False, True))
    rng, learner = np.random.default_rng(0), LEARNERS[name](wrong, 2, 1)
    states, commands = rng.uniform((-0.6, -0.01), (-0.4, 0.01), (90, 2)), rng.choice([-1.0, 1.0], (90, 1))
    predicted, reached = (model.move(states, commands + 1)[0] for model in (wrong, true))
    for step in zip(states[:60], commands, predicted, reached, strict=False):
        learner.add(*step)
    errors = (reached - predicted)[60:]
    left = errors - learner(states[60:], commands[60:], predicted[60:])
    assert (np.abs(left).mean(axis=0) < np.abs(errors).mean(axis=0) / 3).all()


def test_tuning_keeps_the_cheapest_choices_and_uses_seeds_of_its_own():
    seeds = set()

    def cost(settings, seed):
        seeds.add(seed)
        return abs(settings["horizon"] - 10) + settings["noise"]

    best = tune(CHOICES["mppi"], {}, cost)
    assert best == {"horizon": 10, "noise": 0.5, "temperature": 0.3}
    assert seeds == set(SEEDS)


def test_every_rival_has_settings_that_the_tuning_could_have_chosen():
    for task in TASKS:
        for rival, choices in CHOICES.items():
            chosen = TUNED[task][rival].items()
            assert all(any(option.items() <= chosen for option in choice) for choice in choices)


@pytest.mark.parametrize(
    ("tasks", "contenders", "depot", "message"),
    [
        (["parkin"], ["memory"], None, "parking"),
        (["parking"], ["mpi"], None, "mppi"),
        (["depot"], ["memory"], None, "needs --depot"),
        (["depot"], ["memory"], "absent.yaml", r"absent\.yaml"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tasks, contenders, depot, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Suite(tasks, contenders, range(1), 1, depot and tmp_path / depot)
