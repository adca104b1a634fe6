"""An object that lives in a named Ray actor, and is built again when that is restarted."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raycmax.cluster.session import Session
from raycmax.common.errors import InputError, RaycmaxError, WorkerError
from raycmax.workers.gate import NAMESPACE, own_version
from raycmax.workers.pickling import pack
from raycmax.workers.running import as_raycmax_error


class _Host:
    """Its calls and answers are bytes, so that a caller of another version is told so, and nothing else."""

    def __init__(self, build: bytes) -> None:
        self._build = build
        self._served: Any = None

    def call(self, version: str, request: bytes) -> bytes | str:
        if version != own_version():
            return f"it runs raycmax {own_version()}, but this is {version}; install the same version"
        try:
            self._served = self._served or pickle.loads(self._build)()
            method, arguments = pickle.loads(request)
            return pickle.dumps(getattr(self._served, method)(*arguments), protocol=4)
        except Exception as error:
            return pickle.dumps(as_raycmax_error(error, "the fleet's learner"))


def answer_in(reply: bytes) -> Any:
    if isinstance(answer := pickle.loads(reply), RaycmaxError):
        raise answer
    return answer


class Service:
    """A caller's side. A call that fails with a `WorkerError` may have been carried out."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self._name = session, name
        self._actor: Any = None

    def call(self, method: str, *arguments: Any, timeout: float) -> Any:
        return answer_in(self.send(pickle.dumps((method, arguments), protocol=4), timeout))

    def send(self, request: bytes, timeout: float) -> bytes:
        if not self._session.connected:
            raise WorkerError("Ray was shut down")
        try:
            self._actor = actor = self._actor or ray.get_actor(self._name, NAMESPACE)
            reply = ray.get(actor.call.remote(own_version(), request), timeout=timeout)
        except ValueError:
            raise WorkerError(f"no fleet named {self._name!r} runs on this Ray") from None
        except RayError as error:
            self._actor = None
            raise WorkerError(f"the fleet {self._name!r} did not answer ({type(error).__name__})") from None
        if isinstance(reply, str):
            raise InputError(f"the fleet {self._name!r} cannot be joined: {reply}")
        return bytes(reply)


@contextmanager
def serving(session: Session, name: str, build: Callable[[], Any]) -> Iterator[Service]:
    """On this node, whose files it may use. Ray restarts it for as long as this process lives."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"num_cpus": 0, "max_restarts": -1, "scheduling_strategy": here, "enable_task_events": False}
    packed = pack(build, "the fleet's network", "define it at a module's top level")
    try:
        actor: Any = ray.remote(_Host).options(name=name, namespace=NAMESPACE, **options).remote(packed)
    except ValueError:
        raise InputError(f"a fleet named {name!r} runs on this Ray already") from None
    try:
        yield Service(session, name)
    finally:
        if session.connected:
            ray.kill(actor)
