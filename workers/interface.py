"""What both kinds of pool offer."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol, Self

from raycmax.common.errors import WorkerError
from raycmax.planner.snapshot import Item, Job, Result, Snapshot
from raycmax.workers.running import JobResult, ModelSource

Ticket = int
"""Names a submitted job. A pool counts them up from 0."""


@dataclass
class Meter:
    """Totals since the pool was opened. `dataclasses.replace(pool.meter)` takes a reading."""

    broadcast_seconds: float = 0.0
    """The driver's time in pickling and putting snapshots."""
    fetch_seconds: float = 0.0
    """The workers' time in fetching and rebuilding snapshots, summed."""
    job_seconds: float = 0.0
    """Time inside the jobs, measured where they ran and summed."""
    worker_cpu_seconds: float = 0.0
    """The CPU time of the actors' processes since they were ready, summed."""
    gather_seconds: float = 0.0
    """The driver's time in handing out calls and reading results, without the waiting."""
    wait_seconds: float = 0.0
    """The driver's time in waiting for the workers."""
    snapshot_bytes: int = 0
    """Bytes of snapshot put into the object store."""
    jobs_redone: int = 0
    actors_lost: int = 0


@dataclass(frozen=True)
class Node:
    """A Ray node, with the process ids of the pool's live actors on it."""

    id: str
    host: str
    pids: tuple[int, ...]
    processor: str
    cores: int
    jobs: int
    """How many those actors have done."""


class Offer(Protocol):
    @property
    def outcome(self) -> JobResult | None:
        """None until a call of the pool has heard the answer."""


class WorkerPool(ABC):
    """Runs `job(model, snapshot, item)` next to a copy of the model. One thread at a time may use it.

    A job's exception is raised as a `WorkerError` that holds its traceback; raycmax's own errors are
    raised as they are. The pool stays usable after either.
    """

    def __init__(self) -> None:
        self.meter = Meter()
        self.failed_ticket: Ticket | None = None
        """The job whose error `collect` raised last."""
        self._tickets = count()
        self._in_flight = 0
        self._finished: deque[tuple[Ticket, JobResult]] = deque()
        self._closed = False

    @property
    @abstractmethod
    def workers(self) -> int:
        """The number of live actors."""

    @abstractmethod
    def nodes(self) -> list[Node]:
        """Where the live actors are."""

    @property
    def in_flight(self) -> int:
        """The number of jobs submitted and not yet collected."""
        return self._in_flight

    def map(self, job: Job[Item, Result], items: Sequence[Item], snapshot: Snapshot) -> list[Result]:
        """One result for each item, in order. These jobs go ahead of submitted ones that have not begun."""
        self._require_open()
        return self._map(job, items, snapshot)

    def submit(
        self, job: Job[Item, Any], item: Item, snapshot: Snapshot, *, timeout: float | None = None
    ) -> Ticket:
        """Start a job, or queue it for the next free worker.

        `timeout` replaces the setting `worker_timeout` for this job: `math.inf` suits a whole run.
        """
        self._require_open()
        ticket = next(self._tickets)
        self._submit(ticket, job, item, snapshot, timeout)
        self._in_flight += 1
        return ticket

    def collect(self, timeout: float | None = None) -> list[tuple[Ticket, Any]]:
        """The submitted jobs that have finished, after waiting up to `timeout` seconds for the first.

        A failed job's error is raised in its turn, by a call of its own, so no result is lost to it.
        """
        self._require_open()
        if self._in_flight:
            self._await_finished(timeout)
        results: list[tuple[Ticket, Any]] = []
        while self._finished and not (results and self._finished[0][1].error):
            ticket, outcome = self._finished.popleft()
            self._in_flight -= 1
            if outcome.error:
                self.failed_ticket = ticket
            results.append((ticket, outcome.unwrap()))
        return results

    @property
    def idle(self) -> int:
        """The number of actors that have nothing to do."""
        return 0

    def offer(self, job: Callable[[Any, Item], Any], item: Item) -> Offer:
        """Start `job(model, item)` on an `idle` actor. If that is lost, the job fails and is not redone."""
        raise WorkerError("no worker is idle")

    def replace_model(self, model: Any, source: ModelSource | None = None) -> None:
        """Later jobs get this model. The arguments are those of `open_pool`."""
        raise NotImplementedError

    def wait(self, timeout: float) -> None:  # noqa: B027
        """Take in the actors' answers, after waiting up to `timeout` seconds for the first."""

    def close(self) -> None:
        """Drop the jobs in flight and end whatever the pool started. A second call does nothing."""
        if not self._closed:
            self._closed = True
            self._in_flight = 0
            self._finished.clear()
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._closed:
            raise WorkerError("the pool of workers is closed")

    @abstractmethod
    def _map(self, job: Job[Item, Result], items: Sequence[Item], snapshot: Snapshot) -> list[Result]: ...

    @abstractmethod
    def _submit(
        self, ticket: Ticket, job: Job[Item, Any], item: Item, snapshot: Snapshot, timeout: float | None
    ) -> None:
        """See to it that the job's outcome reaches `_finished`."""

    @abstractmethod
    def _await_finished(self, timeout: float | None) -> None:
        """Return when `_finished` holds something or the time is up."""

    @abstractmethod
    def _release(self) -> None: ...
