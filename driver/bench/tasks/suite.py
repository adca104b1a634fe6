"""Which contenders run on which tasks, and their scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.errors import InputError
from raycmax.common.extras import MissingExtra, missing_extra
from raycmax.common.settings import unknown_name
from raycmax.driver.bench.drive import Trip, experiment_of
from raycmax.driver.bench.jobs import job_of, perform
from raycmax.driver.bench.tasks.tuned import TUNED
from raycmax.driver.bench.tasks.tuning import CHOICES, TRIPS, Settings, tune
from raycmax.driver.comparison import Estimate
from raycmax.driver.reports.text import markdown


class Task(NamedTuple):
    world: str
    trips: int
    """Of a run: more where each has a new goal than where one task repeats."""
    cells: ArrayLike | None = None
    """For a finite list of actions, the sizes within which the rivals take states for the same."""
    specialist: str | None = None
    """The measurement of a controller that was written for it."""


_OWN, _RIVALS = "raycmax.worlds.tasks:make_", "raycmax.driver.bench.tasks."
TASKS = {
    "point_maze": Task(_OWN + "point_maze", 10, (0.2, 0.2, 1.5, 1.5)),
    "fetch_push": Task(_OWN + "fetch_push", 10, 0.015),
    "parking": Task(_OWN + "parking", 10, (1.0, 1.0, np.pi / 12, 1.0)),
    "mountain_car": Task(_OWN + "mountain_car", 5, (0.02, 0.002)),
    "acrobot": Task(_OWN + "acrobot", 5, (0.3, 0.4, 0.7, 1.0)),
    "depot": Task(_OWN + "depot", 5, (0.25, 0.25, np.pi / 8)),
    "race": Task("race", 5, specialist="by_hand:pursuit_trips"),
    "drone": Task("drone", 5),
    "lunar_lander": Task(_OWN + "lunar_lander", 5, specialist="by_hand:lander_trips"),
}
_PLANNERS, _SAMPLERS = ("replan", "cmaxpp"), ("mppi", "mppi-learned", "kmppi")
CONTENDERS = ("memory", *_PLANNERS, *_SAMPLERS, "specialist", "true-model")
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
        if {*_SAMPLERS} & {*self.contenders} and not find_spec("pytorch_mppi"):
            raise missing_extra("MPPI needs pytorch-mppi", "bench")
        if not self.entries():
            raise InputError(f"none of {', '.join(self.contenders)} can do {', '.join(self.tasks)}")
        for task in self.tasks:
            experiment_of(0, **self.flags(task, "memory", {})).problem().env.close()

    def entries(self) -> list[tuple[str, str]]:
        """Each task with each contender that can do it."""
        return [
            (task, name)
            for task in self.tasks
            for name in self.contenders
            if (TASKS[task].cells or name not in _PLANNERS)
            and (TASKS[task].specialist or name != "specialist")
        ]

    def flags(self, task: str, contender: str, settings: Settings) -> dict[str, Any]:
        """For `job_of`."""
        world, trips, cells, specialist = TASKS[task]
        flags = {"world": world, "repetitions": self.trips or trips}
        flags |= {"map": str(self.depot)} if task == "depot" else {}
        if contender in _SAMPLERS:
            return flags | {"measure": _RIVALS + "mppi:trips", "cells": cells, "mppi": settings}
        if contender in _PLANNERS:
            return (
                flags
                | {"measure": _RIVALS + "rival:planner_trips", "cells": cells, "agent": contender}
                | settings
            )
        if contender == "specialist":
            return flags | {"measure": f"{_RIVALS}{specialist}"} | ({"pursuit": settings} if settings else {})
        return flags | ({"true_model": True} if contender == "true-model" else {})

    def settings(self, task: str, contender: str, folder: Path) -> Settings:
        """The tuned ones, from which any new tuning starts."""

        def cost(settings: Settings, seed: int) -> float:
            job = job_of(seed, **replace(self, trips=TRIPS).flags(task, contender, settings))
            return float(sum(trip["cost"] for trip in perform([job], folder, 0)[0]))

        tuned = TUNED[task].get(contender, {})
        return tune(CHOICES[contender], tuned, cost) if self.retune and tuned else tuned

    def scores(self, folder: Path, workers: int) -> tuple[str, list[dict[str, Any]]]:
        """As a table, and as JSON."""
        chosen = [(task, name, self.settings(task, name, folder)) for task, name in self.entries()]
        flags = [self.flags(*each) for each in chosen]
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


def tasks_at_hand(depot: Path | None) -> Iterator[str]:
    """It says why each of the others is left out."""
    for name, task in TASKS.items():
        if name == "depot" and not depot:
            print("The depot is left out, since no --depot names its map.")
            continue
        try:
            if name != "depot":
                experiment_of(0, task.world).problem().env.close()
            yield name
        except MissingExtra as error:
            print(f"The task {name} is left out: {error}")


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
    times = [ms for run in runs for trip in run for ms in trip["step_cpu_ms"]] or [0.0]
    each = {"costs": costs.tolist(), "arrived": (outcomes == "goal").tolist()}
    return estimates, each | {"median_ms": float(np.median(times)), "worst_ms": max(times)}
