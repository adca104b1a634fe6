"""What runs in each Ray actor. Users' objects arrive and leave as bytes, so Ray never meets their code."""

import os
import pickle
import socket
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError

from raycmax.cluster.hardware import processor, usable_cores
from raycmax.cluster.joining import session_folder
from raycmax.common.errors import InputError, RaycmaxError, WorkerError
from raycmax.workers.broadcast import Manifest, Subscriber
from raycmax.workers.pickling import pack_reply
from raycmax.workers.running import as_raycmax_error, run_job
from raycmax.workers.shipping import DriverEnvironment

_MOST_DRIVERS = 16
"""Of a fleet's, whose latest snapshots an actor holds."""


class Reply(NamedTuple):
    """The answer to any call."""

    data: bytes
    """The pickled result, or the pickled error if the call `failed`."""
    failed: bool = False
    out_of_memory: bool = False
    job_seconds: float = 0.0
    fetch_seconds: float = 0.0
    cpu_seconds: float = 0.0
    """The process's CPU time since its last answer."""


class ActorLocation(NamedTuple):
    node: str
    host: str
    pid: int
    processor: str
    cores: int


def _failure(error: RaycmaxError) -> Reply:
    try:
        data = pack_reply(error)
        pickle.loads(data)
    except Exception:  # a user's subclass with arguments of its own
        data = pack_reply(WorkerError(f"{type(error).__name__}: {error}"))
    return Reply(data, failed=True, out_of_memory=isinstance(error.__cause__, MemoryError))


def _load(data: bytes) -> Any:
    try:
        return pickle.loads(data)
    except ModuleNotFoundError as error:
        raise InputError(
            f"the worker on {socket.gethostname()} has no module {error.name!r}; "
            "install it there, or list it in the setting ship"
        ) from None


class Actor:
    """Holds a model and the latest snapshot, and runs one job at a time."""

    def __init__(self) -> None:
        self._model: Any = None
        self._subscriber = lru_cache(_MOST_DRIVERS)(lambda publisher: Subscriber())
        self._job_key, self._settled = b"", False
        self._cpu_reported = 0.0
        self._job: Callable[..., Any]

    def start(self, kit: tuple[DriverEnvironment, bytes, bool]) -> Reply:
        """Settle in, then load the model, or else a function that builds it. Answers with `ActorLocation`."""
        environment, packed, is_source = kit
        context = ray.get_runtime_context()
        try:
            if not self._settled:
                environment.adopt(session_folder())
                self._settled = True
            self._model = _load(packed)() if is_source else _load(packed)
        except (Exception, SystemExit) as error:
            return _failure(as_raycmax_error(error, "building the model on a worker"))
        self._cpu_reported = time.process_time()
        where = ActorLocation(
            context.get_node_id(), socket.gethostname(), os.getpid(), processor(), usable_cores()
        )
        return Reply(pack_reply(where))

    def run(self, call: tuple[Any, bytes, Manifest | None]) -> Reply:
        """Run a pickled job, or a ref to one, on a pickled item. Ray charges by the argument."""
        job, item, manifest = call
        try:
            start = time.perf_counter()
            snapshots = [self._subscriber(manifest[3]).receive(manifest)] if manifest else []
            fetch_seconds = time.perf_counter() - start
            # Comparing ids, since holding a ref would keep the job in the store.
            if (key := job if isinstance(job, bytes) else job.binary()) != self._job_key:
                self._job, self._job_key = _load(job if isinstance(job, bytes) else ray.get(job)), key
            outcome = run_job(self._job, self._model, *snapshots, _load(item))
            reply = _failure(outcome.error) if outcome.error else Reply(pack_reply(outcome.result))
        except RayError:
            raise  # not the job's fault, so the driver has it done again
        except (Exception, SystemExit) as error:
            return _failure(as_raycmax_error(error, "a job"))
        cpu_seconds = time.process_time() - self._cpu_reported
        self._cpu_reported += cpu_seconds
        return reply._replace(
            job_seconds=outcome.seconds, fetch_seconds=fetch_seconds, cpu_seconds=cpu_seconds
        )
