import os
import subprocess
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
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


@pytest.fixture(scope="module")
def private_ray():
    """One Ray for all the pools of a test file."""
    from raycmax.cluster.session import acquire_ray

    session = acquire_ray(2)
    yield session
    session.release()


_shared_ray = []


@pytest.fixture
def shared_ray():
    """Starting Ray takes longer than most tests, so those that ask for this one run in a row."""
    from raycmax.cluster.session import acquire_ray

    if not _shared_ray:
        _shared_ray.append(acquire_ray(2))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "shared_ray" not in item.fixturenames)
    for item in items:  # otherwise a file stays in one process, with its module's fixtures
        group = "shared_ray" if "shared_ray" in item.fixturenames else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_runtest_teardown(nextitem):
    if _shared_ray and not (nextitem and "shared_ray" in nextitem.fixturenames):
        _shared_ray.pop().release()
