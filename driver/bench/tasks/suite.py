"""Which contenders run on which tasks, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from raycmax.common.errors import InputError
from raycmax.common.extras import missing_extra
from raycmax.common.settings import unknown_name
from raycmax.driver.bench.drive import Trip, experiment_of
from raycmax.driver.bench.jobs import job_of, perform
from raycmax.driver.bench.tasks.tuned import TUNED
from raycmax.driver.bench.tasks.tuning import CHOICES, TRIPS, tune
from raycmax.driver.comparison import Estimate
from raycmax.driver.reports.text import markdown

TASKS = {"point_maze": 10, "fetch_push": 10, "parking": 10, "mountain_car": 5, "acrobot": 5, "depot": 5}
"""The trips of a run: more where each has a new goal than where one task repeats."""
CONTENDERS = ("memory", "replan", "cmaxpp", "mppi", "mppi-learned", "true-model")
_HEADER = (
    "Task",
    "Contender",
    "Arrived, %",
    "Steps a trip",
    "Collisions a run",
    "CPU ms a decision",
    "Median",
    "Worst",
)


@dataclass(frozen=True)
class Suite:
    tasks: Sequence[str]
    contenders: Sequence[str]
    seeds: Sequence[int]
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

    def _flags(self, task: str, contender: str, settings: dict[str, Any]) -> dict[str, Any]:
        flags = {"world": f"raycmax.worlds.tasks:make_{task}", "repetitions": self.trips or TASKS[task]}
        flags |= {"map": str(self.depot)} if task == "depot" else {}
        if contender.startswith("mppi"):
            return flags | {"measure": "raycmax.driver.bench.tasks.mppi:trips", "mppi": settings}
        return (
            flags | ({"true_model": True} if contender == "true-model" else {"agent": contender}) | settings
        )

    def _settings(self, task: str, contender: str, folder: Path) -> dict[str, Any]:
        def cost(settings: dict[str, Any], seed: int) -> float:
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
        flags = [self._flags(*each) for each in chosen]
        runs = perform([job_of(seed, **each) for seed in self.seeds for each in flags], folder, workers)
        rows, scores = [], []
        for index, (task, name, settings) in enumerate(chosen):
            estimates, each = _score(runs[index :: len(chosen)])
            success, *others = estimates.values()
            rows.append(
                [task, name, success.spelt(".0%").replace("%", ""), *(one.spelt(".1f") for one in others)]
            )
            rows[-1] += [f"{each['median_ms']:.1f}", f"{each['worst_ms']:,.0f}"]
            described = {"task": task, "contender": name, "settings": settings}
            scores.append(described | {key: one.to_json() for key, one in estimates.items()} | each)
        return markdown(_HEADER, rows), scores


def _score(runs: Sequence[Sequence[Trip]]) -> tuple[dict[str, Estimate], dict[str, Any]]:
    """The share of trips that arrive, a trip's cost, a run's collisions and a decision's time."""
    outcomes, costs, collisions, seconds, steps = (
        np.array([[trip[name] for trip in run] for run in runs])
        for name in ("outcome", "cost", "collisions", "cpu_seconds", "steps")
    )
    estimates = {
        "success_rate": Estimate.of_successes((outcomes == "goal").ravel()),
        "cost": Estimate.of_costs(costs.mean(axis=1)),
        "collisions": Estimate.of_costs(collisions.sum(axis=1)),
        "milliseconds": Estimate.of_costs(1000 * seconds.sum(axis=1) / np.maximum(steps.sum(axis=1), 1)),
    }
    times = [ms for run in runs for trip in run for ms in trip["step_ms"]] or [0.0]
    each = {"costs": costs.tolist(), "arrived": (outcomes == "goal").tolist()}
    return estimates, each | {"median_ms": float(np.median(times)), "worst_ms": max(times)}
