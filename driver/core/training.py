"""When the value learner's training steps are run. This way keeps the robot waiting for them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from raycmax.driver.core.shared_model import SharedModel
from raycmax.learner.values.targets import perform
from raycmax.learner.values.value_learner import Request, TrainingStep, ValueLearner
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import WorkerPool


class ValueTrainer(ABC):
    def __init__(self, learner: ValueLearner, pool: WorkerPool, snapshot: Callable[[], Snapshot]) -> None:
        self.learner, self.pool, self.snapshot = learner, pool, snapshot
        self.jobs = 0
        self.fit_seconds = 0.0
        """The learner's time in drawing batches and fitting them, when the robot waits for it."""

    @abstractmethod
    def train(self, begin: Callable[[], TrainingStep]) -> None:
        """Learn from the newest real step. Each call of `begin` gives a training step on it."""

    def paused(self) -> AbstractContextManager[None]:
        """No training runs during the block."""
        return nullcontext()

    def train_until(self, deadline: float) -> None:  # noqa: B027
        """Use the time that a control cycle has left."""

    def raise_any_error(self) -> None:  # noqa: B027
        """Raise what went wrong in training that no caller waited for."""

    def cancel(self) -> None:  # noqa: B027
        """Drop the training steps that are under way."""

    def stop(self) -> None:  # noqa: B027
        """Train no more."""


class SynchronousTrainer(ValueTrainer):
    def __init__(
        self, learner: ValueLearner, pool: WorkerPool, snapshot: Callable[[], Snapshot], model: SharedModel
    ) -> None:
        super().__init__(learner, pool, snapshot)
        self._model = model

    def train(self, begin: Callable[[], TrainingStep]) -> None:
        training_step, began = begin(), time.perf_counter()
        try:
            request = next(training_step)
            while True:
                self.fit_seconds += time.perf_counter() - began
                results, began = self._serve(request), time.perf_counter()
                request = training_step.send(results)
        except StopIteration:
            self.fit_seconds += time.perf_counter() - began

    def _serve(self, request: Request) -> list[Any]:
        if not request.tasks:
            return []
        snapshot, large = self.snapshot(), len(request.tasks) - request.small
        self.jobs += large
        if large == 1 and self._model.is_costly:  # here the workers share its calls
            large = 0
        results = self.pool.map(perform, request.tasks[:large], snapshot) if large else []
        return results + [task(self._model, snapshot) for task in request.tasks[large:]]
