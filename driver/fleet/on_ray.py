"""A fleet's parts that need Ray, which is imported only by them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from raycmax.cluster.directory import listed, locate
from raycmax.cluster.environment import temporary_environment
from raycmax.common.errors import RaycmaxError
from raycmax.driver.fleet.line import Call
from raycmax.workers.pool import WorkerPool
from raycmax.workers.relay import Relay
from raycmax.workers.settings import WorkerSettings

if TYPE_CHECKING:
    from raycmax.cluster.session import Session

Borrow = Callable[[Any, Callable[[], bool]], WorkerPool]
"""A robot's pool, from its model and a test of whether the fleet is in reach."""
_ANSWER, _START = 30.0, 180.0
"""Seconds for a call of the learner, which may have to restart or to import PyTorch; and for its first."""


@contextmanager
def _session(
    address: str | None, wait: float, token: str | None = None, workers: int = 0
) -> Iterator["Session"]:
    with temporary_environment():
        from raycmax.cluster.session import acquire_ray

    session = acquire_ray(workers, address, wait, token)
    try:
        yield session
    finally:
        session.release()


@contextmanager
def served(name: str, address: str | None, build: Callable[[], Any], wait: float) -> Iterator[Call]:
    """The learner as a named actor."""
    with ExitStack() as stack:
        session = stack.enter_context(_session(address, wait))
        from raycmax.workers.service import serving

        service = stack.enter_context(serving(session, name, build))
        service.call("describe", timeout=_START)
        if session.credentials:
            stack.enter_context(listed(name, *session.credentials))
        try:
            yield partial(service.call, timeout=_ANSWER)
        finally:
            with suppress(RaycmaxError):  # all but its latest weights is on disk anyway
                service.call("close", timeout=wait)


@contextmanager
def reached(name: str, address: str, wait: float) -> Iterator[Call]:
    """Another process's learner: on the Ray that this one is connected to, or else through a relay."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        from raycmax.workers.service import Service

        with _session(None if address == "auto" else address, wait) as session:
            yield partial(Service(session, name).call, timeout=_ANSWER)
    else:
        with closing(Relay(name, address, wait)) as relay:
            yield partial(relay.call, timeout=_ANSWER)


@contextmanager
def hiring(model: Any, source: Any, names: Sequence[str], settings: WorkerSettings) -> Iterator[Borrow]:
    with temporary_environment():
        from raycmax.workers.ray_pool import RayPool

    with RayPool(model, settings, source, names), _session(None, settings.cluster_wait) as session:
        yield partial(_borrowed, session, names, settings)


@contextmanager
def lending(name: str, address: str, names: Sequence[str], settings: WorkerSettings) -> Iterator[Borrow]:
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    where, token = (None, None) if connected else locate(name, address)
    with _session(where, settings.cluster_wait, token) as session:
        yield partial(_borrowed, session, names, settings)


def _borrowed(
    session: "Session",
    names: Sequence[str],
    settings: WorkerSettings,
    model: Any,
    in_reach: Callable[[], bool],
) -> WorkerPool:
    from raycmax.workers.borrowed import BorrowedPool

    return BorrowedPool(model, settings, session, names, in_reach)
