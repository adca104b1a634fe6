"""A measurement on one seed, checked beforehand and kept afterwards."""

import inspect
import sys
from collections.abc import Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

from raycmax.common.errors import InputError
from raycmax.driver.agents import DEFAULT_AGENT, make_strategy
from raycmax.driver.bench.drive import Trip, experiment_of
from raycmax.driver.references import require_call, resolve_function
from raycmax.driver.sweep import Job, run_all
from raycmax.workers.settings import WorkerSettings

_USUAL = "raycmax.driver.bench.drive:trips"


def job_of(seed: int, /, measure: str = _USUAL, **flags: Any) -> Job:
    """`measure(seed, **flags)`. The flags that it does not name are checked as a run's, if they are one."""
    if "seed" in flags:
        raise InputError("a study takes seeds = FROM:TO, not seed")
    if measure == _USUAL and "world" not in flags:
        raise InputError("each row needs a world, or a measure")
    require_call(function := resolve_function(measure), f"{measure} cannot take its flags", seed, **flags)
    named = inspect.signature(function).parameters
    of_run = {name: value for name, value in flags.items() if name not in named}
    if "world" in of_run:
        experiment = experiment_of(seed, **of_run)
        make_strategy(experiment.agent or DEFAULT_AGENT)
        require_call(
            experiment.factory(), f"{experiment.world} cannot take its flags", 0, **experiment.options
        )
    return Job(
        {"measure": measure, "seed": seed, **flags}, partial(_measure, Path.cwd(), measure, seed, flags)
    )


def _measure(folder: Path, measure: str, seed: int, flags: dict[str, Any]) -> Any:
    with chdir(folder):  # a worker's paths are to mean what they do here
        return resolve_function(measure)(seed, **flags)


def perform(jobs: Sequence[Job], folder: Path, workers: int) -> list[list[Trip]]:
    def announce(job: Job, _: Any) -> None:
        said = (f"{name} {value}" for name, value in job.description.items() if value != _USUAL)
        print("done:", ", ".join(said), file=sys.stderr)

    return run_all(jobs, folder, WorkerSettings.parse({"workers": workers}), announce)
