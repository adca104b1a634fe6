"""Many runs, in parallel, each kept on disk so that an interrupted sweep goes on where it stopped."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from raycmax.driver.experiment import Experiment
from raycmax.driver.files import write_json
from raycmax.driver.records import RunResult
from raycmax.driver.runs import run
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings


def sweep(
    experiments: Sequence[Experiment],
    folder: Path,
    jobs: WorkerSettings,
    finished: Callable[[Experiment, RunResult], None] = lambda experiment, result: None,
) -> list[RunResult]:
    """One result for each experiment, from `folder` where it is there already."""
    paths = [folder / _file_name(experiment) for experiment in experiments]
    results = {path: result for path in paths if (result := _read(path))}
    waiting = list(
        {path: one for path, one in zip(paths, experiments, strict=True) if path not in results}.items()
    )
    if waiting:
        with open_pool(None, jobs) as pool:
            running: dict[int, tuple[Path, Experiment]] = {}
            while waiting or running:
                while waiting and len(running) < max(1, pool.workers):
                    path, experiment = waiting.pop(0)
                    running[pool.submit(_run, experiment, Snapshot(), timeout=math.inf)] = path, experiment
                for ticket, result in pool.collect():
                    path, experiment = running.pop(ticket)
                    write_json(path, {"experiment": asdict(experiment), "result": result.to_json()})
                    results[path] = result
                    finished(experiment, result)
    return [results[path] for path in paths]


def _run(model: Any, snapshot: Snapshot, experiment: Experiment) -> RunResult:
    return run(experiment.problem(), agent=experiment.agent, **experiment.settings)


def _file_name(experiment: Experiment) -> str:
    described = json.dumps(asdict(experiment), sort_keys=True, default=str)
    return hashlib.sha256(described.encode()).hexdigest()[:20] + ".json"


def _read(path: Path) -> RunResult | None:
    try:
        return RunResult.from_json(json.loads(path.read_text())["result"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
