"""Many runs, in parallel, each kept on disk so that an interrupted sweep goes on where it stopped."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from raycmax.common.files import write_json
from raycmax.driver.agents import AGENTS, AgentChoice
from raycmax.driver.experiment import Experiment
from raycmax.driver.records import RunResult
from raycmax.driver.references import resolve, source_of
from raycmax.driver.runs import run
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings

Work = Callable[[], Any]
"""Picklable, with a JSON value as its result."""


def sweep(
    experiments: Sequence[Experiment],
    folder: Path,
    jobs: WorkerSettings,
    finished: Callable[[Experiment, RunResult], None] = lambda experiment, result: None,
) -> list[RunResult]:
    """One result for each experiment. `finished` hears of those that were not in `folder` already."""
    works = [(asdict(one) | {"files": dict(_digests(one))}, _work_of(one)) for one in experiments]

    def announce(index: int, result: Any) -> None:
        finished(experiments[index], RunResult.from_json(result))

    return [RunResult.from_json(result) for result in run_all(works, folder, jobs, announce, _is_whole_run)]


def _is_whole_run(fields: Any) -> bool:
    try:
        TypeAdapter(RunResult).validate_json(json.dumps(fields), strict=True)
        result = RunResult.from_json(fields)
        done, asked = len(result.repetitions), len(result.charged_costs())
        return done == result.settings["repetitions"] or (done < asked and not result.succeeded)
    except (ValueError, KeyError, TypeError):
        return False


def run_all(
    works: Sequence[tuple[Any, Work]],
    folder: Path,
    jobs: WorkerSettings,
    finished: Callable[[int, Any], None],
    usable: Callable[[Any], bool] = lambda result: True,
) -> list[Any]:
    """The result of each work, which is kept in `folder` under the JSON description that comes with it.

    A work whose kept result is not `usable` is done again.
    """
    paths = [
        folder / f"{_digest(json.dumps(key, sort_keys=True, default=str).encode())}.json" for key, _ in works
    ]
    results = {path: result for path in paths if (result := _read(path)) is not None and usable(result)}
    waiting = list({path: index for index, path in enumerate(paths) if path not in results}.values())
    if waiting:
        with open_pool(None, jobs.model_copy(update={"workers": min(jobs.workers, len(waiting))})) as pool:
            running: dict[int, int] = {}
            while waiting or running:
                while waiting and len(running) < max(1, pool.workers):
                    index = waiting.pop(0)
                    running[pool.submit(_perform, works[index][1], Snapshot(), timeout=math.inf)] = index
                for ticket, result in pool.collect():
                    index = running.pop(ticket)
                    write_json(paths[index], {"experiment": works[index][0], "result": result})
                    results[paths[index]] = result
                    finished(index, result)
    return [results[path] for path in paths]


def _perform(model: Any, snapshot: Snapshot, work: Work) -> Any:
    return work()


def _work_of(experiment: Experiment) -> Work:
    """Users' code is loaded here and travels with the job, since other machines lack their files."""
    factory, agent = None if experiment.built_in else experiment.factory(), experiment.agent
    return partial(_run, experiment, factory, agent if agent is None or agent in AGENTS else resolve(agent))


def _run(experiment: Experiment, factory: Any, agent: AgentChoice | None) -> dict[str, Any]:
    return run(experiment.problem(factory), agent=agent, **experiment.settings).to_json()


def _digests(experiment: Experiment) -> Iterator[tuple[str, str]]:
    """Of the files that the experiment names, so that a run is done again after one was edited."""
    references = (experiment.world, experiment.agent, experiment.settings.get("network"))
    paths = [source_of(reference) for reference in references if reference and ":" in reference]
    for option in experiment.options.values():
        paths += [
            Path(entry)
            for entry in (option if isinstance(option, list) else [option])
            if isinstance(entry, str)
        ]
    for path in paths:
        try:
            if path and path.is_file():
                yield str(path), _digest(path.read_bytes())
        except (OSError, ValueError):  # an option's text need not be a path
            continue


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_text())["result"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
