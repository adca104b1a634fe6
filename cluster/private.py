"""A Ray of our own, which listens on loopback only and makes no outside request.

It is started by a process of its own, the supervisor. The driver's environment therefore stays as it is,
it does not matter whether the driver has imported Ray, and somebody is left to tidy up after a SIGKILL.
"""

import contextlib
import os
import secrets
import shutil
import signal
import site
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from raycmax.cluster.memory import object_store_bytes
from raycmax.common.errors import WorkerError

START_SECONDS = 180
STOP_SECONDS = 15
LONGEST_TEMP_ROOT = 20
"""Ray's sockets lie some 85 characters below this folder, and their paths may have 107."""

FOREIGN_VARIABLES = (
    "RAY_ADDRESS",
    "RAY_AUTH_TOKEN_PATH",
    "RAY_GCS_SERVER_PORT",
    "RAY_JOB_CONFIG_JSON_ENV_VAR",
    "RAY_REDIS_ADDRESS",
)
"""These describe some other cluster."""
GPUS_VISIBLE = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
"""Older Rays hide the GPUs from an actor that has reserved none, and warn that this will change."""


def make_private_folder() -> Path:
    """A new folder, for this user only, that serves as Ray's home and temporary folder."""
    root = tempfile.gettempdir()
    folder = Path(tempfile.mkdtemp(prefix="rcx-", dir=root if len(root) <= LONGEST_TEMP_ROOT else "/tmp"))
    # Ray probes the clouds' metadata addresses, even with usage reports off, unless it finds this file.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return folder


def private_environment(folder: Path, token: str) -> dict[str, str]:
    """The environment in which a process that then imports Ray starts a private one."""
    inherited = {name: value for name, value in os.environ.items() if name not in FOREIGN_VARIABLES}
    return (
        inherited
        | GPUS_VISIBLE
        | {
            "HOME": str(folder),
            "PYTHONUSERBASE": site.getuserbase(),  # or the user's packages would move with HOME
            "RAY_TMPDIR": str(folder),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": token,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # means "loopback only" on Linux too
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",  # or one report says that reports are off
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        }
    )


class PrivateRay:
    """Begins to start when it is made. Whoever makes one must `stop` it."""

    def __init__(self, cpus: int) -> None:
        self.token = secrets.token_hex(32)
        self.folder = make_private_folder()
        self._line, supervisors_end = socket.socketpair()
        script = Path(__file__).with_name("supervisor.py")
        arguments = (script, self.folder, os.getpid(), supervisors_end.fileno(), cpus, object_store_bytes())
        self._log = (self.folder / "supervisor.log").open("a+", errors="replace")
        with supervisors_end:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", *map(str, arguments)],
                env=private_environment(self.folder, self.token),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[supervisors_end.fileno()],
                start_new_session=True,  # Ctrl-C is for the driver, which may still need its workers
            )

    def await_address(self) -> str:
        """Wait until Ray is up, and return its HOST:PORT."""
        self._line.settimeout(START_SECONDS)
        with contextlib.suppress(OSError), self._line.makefile() as lines:
            if address := lines.readline().strip():
                return address
        self._log.seek(0)
        cause = self._log.read()[-2000:].strip() or "it did not come up"
        raise WorkerError(f"Ray could not be started; workers = 0 does without it.\n{cause}")

    def stop(self) -> None:
        """Return when Ray's processes and its folder are gone."""
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)
        self._line.close()
        self._log.close()
        try:
            self._supervisor.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self._supervisor.pid, signal.SIGKILL)
            self._supervisor.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
