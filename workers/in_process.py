"""The pool without workers."""

from collections.abc import Sequence
from typing import Any

from raycmax.planner.snapshot import Item, Job, Result, Snapshot
from raycmax.workers.interface import Node, Ticket, WorkerPool
from raycmax.workers.running import JobResult, ModelSource, run_job


class InProcessPool(WorkerPool):
    """Runs each job at once, in the calling thread."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._model = model

    @property
    def workers(self) -> int:
        return 0

    def nodes(self) -> list[Node]:
        return []

    def replace_model(self, model: Any, source: ModelSource | None = None) -> None:
        self._model = model

    def _run(self, job: Job[Item, Any], item: Item, snapshot: Snapshot) -> JobResult:
        outcome = run_job(job, self._model, snapshot, item)
        self.meter.job_seconds += outcome.seconds
        return outcome

    def _map(self, job: Job[Item, Result], items: Sequence[Item], snapshot: Snapshot) -> list[Result]:
        return [self._run(job, item, snapshot).unwrap() for item in items]

    def _submit(
        self, ticket: Ticket, job: Job[Item, Any], item: Item, snapshot: Snapshot, timeout: float | None
    ) -> None:
        self._finished.append((ticket, self._run(job, item, snapshot)))

    def _await_finished(self, timeout: float | None) -> None:
        """Every job finished when it was submitted."""

    def _release(self) -> None:
        self._model = None
