"""Many runs, in parallel, each kept on disk so that an interrupted sweep goes on where it stopped."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from raycmax.common.files import write_json
from raycmax.driver.digests import digest, file_digests, package_digest
from raycmax.driver.storage.run_folder import library_versions
from raycmax.planner.snapshot import Snapshot
from raycmax.workers.pool import open_pool
from raycmax.workers.settings import WorkerSettings


class Job:
    """`work` is picklable, and gives a JSON value. That is kept under the JSON `description`, together
    with the package's source, the libraries' versions and the files that it names, as they are now."""

    def __init__(self, description: Any, work: Callable[[], Any]) -> None:
        self.description, self.work = description, work
        key = [description, package_digest(), library_versions(), file_digests(description)]
        self.file = f"{digest(key)}.json"


def run_all(
    jobs: Sequence[Job], folder: Path, workers: WorkerSettings, finished: Callable[[Job, Any], None]
) -> list[Any]:
    """The result of each job. `finished` hears of those that were not in `folder` already."""
    results = {job.file: _read(folder / job.file) for job in jobs}
    waiting = list({job.file: job for job in jobs if results[job.file] is None}.values())
    if waiting:
        fewer = workers.model_copy(update={"workers": min(workers.workers, len(waiting))})
        with open_pool(None, fewer) as pool:
            running: dict[int, Job] = {}
            while waiting or running:
                while waiting and len(running) < max(1, pool.workers):
                    job = waiting.pop(0)
                    running[pool.submit(_perform, job.work, Snapshot(), timeout=math.inf)] = job
                for ticket, result in pool.collect():
                    job = running.pop(ticket)
                    kept = {"experiment": job.description, "result": result, "digest": digest(result)}
                    write_json(folder / job.file, kept)
                    results[job.file] = result
                    finished(job, result)
    return [results[job.file] for job in jobs]


def _perform(model: Any, snapshot: Snapshot, work: Callable[[], Any]) -> Any:
    return work()


def _read(path: Path) -> Any:
    """None if the file is missing or damaged."""
    try:
        kept = json.loads(path.read_text())
        return kept["result"] if kept["digest"] == digest(kept["result"]) else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
