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
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings

signal.signal(signal.SIGINT, signal.default_int_handler)
pool = open_pool(None, WorkerSettings(workers=1))
print(pool.nodes()[0].pids[0], flush=True)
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
def busy_driver():
    command = [sys.executable, "-c", BUSY_DRIVER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as driver:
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


def test_side_by_side_rays_each_end_with_their_own_driver():
    with contextlib.ExitStack() as stack:
        drivers = {
            number: stack.enter_context(busy_driver())
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
        }
        actors = {number: psutil.Process(int(driver.stdout.readline())) for number, driver in drivers.items()}
        actors[signal.SIGKILL].suspend()
        for number, driver in drivers.items():
            assert running(actors[number])
            assert_signal_leaves_nothing(driver, number)


def test_ctrl_c_while_ray_starts_leaves_nothing():
    with busy_driver() as driver:
        eventually(lambda: len(psutil.Process(driver.pid).children(recursive=True)) > 2)
        assert_signal_leaves_nothing(driver, signal.SIGINT)


def test_more_workers_than_memory_holds_are_refused():
    with pytest.raises(InputError, match="GiB of memory"):
        pool_of(10**7)


def test_a_ray_that_cannot_start_is_reported_with_its_reason(monkeypatch):
    monkeypatch.setattr(private, "total_memory", lambda: 2**20)
    with pytest.raises(WorkerError, match=r"(?s)could not be started.*object store"):
        pool_of(1)


def test_a_long_temporary_path_is_avoided(tmp_path, monkeypatch):
    monkeypatch.setattr(private.tempfile, "tempdir", str(tmp_path))
    folder = private.make_private_folder()
    shutil.rmtree(folder)
    assert folder.parent == Path("/tmp")


WHICH_MODULES = """
import raycmax
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings

with open_pool(None, WorkerSettings(workers=1, worker_restarts=0)) as pool:
    print(pool.map(lambda *_: raycmax.__file__, [0], Snapshot()) == [raycmax.__file__])
"""


def test_workers_import_the_drivers_raycmax_whatever_lies_in_the_working_folder(tmp_path):
    (tmp_path / "here/raycmax").mkdir(parents=True)
    (tmp_path / "here/raycmax/__init__.py").write_text("raise RuntimeError('another copy')")
    (tmp_path / "driver.py").write_text(WHICH_MODULES)
    of_a_job = {"RAY_JOB_CONFIG_JSON_ENV_VAR": '{"runtime_env": {"working_dir": "gcs://_ray_pkg_a.zip"}}'}
    finished = subprocess.run(
        [sys.executable, tmp_path / "driver.py"],
        cwd=tmp_path / "here",
        env=os.environ | of_a_job,
        capture_output=True,
        text=True,
    )
    assert finished.stdout == "True\n", finished.stderr
