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
from raycmax.driver.bench.tasks.suite import CONTENDERS, TASKS, Suite, tasks_at_hand
from raycmax.driver.bench.tasks.tuned import TUNED
from raycmax.driver.bench.tasks.tuning import CHOICES, SEEDS, tune
from raycmax.driver.cli.bench import bench
from raycmax.driver.references import resolve_function
from raycmax.worlds.tasks import make_depot, make_mountain_car, make_point_maze


@pytest.mark.slow
def test_every_contender_is_scored_and_finished_runs_are_kept(tmp_path, monkeypatch):
    arguments = ["tasks", "--tasks", "mountain_car", "--seeds", "0:1", "--trips", "1", "--out", str(tmp_path)]
    first = CliRunner().invoke(bench, [*arguments, "--json"], catch_exceptions=False)
    scores = {score["contender"]: score for score in json.loads(first.stdout)["scores"]}
    assert {*CONTENDERS} - {*scores} == {"specialist"}
    assert scores["memory"]["arrived"] == scores["true-model"]["arrived"] == [[True]]
    assert all(80 < score["cost"]["mean"] <= 200 for score in scores.values())
    assert all(score["milliseconds"]["mean"] > 0 for score in scores.values())

    assert all(0 <= score["success_rate"]["mean"] <= 1 for score in scores.values())

    monkeypatch.setattr(jobs, "_measure", lambda *_: pytest.fail("it was run again"))
    again = " ".join(CliRunner().invoke(bench, arguments, catch_exceptions=False).stdout.split())
    assert f"| mountain_car | memory | 100 (21 to 100) | {scores['memory']['cost']['mean']:.1f} |" in again


@pytest.mark.parametrize("spacing", [None, 2])
def test_mppi_arrives_with_a_true_model_and_repeats_with_its_seed(spacing):
    settings = MppiSettings(temperature=0.03, samples=100, spacing=spacing)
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
    wrong.resolution = TASKS["mountain_car"].cells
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

    start = {"horizon": 80, "noise": 2, "temperature": 0.3, "penalty": 100}
    assert tune(CHOICES["mppi"], start, cost) == start | {"horizon": 10, "noise": 0.125}
    assert seeds == set(SEEDS)


def test_a_task_whose_extra_is_missing_is_left_out_by_default(monkeypatch, capsys):
    monkeypatch.setattr("raycmax.worlds.drone.world.find_spec", lambda name: None)
    assert {*TASKS} - {*tasks_at_hand(None)} - {"lunar_lander"} == {"depot", "drone"}
    assert "drone is left out" in capsys.readouterr().out


def test_tuning_goes_back_to_a_setting_once_another_has_changed():
    costs = {(1, 1): 10, (1, 2): 8, (2, 2): 5}
    best = tune(
        {"a": (1, 2), "b": (1, 2)}, {"a": 1, "b": 1}, lambda each, _: costs.get((*each.values(),), 20)
    )
    assert best == {"a": 2, "b": 2}


def test_every_rival_has_settings_that_the_tuning_could_have_chosen():
    for task, rival in Suite([*TASKS.keys() - {"depot"}], [*CHOICES], range(1)).entries():
        chosen = TUNED[task].get(rival, {})
        for name, values in CHOICES[rival].items() if (task, rival) != ("lunar_lander", "specialist") else ():
            options = [value if isinstance(value, dict) else {name: value} for value in values]
            assert any(option.items() <= chosen.items() for option in options), (task, rival, name)


@pytest.mark.parametrize("task", [name for name, task in TASKS.items() if task.cells and name != "depot"])
def test_no_task_tells_our_agent_the_size_of_its_cells(task):
    assert not hasattr(resolve_function(TASKS[task].world)(0).model, "resolution")
    assert make_depot(0, None).model.resolution is None


@pytest.mark.parametrize(
    ("tasks", "contenders", "depot", "message"),
    [
        (["parkin"], ["memory"], None, "parking"),
        (["parking"], ["mpi"], None, "mppi"),
        (["drone"], ["replan"], None, "none of replan can do drone"),
        (["depot"], ["memory"], None, "needs --depot"),
        (["depot"], ["memory"], "absent.yaml", r"absent\.yaml"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tasks, contenders, depot, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Suite(tasks, contenders, range(1), 1, depot and tmp_path / depot)
