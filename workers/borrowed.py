"""One robot's pool on the actors that a fleet shares. While they are out of reach, its jobs run at home."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol

import ray

from raycmax.cluster.session import Session
from raycmax.common.errors import RaycmaxError
from raycmax.planner.snapshot import Item, Job, Result, Snapshot
from raycmax.workers.actor_group import ActorGroup, ActorState, Link, call_actor
from raycmax.workers.gate import NAMESPACE
from raycmax.workers.interface import Ticket
from raycmax.workers.ray_pool import RayPool
from raycmax.workers.running import run_job
from raycmax.workers.settings import WorkerSettings

_LOOKING = 2.0
"""Seconds between two looks for the actors that are missing."""

Caller = Callable[[str, Any], Future[Any]]
"""Starts a call of one actor, given the method and its argument."""
Names = Callable[[], Sequence[str]]
"""Asks for the actors' names, which are new each time that the fleet is served."""


class Lender(Link, Protocol):
    """The way to the actors: this process's Ray, or a `Relay`."""

    def put(self, data: object) -> Any: ...

    def worker(self, name: str) -> Caller:
        """It may take long, and raises if there is no such actor."""


class RayLender:
    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def connected(self) -> bool:
        return self._session.connected

    def put(self, data: object) -> Any:
        return ray.put(data) if self.connected else None

    def worker(self, name: str) -> Caller:
        return partial(call_actor, ray.get_actor(name, NAMESPACE))


class _BorrowedGroup(ActorGroup):
    """It neither starts nor ends them. Ray does restart them, and they then settle in by themselves."""

    def borrow(self, lender: Lender, names: Names, in_reach: Callable[[], bool]) -> None:
        self._lender, self._ask_names, self._in_reach, self._looked_at = lender, names, in_reach, -math.inf
        self._names = names()
        self._found: SimpleQueue[tuple[int, Caller]] = SimpleQueue()
        self._looking: threading.Thread | None = None
        self._started = True
        deadline = time.monotonic() + self._settings.cluster_wait
        while len(self.ready) < len(self._names) and time.monotonic() < deadline:
            self.listen(0.01)

    def listen(self, timeout: float) -> None:
        if not (self._in_reach() and self._session.connected):
            for actor in list(self._actors):
                self._lose(actor, "the fleet does not answer")
            return
        while not self._found.empty():
            self._hire_found(*self._found.get())
        missing = set(range(len(self._names))) - {actor.place for actor in self._actors}
        idle = not (self._looking and self._looking.is_alive())
        if missing and idle and time.monotonic() > self._looked_at + _LOOKING:
            # In a thread, since Ray does not return from this while its head is away.
            self._looking = threading.Thread(target=self._look_for, args=(missing,), daemon=True)
            self._looked_at = time.monotonic()
            self._looking.start()
        super().listen(timeout)

    def _look_for(self, places: set[int]) -> None:
        with suppress(RaycmaxError):
            self._names = self._ask_names() or self._names
            for place in places:
                with suppress(Exception):
                    self._found.put((place, self._lender.worker(self._names[place])))

    def _hire_found(self, place: int, caller: Caller) -> None:
        if all(actor.place != place for actor in self._actors):
            self._actors.append(actor := ActorState(caller, place, 0))
            self._track(actor, "start", None)

    def _call(self, actor: ActorState, method: str, argument: Any) -> Future[Any]:
        caller: Caller = actor.handle
        return caller(method, argument)

    def help_expected_in(self) -> float:
        return 0.0

    def _replace(self, actor: ActorState) -> bool:
        return True

    def dismiss(self) -> None:
        self._actors = []


class BorrowedPool(RayPool):
    def __init__(
        self, lender: Lender, names: Names, settings: WorkerSettings, model: Any, in_reach: Callable[[], bool]
    ) -> None:
        """The `lender` stays its caller's."""
        self._prepare_to_run(model, settings, frozenset())
        self._session = self._lender = lender
        self._group = group = _BorrowedGroup(lender, settings, self.meter, self._accept, self._requeue)
        self._teardown = ExitStack()
        self._teardown.callback(self._publisher.forget)
        self._teardown.callback(group.dismiss)
        group.borrow(lender, names, in_reach)

    def _put(self, data: object) -> Any:
        return self._lender.put(data)

    def _is_alone(self) -> bool:
        self._group.listen(0)
        return not self._group.ready

    def _map(self, job: Job[Item, Result], items: Sequence[Item], snapshot: Snapshot) -> list[Result]:
        if self._is_alone():
            return [run_job(job, self._model, snapshot, item).unwrap() for item in items]
        return super()._map(job, items, snapshot)

    def _submit(
        self, ticket: Ticket, job: Job[Item, Any], item: Item, snapshot: Snapshot, timeout: float | None
    ) -> None:
        if self._is_alone():
            self._finished.append((ticket, run_job(job, self._model, snapshot, item)))
        else:
            super()._submit(ticket, job, item, snapshot, timeout)
