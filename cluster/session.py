"""The one Ray that a process can be connected to, shared by all its pools."""

import atexit
import logging
import os
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache

import ray

from raycmax.cluster import joining
from raycmax.cluster.address import await_listener, split_address
from raycmax.cluster.hardware import usable_cores
from raycmax.cluster.memory import require_memory_for
from raycmax.cluster.private import PrivateRay
from raycmax.common.errors import InputError, RaycmaxError, WorkerError

logger = logging.getLogger(__name__)

_lock = threading.RLock()


@dataclass
class Session:
    """A connection to Ray. It ends with the last `release`, or else with the interpreter."""

    private: bool
    """Whether raycmax started this Ray."""
    _connection: object
    _teardown: ExitStack
    credentials: tuple[str, str] | None = field(default=None, repr=False)
    """The address and the token of a private one."""
    _holders: int = 0
    _pid: int = field(default_factory=os.getpid)

    @property
    def connected(self) -> bool:
        """Check this before calling Ray, which would otherwise start a default instance by itself."""
        return joining.current_connection() is self._connection and os.getpid() == self._pid

    def release(self) -> None:
        """Give back one `acquire_ray`."""
        with _lock:
            self._holders -= 1
            if self._holders == 0:
                self._end()

    def _end(self) -> None:
        if os.getpid() == self._pid:  # a fork must not end its parent's Ray
            atexit.unregister(self._end)
            self._teardown.close()


_session: Session | None = None


def acquire_ray(
    workers: int, address: str | None = None, wait: float = 5.0, token: str | None = None
) -> Session:
    """Use the Ray that this process is connected to, or join the one at `address`, or start a private one.

    Args:
        workers: The number of actors that the caller means to start.
        address: HOST:PORT, or "auto".
        wait: Seconds to wait for an answer at `address`.
        token: That of another process's private Ray there.
    """
    global _session
    with _lock:
        if joining.is_client():
            raise InputError(
                f"setting workers = {workers}: this program is connected through Ray Client (ray://), where "
                "the driver is on no node; run it on the cluster, as by `ray job submit`, or use workers = 0"
            )
        connection = joining.current_connection()
        if connection is None:
            _session = _connect(workers, address, wait, token)
        else:
            if _session is None or not _session.connected:
                _session = Session(False, connection, ExitStack())
            _require_same_ray(address, _session)
            if _session.private:
                require_memory_for(workers)
        if _session.private and workers > usable_cores():
            _warn_of_cores(workers)
        _session._holders += 1
        return _session


@cache
def _warn_of_cores(workers: int) -> None:
    cores = usable_cores()
    logger.warning(
        "There are %d workers on %d core%s. More than one for each core helps only a model that waits.",
        *(workers, cores, "s" * (cores > 1)),
    )


def _connect(workers: int, address: str | None, wait: float, token: str | None) -> Session:
    private = address is None
    with ExitStack() as teardown:
        if address is None:
            require_memory_for(workers)
            instance = PrivateRay(cpus=max(workers, 1))
            teardown.callback(instance.stop)
            address, token = instance.await_address(), instance.token
        else:
            address = joining.discover_address() if address == "auto" else address
            await_listener(address, wait)
        try:
            teardown.enter_context(joining.joined(address, token))
        except RaycmaxError:
            raise
        except Exception as error:
            if private:
                raise WorkerError(f"Ray started but could not be joined: {error}") from error
            cause = str(error) or f"{type(error).__name__}; check that you have the cluster's token"
            raise InputError(f"setting address = {address!r}: Ray could not be joined: {cause}") from error
        credentials = (address, token) if private and token else None
        session = Session(private, joining.current_connection(), teardown.pop_all(), credentials)
    atexit.register(session._end)
    return session


def _require_same_ray(address: str | None, session: Session) -> None:
    if address is None or (address == "auto" and not session.private):
        return
    current = ray.get_runtime_context().gcs_address
    # A host goes by many names, so only the ports are compared.
    if session.private or split_address(address)[1] != split_address(current)[1]:
        raise InputError(
            f"setting address = {address!r}: this process is already connected to the Ray at {current}, "
            "and can use only one at a time"
        )
