"""One run: a contender with its settings, on one seed of a task."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from time import process_time
from typing import Any

import gymnasium
from pydantic import TypeAdapter, ValidationError

from raycmax import __version__
from raycmax.driver.bench.tasks.score import Run, Trip
from raycmax.driver.runs import run
from raycmax.driver.sweep import run_all
from raycmax.workers.settings import WorkerSettings
from raycmax.workers.threads import one_thread
from raycmax.worlds import tasks
from raycmax.worlds.problem import Problem

_RUN = TypeAdapter(Run)


@dataclass(frozen=True)
class Entry:
    task: str
    options: dict[str, Any]
    """Of the task's factory."""
    contender: str
    settings: dict[str, Any]
    seed: int
    trips: int

    def problem(self) -> Problem:
        factory: Callable[..., Problem] = getattr(tasks, f"make_{self.task}")
        return factory(self.seed, true_model=self.contender == "true-model", **self.options)

    def perform(self) -> dict[str, Any]:
        _warm_up()
        problem: Any = self.problem()
        problem.env.env = timed = _Timed(problem.env.env)
        with one_thread():
            began = process_time()
            trips = self._trips(problem)
            seconds = process_time() - began - timed.seconds
        problem.env.close()
        return asdict(Run(trips, seconds))

    def _trips(self, problem: Problem) -> list[Trip]:
        if self.contender.startswith("mppi"):
            from raycmax.driver.bench.tasks.mppi import MppiSettings, run_mppi

            return run_mppi(problem, self.seed, self.trips, MppiSettings(**self.settings))
        agent = None if self.contender == "true-model" else self.contender
        result = run(problem, agent=agent, seed=self.seed, repetitions=self.trips, **self.settings)
        return [
            Trip(done.outcome == "goal", cost, done.steps, done.collisions or 0)
            for done, cost in zip(result.repetitions, result.charged_costs(), strict=True)
        ]


class _Timed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds up the CPU time that the environment takes, which is no contender's."""

    seconds = 0.0

    def reset(self, **options: Any) -> Any:
        return self._timed(lambda: self.env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._timed(lambda: self.env.step(action))

    def _timed(self, call: Callable[[], Any]) -> Any:
        began, result = process_time(), call()
        self.seconds += process_time() - began
        return result


@cache
def _warm_up() -> None:
    """Imports PyTorch and loads the kernels, so that no run's time includes that."""
    import torch

    torch.optim.Adam([torch.zeros(1, requires_grad=True)])
    run(tasks.make_mountain_car(0), repetitions=1)


def perform_all(
    entries: Sequence[Entry], folder: Path, jobs: int, finished: Callable[[Entry, Run], None]
) -> list[Run]:
    """Runs that `folder` holds already are not done again."""
    works = [(asdict(entry) | {"version": __version__}, entry.perform) for entry in entries]

    def announce(index: int, result: Any) -> None:
        finished(entries[index], _RUN.validate_python(result))

    results = run_all(works, folder, WorkerSettings(workers=jobs), announce, _is_a_run)
    return [_RUN.validate_python(result) for result in results]


def _is_a_run(fields: Any) -> bool:
    try:
        _RUN.validate_python(fields)
    except ValidationError:
        return False
    return True
