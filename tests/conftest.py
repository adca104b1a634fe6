import gc
import logging
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Whether a test has to compile depends on which others have run.
logging.getLogger("raycmax.common.kernel").setLevel(logging.ERROR)

# Idle threads would spin on the core that the other test process needs. Their number stays as it is.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

MARK_OF_FIXTURE = {
    "shared_ray": "ray",
    "cluster": "ray",
    "seen": "ray",
    "busy_drivers": "ray",
    "command": "process",
    "skills": "training",
    "fitted_tdm": "training",
}

# While one process tests the workers, which compile nothing, the other fills Numba's cache for both.
# Long files come next, so that the processes end together on short ones.
ORDER = (
    "tests/workers/test_pool.py",
    "tests/workers/test_faults.py",
    "tests/planner/",
    "tests/worlds/track/",
    "tests/cluster/",
    "tests/learner/policies/",
    "tests/driver/training/",
    "tests/driver/storage/",
    "tests/test_examples.py",
    "tests/driver/",
)

_shared_ray = ExitStack()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Not the user's cache, but one for all processes of this run, so that a lift is drawn only once."""
    own = tmp_path_factory.getbasetemp()
    common = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(common / "cache"))
        yield


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process: `status, out, err = cli("run", "grid")`."""
    from raycmax.driver.cli.app import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["raycmax", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return (ended.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def command():
    """Start the installed command in a process of its own."""
    started = []

    def start(*arguments, **options):
        program = os.path.join(os.path.dirname(sys.executable), "raycmax")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([program, *map(str, arguments)], **pipes, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def shared_ray():
    """Starting Ray takes longer than most tests, so those that ask for this one run in a row."""
    from raycmax.cluster.session import acquire_ray

    with _shared_ray:
        _shared_ray.callback(acquire_ray(2).release)
        yield


@pytest.fixture(autouse=True)
def no_unmarked_ray(request, monkeypatch):
    """Keeps Ray's start out of the fast tier."""
    if not request.node.get_closest_marker("ray"):
        message = "a test that starts Ray needs the fixture shared_ray or the mark ray"
        monkeypatch.setattr(
            "raycmax.cluster.private.PrivateRay.__init__", lambda *_, **__: pytest.fail(message)
        )


def shares_ray(item):
    marked = any(mark.kwargs.get("shared") for mark in item.iter_markers("ray"))
    return marked or "shared_ray" in item.fixturenames


def place_in_order(item):
    rank = next((rank for rank, start in enumerate(ORDER) if item.nodeid.startswith(start)), len(ORDER))
    return not shares_ray(item), rank


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=place_in_order)
    for item in items:
        for fixture in MARK_OF_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARK_OF_FIXTURE[fixture])
        # Otherwise a file stays in one process, with its module's fixtures.
        group = "shared_ray" if shares_ray(item) else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would replace ORDER by the number of tests
    # Numba's compiler makes millions of objects, and each full collection walks all of PyTorch's too.
    gc.set_threshold(50_000, 20, 100)


def pytest_runtest_teardown(nextitem):
    if not (nextitem and shares_ray(nextitem)):
        _shared_ray.close()
