"""A fleet's parts that need Ray, which is imported only by them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from raycmax.cluster.directory import listed
from raycmax.cluster.environment import temporary_environment
from raycmax.common.errors import RaycmaxError
from raycmax.driver.fleet.line import Call
from raycmax.workers.pool import WorkerPool
from raycmax.workers.relay import Relay
from raycmax.workers.settings import WorkerSettings

if TYPE_CHECKING:
    from raycmax.cluster.session import Session
    from raycmax.workers.borrowed import Lender

Borrow = Callable[[Any, Callable[[], bool]], WorkerPool]
"""A robot's pool, from its model and a test of whether the fleet is in reach."""
_ANSWER, _START = 30.0, 180.0
"""Seconds for a call of the learner, which may have to restart or to import PyTorch; and for its first."""


@contextmanager
def _session(address: str | None, wait: float) -> Iterator["Session"]:
    with temporary_environment():
        from raycmax.cluster.session import acquire_ray

    session = acquire_ray(0, address, wait)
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
def reached(name: str, address: str, settings: WorkerSettings) -> Iterator[tuple[Call, Borrow]]:
    """Another process's learner and workers: on the Ray that this one is connected to, or through a relay."""
    with ExitStack() as stack:
        lender: Lender
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            from raycmax.workers.borrowed import RayLender
            from raycmax.workers.service import Service

            where = None if address == "auto" else address
            session = stack.enter_context(_session(where, settings.cluster_wait))
            lender, call = RayLender(session), partial(Service(session, name).call, timeout=_ANSWER)
        else:
            lender = relay = stack.enter_context(closing(Relay(name, address, settings.cluster_wait)))
            call = partial(relay.call, timeout=_ANSWER)
        yield call, partial(_borrowed, lender, lambda: call("describe")["workers"], settings)


@contextmanager
def hiring(model: Any, source: Any, names: Sequence[str], settings: WorkerSettings) -> Iterator[Borrow]:
    with temporary_environment():
        from raycmax.workers.borrowed import RayLender
        from raycmax.workers.ray_pool import RayPool

    with RayPool(model, settings, source, names), _session(None, settings.cluster_wait) as session:
        yield partial(_borrowed, RayLender(session), lambda: names, settings)


def _borrowed(*arguments: Any) -> WorkerPool:
    with temporary_environment():
        from raycmax.workers.borrowed import BorrowedPool

    return BorrowedPool(*arguments)
