"""Which contenders run on which tasks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from raycmax.common.errors import InputError
from raycmax.common.extras import missing_extra
from raycmax.common.settings import unknown_name
from raycmax.driver.bench.tasks.entry import Entry, perform_all
from raycmax.driver.bench.tasks.score import Run, Score
from raycmax.driver.bench.tasks.tuned import TUNED
from raycmax.driver.bench.tasks.tuning import CHOICES, tune

TASKS = {"point_maze": 10, "fetch_push": 10, "parking": 10, "mountain_car": 5, "acrobot": 5, "depot": 5}
"""The trips of a run: more where each has a new goal than where one task repeats."""
CONTENDERS = ("memory", "replan", "cmaxpp", "mppi", "mppi-learned", "true-model")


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
        for kind, names, known in (
            ("task", self.tasks, tuple(TASKS)),
            ("contender", self.contenders, CONTENDERS),
        ):
            if unknown := [name for name in names if name not in known]:
                raise unknown_name(kind, unknown[0], known)
        if "depot" in self.tasks and self.depot is None:
            raise InputError("the task depot needs --depot, the file depot.yaml of Nav2's nav2_bringup/maps")
        if any(name.startswith("mppi") for name in self.contenders) and not find_spec("pytorch_mppi"):
            raise missing_extra("MPPI needs pytorch-mppi", "bench")
        for task in self.tasks:
            self._entry(task, "memory", {}).problem().env.close()

    def _entry(self, task: str, contender: str, settings: dict[str, Any]) -> Entry:
        options = {"map": str(self.depot.resolve())} if self.depot and task == "depot" else {}
        return Entry(task, options, contender, settings, self.seeds[0], self.trips or TASKS[task])

    def scores(self, folder: Path, jobs: int, finished: Callable[[Entry, Run], None]) -> Iterator[Score]:
        def perform(entry: Entry) -> Run:
            return perform_all([entry], folder, 0, finished)[0]

        for task in self.tasks:
            chosen = [
                self._entry(task, name, self._settings(task, name, perform)) for name in self.contenders
            ]
            entries = [replace(entry, seed=seed) for seed in self.seeds for entry in chosen]
            runs = perform_all(entries, folder, jobs, finished)
            for index, entry in enumerate(chosen):
                yield Score(task, entry.contender, entry.settings, runs[index :: len(chosen)])

    def _settings(self, task: str, contender: str, perform: Callable[[Entry], Run]) -> dict[str, Any]:
        if contender not in CHOICES:
            return {}
        if not self.retune:
            return TUNED[task][contender]
        start = self._settings(task, "mppi", perform) if contender == "mppi-learned" else {}
        return tune(self._entry(task, contender, start), perform)
