"""The fleet's value residuals, fitted to the targets that every robot's searches make."""

import time
from collections import Counter, deque
from typing import TYPE_CHECKING

import numpy as np

from raycmax.learner.settings import LearnerSettings
from raycmax.learner.values.sharing import Batch, Weights

if TYPE_CHECKING:
    from raycmax.learner.values.residual import ResidualTrainer

_MOST_WAITING = 256
"""Batches. Older ones are dropped, since their targets are stale by then."""


class CentralValues:
    def __init__(self, settings: LearnerSettings) -> None:
        self._settings = settings
        self.fitted = Counter[int]()
        """Each robot's batches."""
        self.reset()

    def reset(self) -> None:
        self._first: Weights | None = None
        self._trainers: dict[str, ResidualTrainer] = {}
        self._waiting: deque[tuple[int, Batch]] = deque(maxlen=_MOST_WAITING)
        self.updates = 0

    @property
    def trained(self) -> bool:
        return self._first is not None

    def begin(self, weights: Weights) -> None:
        from raycmax.learner.values.residual import ResidualTrainer  # imports PyTorch

        for name, state in weights.networks.items():
            inputs, outputs = state["sizes"]
            self._trainers[name] = ResidualTrainer(inputs, outputs, self._settings, np.random.default_rng(0))
            self._trainers[name].adopt(state)
        self._first, self.updates = weights._replace(bounds=dict(weights.bounds)), weights.updates

    def offer(self, robot: int, batches: tuple[Batch, ...]) -> None:
        self._waiting.extend((robot, batch) for batch in batches if batch.network in self._trainers)

    def fit(self, seconds: float) -> None:
        ends = time.perf_counter() + seconds
        while self._first and self._waiting and time.perf_counter() < ends:
            robot, batch = self._waiting.popleft()
            trainer, bounds = self._trainers[batch.network], self._first.bounds
            trainer.error_limits = batch.error_limits
            trainer.fit(batch.samples, batch.unit)
            bounds.update({name: max(bounds[name], value) for name, value in batch.bounds.items()})
            self.fitted[robot] += 1
            self.updates += 1

    def weights(self) -> Weights | None:
        networks = {name: trainer.shared() for name, trainer in self._trainers.items()}
        first = self._first
        return first and Weights(first.basis, dict(first.bounds), networks, self.updates)
