"""A private Ray keeps to itself and leaves nothing behind. Each driver is a process of its own."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

from raycmax.cluster import private
from raycmax.common.errors import InputError, WorkerError
from tests.workers.support import eventually, pool_of

# Anything sent off the machine would leave by `out`, whose other end is in the same namespace.
DEAD_END_NETWORK = """set -e
echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6 || true
ip link set lo up
ip link add out type veth peer name sink
ip address add 192.0.2.2/24 dev out
ip link set sink up
ip link set out up
ip route add default via 192.0.2.1
exec "$@"
"""
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", DEAD_END_NETWORK, "sh"]

BUSY_DRIVER = """
import os, signal, sys, time
import raycmax
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings

signal.signal(signal.SIGINT, signal.default_int_handler)
pool = open_pool(None, WorkerSettings(workers=1, worker_restarts=0))
same_package = pool.map(lambda *_: raycmax.__file__, [0], Snapshot()) == [raycmax.__file__]
print(pool.nodes()[0].pids[0], same_package, flush=True)
pool.map(lambda *_: time.sleep(600), [0], Snapshot())
"""


def running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("a network namespace cannot be made here")
    home, report = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("driver") / "seen.json"
    plain = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    finished = subprocess.run(
        [*ISOLATED, sys.executable, Path(__file__).with_name("discreet_driver.py"), report],
        env=plain | {"HOME": str(home)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert finished.returncode == 0, finished.stderr
    return json.loads(report.read_text()) | {
        "real home": home,
        "out": finished.stdout,
        "err": finished.stderr,
    }


def test_every_listener_is_on_loopback(seen):
    assert seen["listeners"]
    assert all(ip_address(listener.removeprefix("::ffff:")).is_loopback for listener in seen["listeners"])


def test_no_packet_leaves(seen):
    assert seen["packets"] == 0 < seen["packets with a control"]


def test_a_client_needs_the_token(seen):
    assert "AuthenticationError" in seen["without token"]


def test_actors_see_the_real_home_and_nothing_is_written_there(seen):
    assert seen["home"] == str(seen["real home"])
    assert list(seen["real home"].iterdir()) == []


def test_the_driver_keeps_its_environment_and_sigterm_handler(seen):
    assert seen["same environment"]
    assert seen["same handler"]


def test_only_standard_error_is_written_to(seen):
    assert seen["out"] == ""
    assert "from the model" in seen["err"]


def test_ray_starts_again_from_a_thread_that_then_ends(seen):
    assert seen["second start"] in seen["processes"]


def test_closing_and_exiting_leave_nothing(seen):
    assert seen["left after close"] == []
    assert not any(map(psutil.pid_exists, seen["processes"]))
    assert not Path(seen["first folder"]).parent.exists()
    assert not Path(seen["second folder"]).parent.exists()


@contextlib.contextmanager
def busy_driver(folder):
    """It works beside another package called raycmax, with the environment of some other cluster's job."""
    (folder / "here/raycmax").mkdir(parents=True)
    (folder / "here/raycmax/__init__.py").write_text("raise RuntimeError('another copy')")
    (folder / "driver.py").write_text(BUSY_DRIVER)
    of_a_job = {"RAY_JOB_CONFIG_JSON_ENV_VAR": '{"runtime_env": {"working_dir": "gcs://_ray_pkg_a.zip"}}'}
    with subprocess.Popen(
        [sys.executable, folder / "driver.py"],
        cwd=folder / "here",
        env=os.environ | of_a_job,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as driver:
        try:
            yield driver
        finally:
            driver.kill()


def assert_signal_leaves_nothing(driver, number):
    (supervisor,) = psutil.Process(driver.pid).children()
    folder, processes = Path(supervisor.cwd()), [supervisor, *supervisor.children(recursive=True)]
    assert folder.name.startswith("rcx-")
    os.killpg(driver.pid, number)
    assert driver.wait(60) != 0
    eventually(lambda: not any(map(running, processes)))
    assert not folder.exists()


@pytest.fixture(scope="class")
def busy_drivers(tmp_path_factory):
    """For each signal, a driver and the words that it printed."""
    with contextlib.ExitStack() as stack:
        drivers = {
            number: stack.enter_context(busy_driver(tmp_path_factory.mktemp("busy")))
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
        }
        yield {number: (driver, *driver.stdout.readline().split()) for number, driver in drivers.items()}


class TestSideBySide:
    def test_workers_import_the_drivers_raycmax_whatever_lies_in_the_working_folder(self, busy_drivers):
        assert [same_package for _, _, same_package in busy_drivers.values()] == ["True"] * 3

    def test_each_ray_ends_with_its_own_driver(self, busy_drivers):
        actors = {number: psutil.Process(int(pid)) for number, (_, pid, _) in busy_drivers.items()}
        actors[signal.SIGKILL].suspend()
        for number, (driver, _, _) in busy_drivers.items():
            assert running(actors[number])
            assert_signal_leaves_nothing(driver, number)


@pytest.mark.ray
def test_ctrl_c_while_ray_starts_leaves_nothing(tmp_path):
    with busy_driver(tmp_path) as driver:
        eventually(lambda: len(psutil.Process(driver.pid).children(recursive=True)) > 2)
        assert_signal_leaves_nothing(driver, signal.SIGINT)


def test_more_workers_than_memory_holds_are_refused():
    with pytest.raises(InputError, match="GiB of memory"):
        pool_of(10**7)


@pytest.mark.ray
def test_a_ray_that_cannot_start_is_reported_with_its_reason(monkeypatch):
    monkeypatch.setattr(private, "object_store_bytes", lambda: 2**18)
    with pytest.raises(WorkerError, match=r"(?s)could not be started.*object store"):
        pool_of(1)


def test_a_long_temporary_path_is_avoided(tmp_path, monkeypatch):
    monkeypatch.setattr(private.tempfile, "tempdir", str(tmp_path))
    folder = private.make_private_folder()
    shutil.rmtree(folder)
    assert folder.parent == Path("/tmp")
