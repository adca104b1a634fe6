"""The pool of Ray actors: which job goes where, and when."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import ray

from raycmax.cluster.session import acquire_ray
from raycmax.common.errors import WorkerError
from raycmax.planner.snapshot import Item, Job, Result, Snapshot
from raycmax.workers.actor import Reply
from raycmax.workers.actor_group import ActorGroup, ActorState, Link
from raycmax.workers.broadcast import Publisher
from raycmax.workers.interface import Node, Offer, Ticket, WorkerPool
from raycmax.workers.pickling import pack, unpack_reply
from raycmax.workers.running import JobResult, ModelSource, as_raycmax_error, run_job
from raycmax.workers.settings import WorkerSettings
from raycmax.workers.shipping import DriverEnvironment, FileArchive
from raycmax.workers.task import Task

logger = logging.getLogger(__name__)

LARGEST_INLINE_JOB = 32 * 1024
"""A job of more bytes is put once, not sent with each item."""

MODEL_FIX = "pass a function that builds the model instead, and each worker will call it"
SOURCE_FIX = "have it create simulators and files itself, or list its module in the setting ship"
JOB_FIX = "keep simulators and open files in the model, or list the module in the setting ship"


class RayPool(WorkerPool):
    """Hands each job to the next free actor. Queued jobs move on whenever the pool is called."""

    def __init__(
        self,
        model: Any,
        settings: WorkerSettings,
        source: ModelSource | None = None,
        names: Sequence[str] = (),
    ) -> None:
        """Given `names`, the actors are for a `BorrowedPool`."""
        # Whatever can be refused without Ray is refused before the seconds that Ray takes to start.
        archive = FileArchive.gather(settings.ship) if settings.ship else None
        self._prepare_to_run(model, settings, frozenset(archive.modules if archive else ()))
        self._unbuilt_source: ModelSource | None = source if model is None else None
        packed = self._pack_model(model, source)

        with ExitStack() as teardown:
            session = acquire_ray(settings.workers, settings.address, settings.cluster_wait)
            self._session: Link = session
            teardown.callback(session.release)
            teardown.callback(self._publisher.forget)
            self._group = ActorGroup(self._session, settings, self.meter, self._accept, self._requeue)
            teardown.callback(self._group.dismiss)
            self._environment = DriverEnvironment.capture(archive, session.private)
            self._group.start(session, (self._environment, packed, source is not None), names)
            self._teardown = teardown.pop_all()
        self.meter.wait_seconds = 0.0

    def _prepare_to_run(self, model: Any, settings: WorkerSettings, shipped: frozenset[str]) -> None:
        super().__init__()
        self._model, self._timeout, self._shipped = model, settings.worker_timeout, shipped
        self._unbuilt_source = None
        self._mapped: deque[Task] = deque()
        self._submitted: deque[Task] = deque()
        self._alone = False
        self._publisher = Publisher(self.meter, shipped)

    def _pack_model(self, model: Any, source: ModelSource | None) -> bytes:
        if source is None:
            return pack(model, "the model", MODEL_FIX, self._shipped)
        return pack(source, "the function that builds the model", SOURCE_FIX, self._shipped)

    def replace_model(self, model: Any, source: ModelSource | None = None) -> None:
        self._require_open()
        self._group.equip((self._environment, self._pack_model(model, source), source is not None))
        self._model, self._unbuilt_source = model, None

    @property
    def workers(self) -> int:
        return sum(len(node.pids) for node in self.nodes())

    def nodes(self) -> list[Node]:
        if self._closed:
            return []
        self._group.listen(0)
        nodes: dict[str, Node] = {}
        for actor in self._group.ready:
            where = actor.location
            assert where is not None
            node = nodes.get(where.node) or Node(where.node, where.host, (), where.processor, where.cores, 0)
            nodes[node.id] = replace(node, pids=(*node.pids, where.pid), jobs=node.jobs + actor.jobs_done)
        return list(nodes.values())

    def _map(self, job: Job[Item, Result], items: Sequence[Item], snapshot: Snapshot) -> list[Result]:
        with self._metered():
            tasks = self._prepare(job, items, snapshot, self._timeout)
            results = []
            try:
                self._mapped.extend(tasks)
                for task in tasks:
                    while task.outcome is None:
                        self._advance(math.inf)
                    results.append(task.outcome.unwrap())
            finally:
                self._mapped.clear()
                for task in tasks:
                    task.abandoned = True
            self._hand_out()
            return results

    def _submit(
        self, ticket: Ticket, job: Job[Item, Any], item: Item, snapshot: Snapshot, timeout: float | None
    ) -> None:
        with self._metered():
            (task,) = self._prepare(job, [item], snapshot, self._timeout if timeout is None else timeout)
            task.ticket = ticket
            self._submitted.append(task)
            self._advance(0)

    def _await_finished(self, timeout: float | None) -> None:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with self._metered():
            self._advance(0)
            while not self._finished and (left := deadline - time.monotonic()) > 0:
                self._advance(left)

    @property
    def idle(self) -> int:
        return sum(not actor.calls for actor in self._group.ready) if self._session.connected else 0

    def offer(self, job: Callable[[Any, Item], Any], item: Item) -> Offer:
        self._require_open()
        with self._metered():
            actors = [actor for actor in self._group.ready if not actor.calls]
            if not actors:
                return super().offer(job, item)
            packed = (pack(part, "the job", JOB_FIX, self._shipped) for part in (job, item))
            task = Task(job, next(packed), next(packed), None, self._timeout)
            self._group.send(min(actors, key=lambda actor: actor.jobs_done), task)
            return task

    def wait(self, timeout: float) -> None:
        with self._metered():
            self._group.listen(timeout)
            self._hand_out()

    def _release(self) -> None:
        self._submitted.clear()
        self._teardown.close()

    @contextmanager
    def _metered(self) -> Iterator[None]:
        """Book as gathering whatever time is not booked otherwise."""
        start = time.perf_counter() - self.meter.broadcast_seconds - self.meter.wait_seconds
        try:
            yield
        finally:
            end = time.perf_counter() - self.meter.broadcast_seconds - self.meter.wait_seconds
            self.meter.gather_seconds += end - start

    def _put(self, data: object) -> Any:
        return ray.put(data) if self._session.connected else None

    def _prepare(
        self, job: Job[Item, Any], items: Sequence[Item], snapshot: Snapshot, timeout: float
    ) -> list[Task]:
        published = self._publisher.publish(snapshot, self._put)
        packed = pack(job, "the job", JOB_FIX, self._shipped)
        sent = self._put(packed) if len(packed) > LARGEST_INLINE_JOB else packed
        return [
            Task(job, sent, pack(item, "the job's item", JOB_FIX, self._shipped), published, timeout)
            for item in items
        ]

    def _advance(self, timeout: float) -> None:
        """Hand out what can be, and wait up to `timeout` seconds for something to happen."""
        self._hand_out()
        if self._group.ready:
            self._group.listen(timeout)
        else:
            self._group.listen(min(timeout, self._group.help_expected_in()))
            if not self._group.ready and self._group.help_expected_in() <= 0:
                self._run_next_here()
        self._hand_out()

    def _hand_out(self) -> None:
        if not (self._mapped or self._submitted) or not self._session.connected:
            return
        actors = self._group.ready
        for actor in actors:
            if not actor.calls and (queue := self._mapped or self._submitted):
                self._send(actor, queue)
        # A second call hides the round trip. The last jobs wait for whoever is free first, and none
        # queues behind a submitted job, which may be long.
        for actor in actors:
            if len(self._mapped) >= len(actors) and len(actor.calls) == 1:
                running = actor.calls[0].task
                if running is not None and running.ticket is None and not running.abandoned:
                    self._send(actor, self._mapped)

    def _send(self, actor: ActorState, queue: deque[Task]) -> None:
        self._alone = False
        self._group.send(actor, queue[0])
        queue.popleft()

    def _run_next_here(self) -> None:
        if not (queue := self._mapped or self._submitted):
            return
        if not self._alone:
            logger.warning("No worker is left, so the jobs go on in this process.")
            self._alone = True
        start = time.perf_counter()
        if self._unbuilt_source is not None:
            self._model, self._unbuilt_source = self._unbuilt_source(), None
        task = queue[0]
        assert task.published
        outcome = run_job(task.function, self._model, task.published.snapshot(), unpack_reply(task.item))
        self._finish(queue.popleft(), outcome)
        self.meter.wait_seconds += time.perf_counter() - start

    def _accept(self, task: Task, reply: Reply) -> None:
        self.meter.fetch_seconds += reply.fetch_seconds
        self.meter.worker_cpu_seconds += reply.cpu_seconds
        try:
            value = unpack_reply(reply.data)
            result, error = (None, value) if reply.failed else (value, None)
        except Exception as unreadable:
            result, error = None, as_raycmax_error(unreadable, "reading a job's result")
        self._finish(task, JobResult(result, error, reply.job_seconds))

    def _finish(self, task: Task, outcome: JobResult) -> None:
        self.meter.job_seconds += outcome.seconds
        task.outcome = outcome
        if task.ticket is not None:
            self._finished.append((task.ticket, outcome))

    def _requeue(self, tasks: list[Task]) -> None:
        for task in reversed(tasks):
            if task.published is None:
                task.outcome = JobResult(error=WorkerError("its worker was lost"))
            elif not task.abandoned:
                (self._mapped if task.ticket is None else self._submitted).appendleft(task)
                self.meter.jobs_redone += 1
