"""Value training that the robot does not wait for: beside it, or in what is left of a cycle's deadline.

A thread keeps the workers making targets and fits them as they come. It and the robot take turns, and the
robot goes first, so a real step waits for one short piece of the learner's work at most.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raycmax.common import background
from raycmax.common.arrays import Array
from raycmax.common.background import foreign_call, pause
from raycmax.driver.core.shared_model import SharedModel
from raycmax.driver.core.training import ValueTrainer
from raycmax.driver.settings import AgentSettings
from raycmax.learner.values.targets import Task, perform
from raycmax.learner.values.value_learner import TrainingStep, ValueLearner
from raycmax.planner.model.adapters.successor_cache import ask
from raycmax.planner.model.wrapper import ModelWrapper
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import Ticket, WorkerPool
from raycmax.workers.running import as_raycmax_error
from raycmax.workers.threads import one_thread

_TRAINING_STEPS_PER_REAL_STEP = 20
"""The learner rests after this many, so that a robot that stands still does not overfit its last data."""
_POLL_SECONDS, _PIECE_SECONDS = 0.001, 0.002
_PATIENCE = 0.5
"""Seconds that the robot waits for a model that hangs in the learner's thread, without a deadline."""
_DEADLINE_PATIENCE = 0.25
"""The same, as a share of the deadline."""
_CHEAP_BATCH = 256


@dataclass(eq=False)
class _Running:
    training_step: TrainingStep
    results: list[Any] | None = None
    unsent: deque[tuple[int, Task]] = field(default_factory=deque)
    missing: int = 0
    asked_at: int | None = None
    """The learner's count of updates when the first task of the request went out."""


class _Yielding(ModelWrapper):
    """The model in the learner's thread, which lets the robot go first before each call."""

    def __init__(self, shared: SharedModel) -> None:
        self._shared = shared

    @property
    def model(self) -> Any:
        return self._shared.model

    def successors(self, states: Array) -> Any:
        parts, batch = [], self._shared.model_batch or _CHEAP_BATCH
        for start in range(0, len(states) or 1, batch):
            pause()
            with foreign_call():
                parts.append(ask(self.model, states[start : start + batch]))
        pause()
        return tuple(map(np.concatenate, zip(*parts, strict=True)))


class AsynchronousTrainer(ValueTrainer):
    def __init__(
        self,
        learner: ValueLearner,
        pool: WorkerPool,
        snapshot: Callable[[], Snapshot],
        settings: AgentSettings,
        model: SharedModel,
    ) -> None:
        super().__init__(learner, pool, snapshot)
        self.settings, self._model = settings, _Yielding(model)
        self.dropped = 0
        """Training steps whose targets came back too stale."""
        self._begin: Callable[[], TrainingStep] | None = None
        self._steps_left = self._holders = 0
        self._running: deque[_Running] = deque()
        self._calls: dict[Ticket, tuple[_Running, int]] = {}
        self._patience = (
            _DEADLINE_PATIENCE * settings.deadline_ms / 1000 if settings.deadline_ms else _PATIENCE
        )
        self._background = background.Background(self._work, "raycmax learner", _PIECE_SECONDS)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The robot's turn."""
        self._holders += 1
        try:
            self._background.hold(self._patience)
            yield
        finally:
            self._holders -= 1
            if self.settings.asynchronous and not self._holders:
                self._background.release()

    def train_until(self, deadline: float) -> None:
        if not self.settings.asynchronous and (self._running or self._steps_left):
            self._background.run_until(deadline, self._patience)

    def raise_any_error(self) -> None:
        error, self._background.error = self._background.error, None
        if error is not None:
            raise error

    def train(self, begin: Callable[[], TrainingStep]) -> None:
        """Work on the newest real step from now on. Earlier ones are in the replay."""
        self._begin = begin
        self._steps_left = _TRAINING_STEPS_PER_REAL_STEP if self.settings.asynchronous else 1

    def cancel(self) -> None:
        self._running.clear()
        self._steps_left = 0

    def stop(self) -> None:
        self._background.stop()

    def _work(self) -> bool:
        try:
            with one_thread():
                if self._piece():
                    return True
        except BaseException:
            self._calls.pop(self.pool.failed_ticket or 0, None)
            self.cancel()
            raise
        if waiting := bool(self.pool.in_flight and self.settings.asynchronous):
            time.sleep(_POLL_SECONDS)
        return waiting

    def _piece(self) -> bool:
        """Do one short thing. False if there is nothing to do but wait."""
        for running in self._running:
            if running.unsent and self.pool.in_flight < self.settings.max_calls:
                self._hand_out(running)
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
            self._take(*self._calls.pop(ticket), result)
        return bool(finished)

    def _hand_out(self, running: _Running) -> None:
        index, task = running.unsent.popleft()
        running.asked_at = self.learner.updates if running.asked_at is None else running.asked_at
        self.jobs += 1
        if self.pool.workers:
            self._calls[self.pool.submit(perform, task, self.snapshot())] = running, index
            return
        try:
            result = task(self._model, self.snapshot())
        except Exception as error:
            raise as_raycmax_error(error, "a job") from error
        self._take(running, index, result)

    def _take(self, running: _Running, index: int, result: Any) -> None:
        assert running.results is not None
        running.results[index] = result
        running.missing -= 1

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
