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
    from raycmax.driver.cli import main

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
