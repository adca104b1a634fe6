"""The loop of every policy learner: collect on the pool, learn, report and save."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from itertools import count
from statistics import fmean
from typing import Any

import numpy as np

from raycmax.common.saving import Saved
from raycmax.driver.storage.checkpoint import write_checkpoint
from raycmax.driver.storage.run_folder import CHECKPOINT, RunFolder
from raycmax.driver.training.records import Progress, Score
from raycmax.learner.policies.collection import EpisodeSpec, run_episode
from raycmax.learner.policies.learner import Learner
from raycmax.learner.policies.rows import Rows
from raycmax.planner.snapshot import Pool, Snapshot

_TRAINING, _PROGRESS, _FINAL = range(3)
"""Streams of episode seeds."""


def score_of(returns: Sequence[float], successes: Sequence[bool | None]) -> Score:
    known = any(success is not None for success in successes)
    return Score(fmean(returns), fmean(map(bool, successes)) if known else None)


class Trainer(Saved):
    saved = ("learner", "episodes", "seconds", "returns", "successes", "records")

    def __init__(self, learner: Learner, pool: Pool) -> None:
        self.learner, self.pool, self.settings = learner, pool, learner.settings
        self.episodes, self.seconds = 0, 0.0
        self.returns: list[float] = []
        self.successes: list[bool | None] = []
        """Both of the episodes since the last record."""
        self.records: list[dict[str, Any]] = []
        self._versions = count()
        self._policy_version: int | None = None

    @property
    def progress(self) -> list[Progress]:
        return [Progress(**record) for record in self.records]

    def play(self, specs: Sequence[EpisodeSpec]) -> list[Rows]:
        version = self.learner.policy_version()
        if version is None or version != self._policy_version:
            self._policy, self._policy_version = self.learner.policy(), version
        return self.pool.map(run_episode, specs, Snapshot(next(self._versions), {"policy": self._policy}))

    def specs(self, stream: Sequence[int], indices: range, limit: int, explore: bool) -> list[EpisodeSpec]:
        seeds = (
            np.random.default_rng([self.settings.seed, *stream, index]).integers(2**31) for index in indices
        )
        return [
            self.learner.order(EpisodeSpec(int(seed), limit, explore), index)
            for index, seed in zip(indices, seeds, strict=True)
        ]

    def evaluate(self, episodes: int, stream: Sequence[int] = (_FINAL, 0)) -> Score:
        """It changes nothing, so how often it is done has no effect on what is learned."""
        specs = self.specs(stream, range(episodes), self.learner.task.horizon, explore=False)
        return score_of(*self._outcomes(specs, self.play(specs)))

    def sample(self, episodes: int, explore: bool) -> list[Rows]:
        specs = self.specs((_FINAL, 0), range(episodes), self.learner.task.horizon, explore=False)
        return self.play([replace(spec, explore=explore) for spec in specs])

    def _outcomes(
        self, specs: Sequence[EpisodeSpec], played: Sequence[Rows]
    ) -> tuple[list[float], list[bool | None]]:
        returns = [float(episode["reward"].sum(dtype=np.float64)) for episode in played]
        return returns, list(map(self.learner.succeeded, specs, played))

    def train(self, folder: RunFolder | None, watch: Callable[[Progress], None]) -> None:
        settings, learner, saved_at = self.settings, self.learner, time.monotonic()
        while learner.steps < settings.steps and not self._good_enough():
            period = learner.steps // settings.report_every
            self._cycle()
            if learner.steps // settings.report_every > period or learner.steps >= settings.steps:
                watch(record := self._record())
                if folder:
                    folder.progress.append(record)
            if folder and time.monotonic() - saved_at >= settings.checkpoint_seconds:
                self.save(folder)
                saved_at = time.monotonic()
        if folder:
            self.save(folder)

    def _good_enough(self) -> bool:
        wanted = self.settings.stop_at_success
        return bool(
            wanted and self.records and (Progress(**self.records[-1]).best_known_success or 0) >= wanted
        )

    def _cycle(self) -> None:
        """No more episodes are begun than the steps that are left allow, so the budget is exact."""
        began, learner = time.perf_counter(), self.learner
        left, horizon = self.settings.steps - learner.steps, learner.task.horizon
        wanted = max(1, min(self.settings.episodes_per_cycle, left // horizon))
        specs = self.specs(
            (_TRAINING, 0), range(self.episodes, self.episodes + wanted), min(horizon, left), True
        )
        played = self.play(specs)
        learner.take_in(specs, played)
        returns, successes = self._outcomes(specs, played)
        self.returns, self.successes = self.returns + returns, self.successes + successes
        self.episodes, self.seconds = self.episodes + wanted, self.seconds + time.perf_counter() - began

    def _record(self) -> Progress:
        learner, episodes = self.learner, self.settings.eval_episodes
        trained = score_of(self.returns, self.successes)
        tested = self.evaluate(episodes, (_PROGRESS, learner.steps)) if episodes else None
        record = Progress(
            steps=learner.steps,
            episodes=self.episodes,
            seconds=self.seconds,
            mean_return=trained.mean_return,
            success_rate=trained.success_rate,
            eval_return=tested.mean_return if tested else None,
            eval_success_rate=tested.success_rate if tested else None,
            figures=learner.figures(),
        )
        self.records.append(asdict(record))
        self.returns, self.successes = [], []
        if record.best_known_success is not None:
            learner.reported(record.best_known_success)
        return record

    def save(self, folder: RunFolder) -> None:
        write_checkpoint(folder.path / CHECKPOINT, {"trainer": self.state_dict()})
