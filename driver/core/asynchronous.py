"""Asynchronous learning: a thread that keeps the workers making targets and fits them as they come.

The thread and the robot take turns under one lock, and the robot goes first. So nothing is shared unguarded,
and a real step waits for one short piece of the learner's work at most.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from raycmax.driver.core.snapshots import Snapshots
from raycmax.driver.core.training import ValueTrainer
from raycmax.driver.settings import DriverSettings
from raycmax.learner.targets import Task, perform
from raycmax.learner.value_learner import TrainingStep, ValueLearner
from raycmax.workers.pool import Ticket, WorkerPool
from raycmax.workers.threads import one_thread

_TRAINING_STEPS_PER_REAL_STEP = 20
"""The learner rests after this many, so that a robot that stands still does not overfit its last data."""
_POLL_SECONDS = 0.002


@dataclass(eq=False)
class _Running:
    training_step: TrainingStep
    results: list[Any] | None = None
    unsent: deque[tuple[int, Task]] = field(default_factory=deque)
    missing: int = 0
    asked_at: int | None = None
    """The learner's count of updates when the first task of the request went out."""


class AsynchronousTrainer(ValueTrainer):
    def __init__(
        self, learner: ValueLearner, pool: WorkerPool, snapshots: Snapshots, settings: DriverSettings
    ) -> None:
        super().__init__(learner, pool, snapshots)
        self.settings = settings
        self.dropped = 0
        """Training steps whose targets came back too stale."""
        self._begin: Callable[[], TrainingStep] | None = None
        self._steps_left = 0
        self._running: deque[_Running] = deque()
        self._calls: dict[Ticket, tuple[_Running, int]] = {}
        self._error: Exception | None = None
        self._lock = threading.RLock()
        self._robot_idle, self._offered, self._stopping = threading.Event(), threading.Event(), False
        self._robot_idle.set()
        self._thread = threading.Thread(target=self._work, name="raycmax learner", daemon=True)
        self._thread.start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The robot's turn."""
        self._robot_idle.clear()
        try:
            with self._lock:
                yield
        finally:
            self._robot_idle.set()

    def raise_any_error(self) -> None:
        error, self._error = self._error, None
        if error is not None:
            raise error

    def train(self, begin: Callable[[], TrainingStep]) -> None:
        """Work on the newest real step from now on. Earlier ones are in the replay."""
        self._begin, self._steps_left = begin, _TRAINING_STEPS_PER_REAL_STEP
        self._offered.set()

    def cancel(self) -> None:
        self._running.clear()
        self._steps_left = 0

    def stop(self) -> None:
        self._stopping = True
        self._offered.set()
        self._robot_idle.set()
        self._thread.join()

    def _work(self) -> None:
        while self._robot_idle.wait() and not self._stopping:
            with self._lock, one_thread():
                self._offered.clear()
                try:
                    busy = self._piece()
                except Exception as error:
                    self._calls.pop(self.pool.failed_ticket or 0, None)
                    self._error, busy = error, False
                    self.cancel()
                waiting = self.pool.in_flight
            if not busy and not self._stopping:
                self._offered.wait(_POLL_SECONDS if waiting else None)

    def _piece(self) -> bool:
        """Do one short thing. False if there is nothing to do but wait."""
        for running in self._running:
            if running.unsent and self.pool.in_flight < self.settings.max_calls:
                index, task = running.unsent.popleft()
                running.asked_at = self.learner.updates if running.asked_at is None else running.asked_at
                self._calls[self.pool.submit(perform, task, self.snapshots.take())] = running, index
                return True
        for running in self._running:
            if not running.missing:
                self._advance(running)
                return True
        if self._begin and self._steps_left and len(self._running) <= self.pool.workers:
            self._steps_left -= 1
            self._running.append(_Running(self._begin()))
            return True
        finished = self.pool.collect(timeout=0)
        for ticket, result in finished:
            running, index = self._calls.pop(ticket)
            assert running.results is not None
            running.results[index] = result
            running.missing -= 1
        return bool(finished)

    def _advance(self, running: _Running) -> None:
        self._running.remove(running)
        if (
            running.asked_at is not None
            and self.learner.updates - running.asked_at > self.settings.max_staleness
        ):
            self.dropped += 1
            return
        try:
            request = (
                next(running.training_step)
                if running.results is None
                else running.training_step.send(running.results)
            )
        except StopIteration:
            return
        tasks = request.tasks
        self._running.append(
            _Running(running.training_step, [None] * len(tasks), deque(enumerate(tasks)), len(tasks))
        )
