"""A pool's actors: starting them, calling them, noticing their loss and replacing them."""

import logging
import math
import pickle
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, Protocol

import ray

from raycmax.cluster.placement import Placement
from raycmax.cluster.session import Session
from raycmax.common.errors import InputError, WorkerError
from raycmax.workers.actor import ActorLocation, Reply
from raycmax.workers.gate import NAMESPACE, gate_class, own_version
from raycmax.workers.interface import Meter
from raycmax.workers.pickling import unpack_reply
from raycmax.workers.settings import WorkerSettings
from raycmax.workers.task import Task

logger = logging.getLogger(__name__)

LONGEST_NAP = 1.0
"""Seconds between looks at the connection, which the user's program may shut down under us."""


@dataclass(eq=False)
class Call:
    future: Future[Reply | str]
    task: Task | None
    """None for the call that starts an actor."""


@dataclass(eq=False)
class ActorState:
    """One actor, and its calls in the order in which it will answer them."""

    handle: Any
    place: int
    restarts: int
    since: float = field(default_factory=time.monotonic)
    """When its oldest call began."""
    calls: deque[Call] = field(default_factory=deque)
    location: ActorLocation | None = None
    """None until it has its model."""
    jobs_done: int = 0

    @property
    def deadline(self) -> float:
        task = self.calls[0].task if self.calls else None
        return math.inf if task is None else self.since + task.timeout


def _first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


class Link(Protocol):
    @property
    def connected(self) -> bool: ...


def call_actor(handle: Any, method: str, argument: Any) -> Future[Any]:
    future: Future[Any] = getattr(handle, method).remote(argument).future()  # which holds the ref
    return future


def _put_kit(kit: Any) -> Any:
    return ray.put((own_version(), pickle.dumps(kit)))


class ActorGroup:
    """Reports each task that it was sent either to `on_reply` or to `on_lost`, from within `listen`."""

    def __init__(
        self,
        session: Link,
        settings: WorkerSettings,
        meter: Meter,
        on_reply: Callable[[Task, Reply], None],
        on_lost: Callable[[list[Task]], None],
    ) -> None:
        self._session = session
        self._settings = settings
        self._meter = meter
        self._on_reply = on_reply
        self._on_lost = on_lost
        self._actors: list[ActorState] = []
        self._doorbell: SimpleQueue[None] = SimpleQueue()
        self._kit: Any = None
        self._started = False
        self._placement: Placement | None = None
        self._last_loss = ""
        self._names: Sequence[str] = ()

    @property
    def ready(self) -> list[ActorState]:
        return [actor for actor in self._actors if actor.location is not None]

    def start(self, session: Session, kit: Any, names: Sequence[str] = ()) -> None:
        """Start every actor with `kit`, the argument of `Actor.start`, and wait for them.

        By their `names`, other drivers may use them too.
        """
        self._placement = Placement(session, self._settings.workers, self._settings.cluster_wait)
        self._actor_class: Any = ray.remote(gate_class())
        self._names = names
        self._kit = _put_kit(kit)  # held for as long as a replacement may need it
        for place in range(self._settings.workers):
            self._hire(place, restarts=0)
        # Loading a simulator may take far longer than any job.
        patience = max(self._settings.worker_timeout, WorkerSettings().worker_timeout)
        deadline = time.monotonic() + patience
        while len(self.ready) < len(self._actors) and (left := deadline - time.monotonic()) > 0:
            self.listen(left)
        self._started = True
        if not self.ready:
            cause = self._last_loss or f"none was ready in {patience:g} s; raise worker_timeout"
            raise WorkerError(f"the workers could not be started: {cause}")
        if len(self.ready) < self._settings.workers:
            logger.warning("Only %d of %d workers have started.", len(self.ready), self._settings.workers)

    def equip(self, kit: Any) -> None:
        """Each actor starts again with `kit`, after the calls that it has."""
        if self._session.connected:
            self._kit = _put_kit(kit)
            for actor in self._actors:
                self._track(actor, "start", self._kit)

    def help_expected_in(self) -> float:
        """With no actor ready: the seconds for which a replacement is still worth waiting for."""
        latest = max((actor.since for actor in self._actors), default=-math.inf)
        return latest + self._settings.cluster_wait - time.monotonic()

    def send(self, actor: ActorState, task: Task) -> None:
        manifest = task.published and task.published.manifest
        self._track(actor, "run", (task.job, task.item, manifest), task)

    def listen(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for news, and act on all there is."""
        start = time.monotonic()
        nap = min(timeout, LONGEST_NAP, *(actor.deadline - start for actor in self._actors))
        try:
            self._doorbell.get(timeout=max(nap, 0))
            while True:
                self._doorbell.get_nowait()
        except Empty:
            pass
        self._meter.wait_seconds += time.monotonic() - start
        connected = self._session.connected
        for actor in list(self._actors):
            if cause := self._hear(actor) if connected else "Ray was shut down":
                self._lose(actor, cause)

    def dismiss(self) -> None:
        actors, self._actors, self._kit = self._actors, [], None
        if self._session.connected:
            for actor in actors:
                ray.kill(actor.handle)
        if self._placement:
            self._placement.release()

    def _hire(self, place: int, restarts: int) -> None:
        assert self._placement
        # Task events only feed Ray's dashboard, and slow each call down.
        options = {"enable_task_events": False, **self._placement.actor_options(place)}
        if self._names:
            options |= {"name": self._names[place], "namespace": NAMESPACE, "max_restarts": -1}
        handle = self._actor_class.options(**options).remote([self._kit] * bool(self._names))
        actor = ActorState(handle, place, restarts)
        self._actors.append(actor)
        self._track(actor, "start", self._kit)

    def _call(self, actor: ActorState, method: str, argument: Any) -> Future[Any]:
        return call_actor(actor.handle, method, argument)

    def _track(self, actor: ActorState, method: str, argument: Any, task: Task | None = None) -> None:
        if not actor.calls:
            actor.since = time.monotonic()
        # Waiting on a queue, not in `ray.wait`, lets signal handlers raise whatever they like.
        future, doorbell = self._call(actor, method, argument), self._doorbell
        actor.calls.append(Call(future, task))
        future.add_done_callback(lambda _: doorbell.put(None))

    def _hear(self, actor: ActorState) -> str | None:
        """Take the actor's answers. Returns the cause if it has to be given up."""
        while actor.calls and (call := actor.calls[0]).future.done():
            if (error := call.future.exception()) is not None:
                return _first_line(error)
            reply = call.future.result()
            if isinstance(reply, str):  # from the gate
                if not self._started:
                    raise InputError(reply)
                return reply
            if call.task is None and reply.failed:
                if not self._started:
                    raise unpack_reply(reply.data)
                return str(unpack_reply(reply.data))
            if call.task is None:
                actor.location = unpack_reply(reply.data)
            elif reply.out_of_memory and not call.task.ran_out_of_memory:
                call.task.ran_out_of_memory = True  # a second time, it is the job that asks too much
                return "it ran out of memory"
            else:
                actor.jobs_done += 1
                self._on_reply(call.task, reply)
            actor.calls.popleft()
            actor.since = time.monotonic()
        if time.monotonic() < actor.deadline or (task := actor.calls[0].task) is None:
            return None
        cause = f"no answer in {task.timeout:g} s; if it was only slow, raise worker_timeout"
        task.timeout *= 2  # so that a job that is only slow does finish
        return cause

    def _lose(self, actor: ActorState, cause: str) -> None:
        self._actors.remove(actor)
        self._meter.actors_lost += 1
        self._last_loss = cause
        self._on_lost([call.task for call in actor.calls if call.task is not None])
        replaced = self._session.connected and self._replace(actor)
        logger.warning("Lost a worker (%s). It is %sreplaced.", cause, "being " if replaced else "not ")

    def _replace(self, actor: ActorState) -> bool:
        ray.kill(actor.handle)
        if again := actor.restarts < self._settings.worker_restarts:
            self._hire(actor.place, actor.restarts + 1)
        return again
