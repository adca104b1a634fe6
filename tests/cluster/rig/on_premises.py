"""The shipped on-premises file, from `ray up` to `ray down`, with the commands of docs/clusters.md.

`make test-cluster` runs this. The tests are the stages of one cluster's life, so their order matters.
"""

import json
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from tests.cluster.rig.machines import (
    ADDRESSES,
    CLONE,
    HOME,
    KEY,
    PATIENCE,
    RIG,
    SYSTEM_PATH,
    USER,
    Machine,
    prepare_site,
    wait_until,
)
from tests.driver.fleet.support import indices

CONFIG = RIG / "cluster.yaml"
SUBSTITUTIONS = {
    "192.0.2.10": ADDRESSES["head"],
    "192.0.2.11": ADDRESSES["worker1"],
    "192.0.2.12": ADDRESSES["worker2"],
    "ssh_user: ubuntu": f"ssh_user: {USER}",
    "~/.ssh/raycmax_cluster": str(KEY),
}
ENVIRONMENT = {"HOME": str(HOME), "USER": USER, "PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "TERM": "dumb"}


class RayCommand:
    """`ray VERB CONFIG ...`, typed in the clone on the user's own machine."""

    _numbers = count()

    def __init__(self, verb, *arguments):
        self._log = RIG / f"{next(self._numbers)}-{verb}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, Path(sys.executable).with_name("ray"), verb, CONFIG, *arguments],
                cwd=CLONE,
                env=ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def output(self):
        lines = self._log.read_text(errors="replace").splitlines()
        return "\n".join(line for line in lines if "VINFO" not in line)  # Ray's echo of each command

    def ended(self):
        return self.process.poll() is not None

    def finish(self, status=0):
        wait_until(self.ended, self.output, 2 * PATIENCE)
        print(self.output())  # pytest shows it if the test fails
        assert self.process.returncode == status
        return self.output()


@pytest.fixture(scope="module")
def machines():
    prepare_site()
    text = (CLONE / "cluster/launch/on-premises.yaml").read_text()
    for shipped, ours in SUBSTITUTIONS.items():
        assert shipped in text
        text = text.replace(shipped, ours)
    CONFIG.write_text(text)
    return [Machine(name) for name in ADDRESSES]


@pytest.fixture(scope="module")
def run_rover(machines):
    """The command, up to the name of its folder. No call times out, so a loss has to be noticed as such."""
    RayCommand("rsync-up", Path(__file__).with_name("rover.py"), "~/rover.py").finish()
    return (
        "raycmax run rover.py:factory --agent cmaxpp --radius 0 --repetitions 3 --workers 2 --address auto "
        f"--cluster-wait {PATIENCE} --worker-timeout {10 * PATIENCE} --out"
    )


SEARCH = (
    "raycmax run rover.py:field --values table --repetitions 2 --model-batch 1 --first-expansions 0 "
    f"--workers 2 --address auto --cluster-wait {PATIENCE} --out"
)


def launch(head, workers):
    def autoscaler_log():
        logs = head.path("/tmp/ray").glob("session_2*/logs/monitor.*")
        return "\n".join(log.read_text(errors="replace")[-4000:] for log in logs)

    RayCommand("up", "--yes", "--disable-usage-stats").finish()
    # `ray up` starts the head, and the head then installs and starts the workers.
    wait_until(
        lambda: all(any("raylet/raylet" in line for line in worker.processes()) for worker in workers),
        autoscaler_log,
    )


def fetch_steps(run):
    RayCommand("rsync-down", f"~/{run}/", RIG / run).finish()
    return [json.loads(line) for line in (RIG / run / "steps.jsonl").read_text().splitlines()]


def test_ray_up_installs_the_clone_on_every_node(machines):
    head, *workers = machines
    launch(head, workers)
    for machine in machines:
        (installed,) = machine.path(HOME / "raycmax/venv/lib").glob("*/site-packages/raycmax")
        assert (installed / "workers/actor.py").read_text() == (CLONE / "workers/actor.py").read_text()
        assert not machine.path(CLONE / "pyproject.toml").exists()


def test_the_head_has_no_dashboard_and_wants_the_token(machines, run_rover):
    head = machines[0]
    assert head.accepts(6379)
    assert not head.accepts(8265)
    refusal = RayCommand("exec", f"RAY_AUTH_TOKEN=wrong {run_rover} refused").finish(1)
    assert "could not be joined" in refusal
    assert "token" in refusal.partition("could not be joined")[2]


def test_a_model_that_only_the_head_has_runs_on_both_workers(machines, run_rover):
    output = RayCommand("exec", f"{run_rover} undisturbed").finish()
    assert "3 of 3 repetitions reached the goal" in output
    assert "Lost a worker" not in output
    for worker in machines[1:]:
        assert worker.path("/tmp/model-ran").exists()
        assert not [file for folder in ("/tmp", HOME) for file in worker.path(folder).rglob("rover.py")]


def test_the_default_agents_search_calls_the_model_on_both_workers(machines, run_rover):
    assert "2 of 2 repetitions reached the goal" in RayCommand("exec", f"{SEARCH} searched").finish()
    assert all(worker.path("/tmp/search-ran").exists() for worker in machines[1:])


def test_a_fleet_loses_no_step_when_its_learner_is_killed_and_a_node_is_cut_off(machines):
    def records(worker, kind):
        file = worker.path(HOME / f"fleet/robots/{worker.name}/{kind}.jsonl")
        return file.read_text().splitlines() if file.exists() else []

    def both_go_on():
        def trips():
            return np.array([len(records(worker, "repetitions")) for worker in workers])

        wanted = trips() + 3
        wait_until(lambda: (trips() >= wanted).all() or any(robot.poll() for robot in robots), trips)
        for robot in robots:
            assert robot.poll() is None, robot.stdout.read()

    head, *workers = machines
    learner = head.start(
        "raycmax fleet grid --size 12 --hidden-walls 0.1 --name yard --address auto --out fleet"
    )
    assert any("is ready" in line for line in learner.stdout)  # it may first say that it is compiling
    for worker in workers:
        shutil.copy(Path(__file__).with_name("robot.py"), worker.path(HOME))
    refusal = workers[0].start("RAY_AUTH_TOKEN=wrong python robot.py").communicate(timeout=PATIENCE)[0]
    assert "token" in refusal.partition("could not be joined")[2], refusal
    robots = [worker.start("python robot.py") for worker in workers]
    both_go_on()
    head.signal("ray::_Host", signal.SIGKILL)
    both_go_on()
    workers[1].plug(False)
    both_go_on()
    workers[1].plug(True)
    for worker, robot in zip(workers, robots, strict=True):
        worker.path("/tmp/stop").touch()
        print(robot.communicate(timeout=PATIENCE)[0])
        assert robot.returncode == 0
        assert {json.loads(line)["outcome"] for line in records(worker, "repetitions")} == {"goal"}
    head.signal("bin/raycmax fleet", signal.SIGTERM)
    learner.communicate(timeout=PATIENCE)
    RayCommand("rsync-down", "~/fleet/", RIG / "fleet").finish()
    assert indices(RIG / "fleet") == {
        worker.name: [*range(1, len(records(worker, "steps")) + 1)] for worker in workers
    }


def test_losing_a_node_in_the_middle_of_a_job_and_of_a_search_costs_only_time(machines, run_rover):
    head, _, doomed = machines
    doomed.path("/tmp/hang").touch()
    head.path("/tmp/hold").touch()
    search = RayCommand("exec", f"{SEARCH} search-disturbed")
    wait_until(lambda: doomed.path("/tmp/search-hanging").exists() or search.ended(), search.output)
    run = RayCommand("exec", f"{run_rover} disturbed")
    wait_until(lambda: doomed.path("/tmp/hanging").exists() or run.ended(), run.output)
    assert not run.ended(), run.output()
    steps_before = len(head.path(HOME / "disturbed/steps.jsonl").read_text().splitlines())
    assert not head.path(HOME / "search-disturbed/steps.jsonl").read_text(), search.output()
    doomed.lose_power()
    head.path("/tmp/hold").unlink()
    search.finish()
    assert fetch_steps("search-disturbed") == fetch_steps("searched")
    output = run.finish()
    assert "Lost a worker" in output
    assert "No worker is left" not in output
    expected = fetch_steps("undisturbed")
    assert 0 < steps_before < len(expected)
    assert expected[-1]["losses"]  # these depend on every target that a worker made
    assert fetch_steps("disturbed") == expected


def test_ray_down_leaves_nothing_running(machines):
    def left():
        return [f"{machine.name}: {line}" for machine in machines[:2] for line in machine.processes()]

    assert left()
    RayCommand("down", "--yes").finish()
    wait_until(lambda: not left(), lambda: "\n".join(left()))
