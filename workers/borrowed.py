"""One robot's pool on the actors that a fleet shares. While they are out of reach, its jobs run at home."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any

import ray

from raycmax.cluster.joining import watching_node
from raycmax.cluster.session import Session
from raycmax.planner.snapshot import Item, Job, Result, Snapshot
from raycmax.workers.actor_group import ActorGroup, ActorState
from raycmax.workers.gate import NAMESPACE
from raycmax.workers.interface import Ticket
from raycmax.workers.ray_pool import RayPool
from raycmax.workers.running import run_job
from raycmax.workers.settings import WorkerSettings

_LOOKING = 2.0
"""Seconds between two looks for the actors that are missing."""


class _BorrowedGroup(ActorGroup):
    """It neither starts nor ends them. Ray does restart them, and they then settle in by themselves."""

    def borrow(self, names: Sequence[str], in_reach: Callable[[], bool]) -> None:
        self._names, self._in_reach, self._looked_at = names, in_reach, -math.inf
        self._found: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        self._looking: threading.Thread | None = None
        self._started = True
        deadline = time.monotonic() + self._settings.cluster_wait
        while len(self.ready) < len(names) and time.monotonic() < deadline:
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
        for place in places:
            with suppress(Exception):
                self._found.put((place, ray.get_actor(self._names[place], NAMESPACE)))

    def _hire_found(self, place: int, handle: Any) -> None:
        self._actors.append(actor := ActorState(handle, place, 0))
        self._track(actor, handle.start.remote(None), None)

    def help_expected_in(self) -> float:
        return 0.0

    def _replace(self, actor: ActorState) -> bool:
        return True

    def dismiss(self) -> None:
        self._actors = []


class BorrowedPool(RayPool):
    def __init__(
        self,
        model: Any,
        settings: WorkerSettings,
        session: Session,
        names: Sequence[str],
        in_reach: Callable[[], bool],
    ) -> None:
        """The `session` stays its caller's."""
        self._prepare_to_run(model, settings, frozenset())
        self._session, self._teardown = session, ExitStack()
        self._node_runs = self._teardown.enter_context(watching_node())
        self._group = group = _BorrowedGroup(session, settings, self.meter, self._accept, self._requeue)
        self._teardown.callback(self._publisher.forget)
        self._teardown.callback(group.dismiss)
        group.borrow(names, lambda: self._node_runs() and in_reach())

    def _put(self, data: object) -> Any:
        return super()._put(data) if self._node_runs() else None

    def _is_alone(self) -> bool:
        """Even to put a snapshot is unsafe once this node's Ray may have ended."""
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
