"""Which contenders run on which tasks, as a study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from raycmax.common.errors import InputError
from raycmax.common.extras import missing_extra
from raycmax.common.settings import unknown_name
from raycmax.driver.bench.drive import experiment_of
from raycmax.driver.bench.study import Changes, Study, Table, job_of, perform
from raycmax.driver.bench.tasks.tuned import TUNED
from raycmax.driver.bench.tasks.tuning import CHOICES, TRIPS, tune

TASKS = {"point_maze": 10, "fetch_push": 10, "parking": 10, "mountain_car": 5, "acrobot": 5, "depot": 5}
"""The trips of a run: more where each has a new goal than where one task repeats."""
CONTENDERS = ("memory", "replan", "cmaxpp", "mppi", "mppi-learned", "true-model")
COLUMNS = {
    "Arrived, %": {"of": "arrived", "show": "percent"},
    "Steps a trip": {"of": "cost / trips", "show": "interval", "digits": 1},
    "Collisions a run": {"of": "collisions", "show": "interval", "digits": 1},
    "CPU ms a decision": {"of": "cpu_seconds / steps", "show": "interval", "times": 1000, "digits": 1},
}
_IN_JSON = ("success_rate", "cost", "collisions", "milliseconds")


@dataclass(frozen=True)
class Suite:
    tasks: Sequence[str]
    contenders: Sequence[str]
    seeds: str
    trips: int | None = None
    depot: Path | None = None
    retune: bool = False

    def __post_init__(self) -> None:
        """Whatever would break a run breaks it now, not an hour later."""
        for kind, names, known in (("task", self.tasks, TASKS), ("contender", self.contenders, CONTENDERS)):
            if unknown := [name for name in names if name not in known]:
                raise unknown_name(kind, unknown[0], known)
        if "depot" in self.tasks and self.depot is None:
            raise InputError("the task depot needs --depot, the file depot.yaml of Nav2's nav2_bringup/maps")
        if any(name.startswith("mppi") for name in self.contenders) and not find_spec("pytorch_mppi"):
            raise missing_extra("MPPI needs pytorch-mppi", "bench")
        for task in self.tasks:
            experiment_of(0, **self._flags(task, "memory", {})).problem().env.close()

    def _flags(self, task: str, contender: str, settings: Table) -> Table:
        flags = {"world": f"raycmax.worlds.tasks:make_{task}", "repetitions": self.trips or TASKS[task]}
        flags |= {"map": str(self.depot)} if task == "depot" else {}
        if contender.startswith("mppi"):
            return flags | {"measure": "raycmax.driver.bench.tasks.mppi:trips", "mppi": settings}
        return (
            flags | ({"true_model": True} if contender == "true-model" else {"agent": contender}) | settings
        )

    def _settings(self, task: str, contender: str, folder: Path) -> Table:
        def cost(settings: Table, seed: int) -> float:
            job = job_of(seed, **replace(self, trips=TRIPS)._flags(task, contender, settings))
            return float(sum(trip["cost"] for trip in perform([job], folder, 0)[0]))

        if not (self.retune and contender in CHOICES):
            return TUNED[task].get(contender, {})
        start = self._settings(task, "mppi", folder) if contender == "mppi-learned" else {}
        return tune(CHOICES[contender], start, cost)

    def scores(self, folder: Path, workers: int) -> tuple[str, list[dict[str, Any]]]:
        """As a table, and as JSON."""
        chosen = [
            (task, name, self._settings(task, name, folder))
            for task in self.tasks
            for name in self.contenders
        ]
        rows = {f"{task} | {name}": self._flags(task, name, settings) for task, name, settings in chosen}
        study = Study(
            {"seeds": self.seeds, "rows": {"Task | Contender": rows}, "columns": COLUMNS}, Changes()
        )
        measured, scores = study.run(folder, workers), []
        for (task, name, settings), row in zip(chosen, measured, strict=True):
            estimates = (column.estimate(row).to_json() for column in study.columns.values())
            scores.append(
                {"task": task, "contender": name, "settings": settings}
                | dict(zip(_IN_JSON, estimates, strict=True))
                | {"costs": [[trip["cost"] for trip in run] for run in row.runs]}
                | {"arrived": [[trip["outcome"] == "goal" for trip in run] for run in row.runs]}
            )
        return study.table(measured), scores
