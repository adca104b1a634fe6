"""The learner as a Ray actor, with robots in this process and in others."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import raycmax
from tests.driver.fleet.support import PILLAR, drive, indices, trips, weights
from tests.support import Floor

PAPERS = {"agent": "cmaxpp", "expansions": 2, "hidden_layers": (16,)}
PATIENCE = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def pid_of(name):
    import ray

    return ray.get(
        ray.get_actor(name, "raycmax").__ray_call__.remote(lambda _: os.getpid()), timeout=PATIENCE
    )


def test_robots_drive_on_while_the_learner_hangs_and_dies_and_every_step_arrives_once(shared_ray, tmp_path):
    with raycmax.Fleet(Floor(PILLAR), name="mortal", out=tmp_path, cluster_wait=PATIENCE) as fleet:
        first, second = fleet.agent("first"), fleet.agent("second")
        first.prepare([0, 1], [6, 1], compile_all=False)
        assert fleet.sync()
        os.kill(pid := pid_of("mortal"), signal.SIGSTOP)
        try:
            assert [drive(first, PILLAR).collisions > 0 for _ in range(2)] == [True, False]
        finally:
            os.kill(pid, signal.SIGKILL)
        assert fleet.sync()
        assert pid_of("mortal") != pid
        assert drive(second, PILLAR).collisions == 0
    assert indices(tmp_path) == {
        "first": [*range(1, first.steps + 1)],
        "second": [*range(1, second.steps + 1)],
    }


def test_a_discovery_travels_without_a_further_call_of_its_finder(shared_ray):
    with (
        raycmax.Fleet(Floor(PILLAR), name="prompt") as fleet,
        raycmax.Fleet.join("prompt", Floor(PILLAR)) as joined,
    ):
        finder, other = fleet.agent("finder"), joined.agent("other")
        finder.observe([2, 1], 0, 1.0, [2, 1], goal=[6, 1])
        wait_until(other.discrepancies)


def test_what_does_not_belong_is_refused(shared_ray, monkeypatch):
    with raycmax.Fleet(Floor(PILLAR), name="picky", cluster_wait=PATIENCE) as fleet:
        drive(fleet.agent("one"), PILLAR)
        fleet.sync()
        refusals = {
            "no fleet named 'other'": lambda: raycmax.Fleet.join("other", Floor(PILLAR)),
            "'picky' runs on this Ray already": lambda: raycmax.Fleet(Floor(PILLAR), name="picky"),
            "another model: it differs in its": lambda: raycmax.Fleet.join(
                "picky", Floor(PILLAR.replace("x", "#"))
            ),
            "shares its workers": lambda: raycmax.Fleet.join("picky", Floor(PILLAR), workers=4),
            "agent memory, not by cmax": lambda: raycmax.Fleet.join("picky", Floor(PILLAR), agent="cmax"),
        }
        for cause, call in refusals.items():
            with pytest.raises(raycmax.InputError, match=cause):
                call()
        joined = raycmax.Fleet.join("picky", Floor(PILLAR))
        with joined, pytest.raises(raycmax.InputError, match="named 'one' already"):
            joined.agent("one")
        with monkeypatch.context() as patch:
            patch.setattr(raycmax, "__version__", "0.0.1")
            with pytest.raises(raycmax.InputError, match=r"but this is 0\.0\.1; install the same"):
                raycmax.Fleet.join("picky", Floor(PILLAR))


def test_robots_share_one_pool_whose_size_changes_nothing_and_whose_lost_worker_comes_back(shared_ray):
    def learned(workers):
        with raycmax.Fleet(Floor(PILLAR), workers=workers, **PAPERS) as fleet:
            robots = [fleet.agent(name, seed=seed) for seed, name in enumerate("ab")]
            pids = [[pid for node in robot.pool.nodes() for pid in node.pids] for robot in robots]
            assert pids[0] == pids[1] or pids[0] == pids[1][::-1]
            assert len(pids[0]) == workers
            for robot in robots:
                drive(robot, PILLAR, 4)
                assert not workers or robot.pool.meter.snapshot_bytes
            if workers:
                os.kill(pids[0][0], signal.SIGKILL)
            for robot in robots:
                drive(robot, PILLAR, 4)
            wait_until(lambda: robots[0].pool.workers == workers)
            return weights(robots[1])

    assert learned(2) == learned(0)


ROBOT = """
import sys, time, raycmax
from tests.driver.fleet.support import drive
from raycmax.worlds.grid import make_grid
problem = make_grid(0, size=12)
with raycmax.Fleet.join("depot", problem.model, out=sys.argv[1], cluster_wait=100) as fleet:
    robot = fleet.agent("far")
    for _ in sys.stdin:
        print(drive(robot, problem.env, 3).steps, flush=True)
    lent = robot.pool.meter.worker_cpu_seconds
    while not robot.pool.workers:
        time.sleep(0.05)
    drive(robot, problem.env, 3)
    print(robot.steps, 0 < lent < robot.pool.meter.worker_cpu_seconds, sys.modules["ray"].is_initialized())
"""


@pytest.mark.ray
def test_a_robot_in_another_process_outlives_the_served_fleet_and_finds_the_next(command, tmp_path):
    def serve():
        flags = (
            "--size",
            12,
            "--agent",
            "cmaxpp",
            "--workers",
            1,
            "--name",
            "depot",
            "--out",
            tmp_path / "fleet",
        )
        server = command("fleet", "grid", *flags)
        assert "ready" in server.stdout.readline(), server.stderr.read()
        return server

    def trip():
        print(file=robot.stdin, flush=True)
        assert robot.stdout.readline() == "3\n"

    server, pipes = serve(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", ROBOT, tmp_path], cwd=Path(__file__).parents[3], **pipes
    ) as robot:
        try:
            trip()
            rays = psutil.Process(server.pid).children(recursive=True)
            # Its node goes first, while the fleet still seems to be in reach.
            (raylet,) = (each for each in rays if each.name() == "raylet")
            raylet.kill()
            psutil.wait_procs([raylet], 0.1)
            server.kill()
            trip()
            psutil.wait_procs(rays, PATIENCE)
            trip()
            server = serve()
            assert robot.communicate(timeout=PATIENCE)[0].split() == ["12", "True", "False"]
        finally:
            robot.kill()
    server.terminate()
    assert server.wait(PATIENCE) == 128 + signal.SIGTERM
    assert indices(tmp_path / "fleet") == {"far": [*range(1, 13)]}


def test_robots_at_their_own_pace(shared_ray, cli, tmp_path):
    flags = "--size", 12, "--robots", 2, "--own-pace", "--repetitions", 2, "--out", tmp_path, "--json"
    status, out, shown = cli("run", "grid", *flags)
    assert status == 0, shown
    assert json.loads((tmp_path / "run.json").read_text())["own_pace"]
    made = {name: sum(steps for steps, _ in each) for name, each in trips(out).items()}
    assert {name: len(each) for name, each in indices(tmp_path).items()} == made
