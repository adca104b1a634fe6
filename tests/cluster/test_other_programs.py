"""raycmax inside programs that run a Ray of their own."""

import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import raycmax
from raycmax.cluster import memory, session
from raycmax.cluster.private import make_private_folder, private_environment
from tests.workers.support import EMPTY, pool_of

IN_A_GROUP = """
import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy
from raycmax import InputError
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings

@ray.remote(num_cpus=1)
def trial(workers):
    try:
        with open_pool(None, WorkerSettings(workers=workers, cluster_wait=2)) as pool:
            return pool.map(lambda *_: ray.util.get_current_placement_group().id.hex(), [0], Snapshot())[0]
    except InputError as error:
        return str(error)

ray.init(address="local", num_cpus=2, include_dashboard=False)
group = ray.util.placement_group([{"CPU": 1}] * 2)
inside = trial.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, 0, True))
for _ in range(2):
    assert ray.get(inside.remote(1)) == group.id.hex()
refusal = ray.get(inside.remote(2))
assert "the placement group that this program runs in has 1 to spare" in refusal, refusal
assert ray.util.placement_group_table(group)["state"] == "CREATED"
"""

THROUGH_THE_CLIENT = """
import subprocess, sys, socket
from subprocess import PIPE
import ray, raycmax
from raycmax.worlds.grid import make_grid

with socket.socket() as spare:
    spare.bind(("127.0.0.1", 0))
    port = spare.getsockname()[1]
SERVER = f'''
import sys, ray
from ray.util.client.server.server import serve
ray.init(address="local", num_cpus=1, include_dashboard=False)
server = serve("127.0.0.1", {port}, lambda *_, **__: None)
print("serving", flush=True)
sys.stdin.read()
'''
with subprocess.Popen([sys.executable, "-c", SERVER], stdin=PIPE, stdout=PIPE) as server:
    assert b"serving\\n" in iter(server.stdout.readline, b"")
    ray.init(f"ray://127.0.0.1:{port}")
    try:
        raycmax.Agent(make_grid(0).model, workers=1)
    except raycmax.InputError as error:
        print("refused:", error)
    assert ray.get(ray.put(7)) == 7
    ray.shutdown()
"""


@pytest.fixture
def own_ray():
    """Runs Python where a plain `ray.init` is as discreet as our private one."""
    folder = make_private_folder()

    def run(*arguments):
        environment = private_environment(folder, secrets.token_hex(32))
        done = subprocess.run(
            [sys.executable, *arguments],
            env=environment,
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    yield run
    shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.ray
def test_workers_take_the_cpus_that_a_placement_group_has_reserved(own_ray):
    own_ray("-c", IN_A_GROUP)


@pytest.mark.ray
def test_the_tune_example_runs_its_trials(own_ray):
    example = Path(__file__).parents[2] / "examples/tune.py"
    start = "import ray, runpy; ray.init(num_cpus=2, include_dashboard=False)"
    two_cpus = f"{start}; runpy.run_path({str(example)!r})['main']()"
    costs = re.findall(r"surcharge [\d.]+: cost ([\d.]+)", own_ray("-c", two_cpus))
    assert len(costs) == 2
    assert min(map(float, costs)) > 5


@pytest.mark.ray
def test_a_client_connection_is_refused_and_left_open(own_ray):
    assert re.search(r"refused: .*Ray Client.*ray job submit", own_ray("-c", THROUGH_THE_CLIENT))


def test_mixed_versions_are_named_before_any_job(shared_ray, monkeypatch):
    installed = raycmax.__version__
    monkeypatch.setattr(raycmax, "__version__", "0.0.7")
    with pytest.raises(raycmax.InputError, match=rf"driver has raycmax 0\.0\.7, .* has raycmax {installed}"):
        pool_of(2)


def test_more_private_workers_than_cores_get_one_warning(shared_ray, monkeypatch, caplog):
    monkeypatch.setattr(session, "usable_cores", lambda: 1)
    session._warn_of_cores.cache_clear()
    for workers in (1, 2, 2):
        with pool_of(workers) as pool:
            assert pool.map(lambda model, snapshot, item: item, [5], EMPTY) == [5]
    assert caplog.text.count("workers on") == caplog.text.count("2 workers on 1 core") == 1


@pytest.mark.parametrize(("platform", "gibibytes"), [("darwin", 2), ("linux", 4)])
def test_the_object_store_stays_within_what_ray_allows(monkeypatch, platform, gibibytes):
    monkeypatch.setattr(memory, "total_memory", lambda: 64 * memory.GIB)
    monkeypatch.setattr(sys, "platform", platform)
    assert memory.object_store_bytes() == gibibytes * memory.GIB
