"""Connecting this process to a running Ray, and leaving it as it was afterwards.

This is the only module that reaches into Ray's private names.
"""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants, services, worker
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]
from ray.job_config import JobConfig
from ray.util import client

from raycmax.cluster.address import split_address
from raycmax.cluster.environment import temporary_environment
from raycmax.cluster.private import FOREIGN_VARIABLES, GPUS_VISIBLE
from raycmax.common.errors import InputError

logger = logging.getLogger(__name__)

LOOPBACK = ("localhost", "127.0.0.1", "::1")
ONE_SHORT_TRY = {
    "RAY_gcs_server_port_wait_time_s": "1",
    "RAY_gcs_rpc_server_connect_timeout_s": "1",
    "RAY_py_gcs_connect_timeout_s": "5",
}
"""Otherwise Ray spends minutes on a port where something else is listening."""
OUTLIVES_HEAD = {"RAY_gcs_rpc_server_reconnect_timeout_s": str(2**30)}
"""Ray would end the driver, which may be a robot's program, after a minute without the cluster's head."""
NO_METRICS = {"RAY_enable_metrics_collection": "0", "RAY_enable_open_telemetry": "0"}
"""A driver's exporter thread can outlive `ray.shutdown`. When it then reports a failure while the process
exits, Ray's logger is already gone, and the process ends with a segmentation fault."""


def current_connection() -> object | None:
    """Something that stays the same object for as long as one `ray.init` lasts."""
    return worker.global_worker.node if ray.is_initialized() else None


def is_client() -> bool:
    """Whether this process has connected with `ray.init("ray://...")`."""
    return bool(client.ray.is_connected())  # type: ignore[no-untyped-call]


def session_folder() -> Path:
    """Where this process's node keeps this Ray's files. Ray 2.52 has no public way to ask."""
    return Path(worker.global_worker.node.get_session_dir_path())  # type: ignore[union-attr,no-untyped-call,unused-ignore]


def discover_address() -> str:
    """The address that "auto" stands for."""
    if "://" in (named := os.environ.get("RAY_ADDRESS", "")):
        raise InputError(f"setting address = 'auto' follows RAY_ADDRESS = {named!r}, which is no HOST:PORT")
    try:
        return str(services.get_ray_address_from_environment("auto", None))
    except ConnectionError:
        raise InputError("setting address = 'auto': no Ray is running on this machine") from None


def _relay_output(batch: dict[str, Any], ignore_prefix: bool) -> None:
    """What users' code prints in an actor goes to standard error, and Ray's own remarks to the log."""
    for line in batch["lines"]:
        if not str(batch.get("pid")).isdigit():
            logger.debug("Ray: %s", line)
        else:
            print(f"(worker {batch['pid']}) {line}", file=sys.stderr)


@contextmanager
def _same_sigterm_handler() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _reread_credentials() -> None:
    """Ray keeps the mode and the token that it first saw in the environment."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


class _OnThisMachine(JobConfig):
    """Workers start with the driver's import path. Ray would put the working folder first, where there may be
    another copy of raycmax or a file that is named like a library."""

    def _serialize(self) -> Any:
        self._py_driver_sys_path = [os.path.abspath(entry) for entry in reversed(sys.path)]  # each goes first
        return super()._serialize()


def _connect(address: str, token: str | None) -> None:
    private = {**dict.fromkeys(FOREIGN_VARIABLES), "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
    variables = dict(ONE_SHORT_TRY) if token is None else private
    job: Any = None if token is None else _OnThisMachine()
    # Ray read these from the environment when it was imported.
    constants = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": False, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": True}
    if split_address(address)[0] in LOOPBACK:
        constants["ENABLE_RAY_CLUSTER"] = False  # or Ray swaps loopback for the machine's outward address
    with (
        temporary_environment(**variables, **OUTLIVES_HEAD, **NO_METRICS, **GPUS_VISIBLE),
        patch.dict(vars(ray_constants), constants),
        _same_sigterm_handler(),
    ):
        _reread_credentials()
        ray.init(address=address, job_config=job, logging_level=logging.ERROR, log_to_driver=True)


def _runs_a_raylet() -> bool:
    import psutil  # type: ignore[import-untyped]  # Ray bundles it

    return any(process.info["name"] == "raylet" for process in psutil.process_iter(["name"]))


@contextmanager
def joined(address: str, token: str | None = None) -> Iterator[None]:
    """Be a driver of the Ray at `address`. Without `token`, Ray looks for the user's own."""
    if token is None and not _runs_a_raylet():
        raise InputError(
            f"setting address = {address!r}: this machine is not a node of a Ray cluster; run on the head, "
            f"or first join with `ray start --address={address} --num-cpus=0`"
        )
    with ExitStack() as undo:
        # Ray prints some of its remarks to standard output, whatever `log_to_driver` says.
        undo.enter_context(patch.object(worker, "print_to_stdstream", _relay_output))
        ray_logger = logging.getLogger("ray")
        undo.callback(ray_logger.setLevel, ray_logger.level)
        undo.callback(_reread_credentials)
        try:
            _connect(address, token)
        except BaseException:
            ray.shutdown()
            raise
        ours = current_connection()
        try:
            yield
        finally:
            if current_connection() is ours:
                ray.shutdown()
            elif ray.is_initialized():
                undo.pop_all()  # the user's program has since connected by itself
