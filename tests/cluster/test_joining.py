"""Pools on a cluster of three nodes, all on this machine's loopback."""

import contextlib
import gc
import os
import secrets
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
import ray

from raycmax.cluster.joining import joined
from raycmax.cluster.private import make_private_folder, private_environment
from raycmax.common.errors import InputError
from tests.workers.support import (
    EMPTY,
    big_model,
    big_snapshot,
    eventually,
    first_to_claim,
    load_file,
    pool_of,
    product,
)


class Cluster:
    def __init__(self, process):
        self.process = process
        self.address = process.stdout.readline().strip()

    def order(self, line):
        print(line, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"


@pytest.fixture(scope="module")
def cluster():
    folder, token = make_private_folder(), secrets.token_hex(32)
    command = [sys.executable, Path(__file__).with_name("nodes.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(command, env=private_environment(folder, token), cwd=folder, **pipes) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", token)
        try:
            yield Cluster(process)
        finally:
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            for member in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.parametrize("address", ["head", "head:port", "ray://head:10001", ":6379", "head:99999"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        pool_of(1, address=address)


def test_an_address_where_nothing_answers_is_reported():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"nothing answered there in 0\.3 s"):
            pool_of(1, address=f"127.0.0.1:{deaf.getsockname()[1]}", cluster_wait=0.3)
    assert not ray.is_initialized()


def test_a_wrong_token_is_reported(cluster, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    with pytest.raises(InputError, match=r"(?is)could not be joined.*token"):
        pool_of(1, address=cluster.address)
    assert not ray.is_initialized()


def test_more_workers_than_fit_are_reported(cluster):
    with pytest.raises(InputError, match=r"after 1 s .* of its 4 free"):
        pool_of(5, address=cluster.address, cluster_wait=0.5)
    assert not ray.is_initialized()


def test_a_wait_under_a_second_finds_free_cpus(cluster):
    with pool_of(1, 7, address=cluster.address, cluster_wait=0.5) as pool:
        assert pool.map(lambda model, s, i: model, [0], EMPTY) == [7]


def test_the_ray_of_the_users_program_is_used_and_left_running(cluster):
    with joined(cluster.address):
        with pool_of(1, 7) as pool:
            assert pool.map(lambda model, s, i: model, [0], EMPTY) == [7]
            with pytest.raises(InputError, match="already connected"):
                pool_of(1, address="127.0.0.1:1")
        assert ray.is_initialized()
        eventually(lambda: ray.available_resources().get("CPU") == 4)


def test_a_pool_outlives_a_shutdown_by_the_users_program(cluster):
    with joined(cluster.address), pool_of(1) as pool:
        ray.shutdown()
        assert pool.map(lambda m, s, i: os.getpid(), [0], big_snapshot(1)) == [os.getpid()]
    assert not ray.is_initialized(), "a call after the shutdown made Ray start by itself"


ARM = """
import threading
from pathlib import Path

HANDLE = threading.Lock()

def build():
    import kinematics
    with HANDLE:
        meshes = Path("meshes/arm.stl"), Path(__file__).parent / "meshes/arm.stl"
        return kinematics.JOINTS, *(mesh.read_text() for mesh in meshes)
"""


def test_shipped_files_reach_nodes_that_lack_them(cluster, tmp_path, monkeypatch):
    (tmp_path / "meshes").mkdir()
    (tmp_path / "meshes/arm.stl").write_text("solid")
    (tmp_path / "kinematics.py").write_text("JOINTS = 7")
    (tmp_path / "arm.py").write_text(ARM)
    monkeypatch.chdir(tmp_path)
    arm = load_file(tmp_path / "arm.py", "users_arm", monkeypatch)
    with pytest.raises(InputError, match="the setting ship"):
        pool_of(1, source=arm.build, address=cluster.address)

    def build_without_the_originals():
        for entry in [*tmp_path.glob("*.py"), tmp_path / "meshes/arm.stl"]:
            entry.unlink()
        return arm.build()

    ship = ["arm.py", "kinematics.py", "meshes"]
    with pool_of(1, source=build_without_the_originals, address=cluster.address, ship=ship) as pool:
        assert pool.map(lambda model, s, i: model, [0], EMPTY) == [(7, "solid", "solid")]


def test_actors_spread_over_the_nodes_and_survive_the_loss_of_one(cluster, tmp_path, capfd):
    snapshot = big_snapshot(1)
    expected = pool_of(0, big_model()).map(product, range(12), snapshot)
    with pool_of(2, big_model(), address=cluster.address) as pool:
        doomed, spared = pool.nodes()

        def stall_on_the_doomed_node(model, snapshot, row):
            if os.getpid() in doomed.pids and first_to_claim(tmp_path / "stalled"):
                threading.Event().wait()
            return product(model, snapshot, row)

        def pull_the_plug():
            eventually((tmp_path / "stalled").exists)
            cluster.order(doomed.id)

        saboteur = threading.Thread(target=pull_the_plug)
        saboteur.start()
        np.testing.assert_array_equal(pool.map(stall_on_the_doomed_node, range(12), snapshot), expected)
        saboteur.join()
        assert pool.meter.actors_lost >= 1
        eventually(lambda: pool.workers == 2)
        assert [node.id for node in pool.nodes()] == [spared.id]
        np.testing.assert_array_equal(pool.map(product, range(12), snapshot), expected)
    assert capfd.readouterr().out == ""


def test_a_longer_wait_sees_the_cluster_grow(cluster):
    with joined(cluster.address):
        workers = int(ray.cluster_resources()["CPU"]) + 1
        autoscaler = threading.Timer(1, cluster.order, ["add"])
        autoscaler.start()
        with pool_of(workers, cluster_wait=60) as pool:
            assert pool.workers == workers
        autoscaler.join()


def test_joining_again_and_again_leaves_no_more_threads_behind(cluster):
    """Ray's metric exporters would pile up, and one of them crash the process as it exits."""
    counts = []
    for _ in range(3):
        with joined(cluster.address):
            pass
        gc.collect()
        names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        counts.append(names.count(Path("/proc/self/comm").read_text()))
    assert counts[2] <= counts[0]
