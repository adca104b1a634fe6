"""What `raycmax compare` does with its arguments."""

import json
import re
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from raycmax.cluster.hardware import usable_cores
from raycmax.common.errors import InputError
from raycmax.common.files import require_writable
from raycmax.driver.comparison import Comparison
from raycmax.driver.experiment import Experiment
from raycmax.driver.records import RunResult
from raycmax.driver.reports.contenders import CSV, PLOT, tables_of, write_files
from raycmax.workers.settings import WorkerSettings


def compare(comparison: Comparison, jobs: int | None, out: Path | None, as_json: bool) -> bool:
    """Returns whether every repetition reached its goal."""
    if "seed" in comparison.flags:
        raise InputError("compare takes --seeds FROM:TO, not --seed")
    with redirect_stdout(sys.stderr):
        comparison, pool = _share_out(comparison, jobs)
        folder = out or Path("runs", "compare-" + re.sub(r"\W+", "-", Path(comparison.world).name))
        require_writable(folder)
        fresh: list[Experiment] = []

        def announce(experiment: Experiment, result: RunResult) -> None:
            fresh.append(experiment)
            swept = [
                f"{name} {(experiment.settings | experiment.options)[name]}" for name in comparison.swept
            ]
            case = ", ".join([str(experiment.agent), *swept, f"seed {experiment.settings['seed']}"])
            remark = "" if result.succeeded else ", with failures"
            print(f"{case}: cost {sum(result.charged_costs()):,.1f}{remark}")

        contenders = comparison.run(folder / "finished", pool, announce)
        write_files(contenders, folder)
        if kept := len(contenders) * len(comparison.seeds) - len(fresh):
            print(f"{kept} of the runs were finished already; delete {folder / 'finished'} to do them again")
    print(tables_of(contenders), file=sys.stderr if as_json else sys.stdout)
    files = {"csv": str(folder / CSV), "plot": str(folder / PLOT)}
    summary = {"contenders": [contender.to_json() for contender in contenders], **files}
    print(json.dumps(summary) if as_json else "\n".join(files.values()))
    return all(contender.reached.all() for contender in contenders)


def _share_out(comparison: Comparison, jobs: int | None) -> tuple[Comparison, WorkerSettings]:
    """Either whole runs go to the workers, which then get the settings of a pool, or each run has its own."""
    own = {name: value for name, value in comparison.flags.items() if name not in WorkerSettings.model_fields}
    if jobs is not None and jobs < 0:
        raise InputError(f"setting jobs = {jobs}: it should be 0 or more")
    of_pool = {name: value for name, value in comparison.flags.items() if name not in own}
    alone = comparison if "workers" in of_pool else replace(comparison, flags=own)
    if any(experiment.settings.get("workers") for experiment in alone.experiments()):
        if jobs:
            raise InputError("give either jobs, for runs side by side, or workers, within each run")
        return comparison, WorkerSettings()
    count = usable_cores() if jobs is None else jobs
    return replace(comparison, flags=own), WorkerSettings.parse({**of_pool, "workers": count})
