"""The page about policy learners' trainings."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ValidationError

from raycmax.common.text import file_error, read_text
from raycmax.driver.reports import tables
from raycmax.driver.reports.charts import numbered
from raycmax.driver.reports.drawing import Figure, Layer, Panel
from raycmax.driver.reports.logged_run import Header, read_report_header
from raycmax.driver.reports.pens import BLUE, GREEN, ORANGE, Pen, colour
from raycmax.driver.storage.journal import read_journal
from raycmax.driver.storage.run_folder import PROGRESS, RESULT
from raycmax.driver.training.records import Progress, standing


class _Probe(BaseModel):
    tau: list[int]
    radius: list[float]
    predicted: list[float]
    attained: list[float]


class _Findings(BaseModel):
    probe: _Probe | None = None
    skills_recognised: float | None = None


class _Result(BaseModel):
    steps: int
    mean_return: float
    success_rate: float | None
    findings: _Findings


@dataclass(frozen=True)
class LoggedTraining:
    path: Path
    header: Header
    progress: list[Progress]
    result: _Result | None
    """None while the training is under way."""

    @classmethod
    def read(cls, path: Path) -> Self:
        header, progress = (
            read_report_header(path, training=True),
            standing(read_journal(path / PROGRESS, Progress)),
        )
        try:
            result = (
                _Result.model_validate(json.loads(read_text(path / RESULT)))
                if (path / RESULT).exists()
                else None
            )
        except (ValidationError, json.JSONDecodeError):
            raise file_error(
                path / RESULT, None, "it is damaged; resume the training to write it again"
            ) from None
        outdated = result and progress and progress[-1].steps > result.steps
        return cls(path, header, progress, None if outdated else result)

    def summary(self) -> dict[str, str]:
        last, result = self.progress[-1] if self.progress else None, self.result
        shares = (result.success_rate, result.findings.skills_recognised) if result else (None, None)
        success, recognised = (tables.NOTHING if share is None else f"{share:.0%}" for share in shares)
        return {
            "Algorithm": self.header.agent or tables.NOTHING,
            "Environment": self.header.training.get("env") or "one's own, from Python",
            "Real steps": f"{last.steps if last else 0:,}",
            "Seconds": tables.number(last.seconds if last else None),
            "Final return": tables.number(result.mean_return if result else None),
            "Final success": success,
            "Skills recognised": recognised,
        }


def figures_of(runs: Sequence[LoggedTraining], names: Sequence[str]) -> dict[str, Figure]:
    pens = [Pen("line", colour(index), 1.8, name) for index, name in enumerate(names)]
    records = [record for run in runs for record in run.progress]
    kinds = [("return", "mean_return", "eval_return")] * bool(records)
    if any(record.success_rate is not None for record in records):
        kinds.append(("success rate", "success_rate", "eval_success_rate"))

    def lines(value: Callable[[Progress], float | None], styles: Sequence[Pen] = pens) -> list[Layer]:
        points = (
            [(each.steps, value(each)) for each in run.progress if value(each) is not None] for run in runs
        )
        return [
            Layer.through(pen, np.array(own, float).reshape(-1, 2))
            for pen, own in zip(styles, points, strict=True)
        ]

    dashed = [pen._replace(shape="dashes", label=f"{pen.label}, without exploration") for pen in pens]
    figures: dict[str, Figure] = {
        "learning": [
            Panel.chart(
                "",
                "real steps",
                up,
                lines(attrgetter(trained)) + lines(attrgetter(tested), dashed),
                log=False,
            )
            for up, trained, tested in kinds
        ],
        "losses": [
            Panel.chart(name, "real steps", "", lines(partial(_logged, name)), log=False)
            for name in sorted({name for record in records for name in record.figures})
        ],
    }
    for index, (run, name) in enumerate(zip(runs, names, strict=True)):
        if run.result and run.result.findings.probe:
            figures["probe" + f"-{index + 1}" * (len(runs) > 1)] = _probe_figure(
                run.result.findings.probe, name
            )
    return figures


def _logged(name: str, record: Progress) -> float | None:
    return record.figures.get(name)


def _probe_figure(probe: _Probe, name: str) -> Figure:
    reach, *misses = (
        Layer.through(Pen("line", shade, 1.8, label), numbered(np.array(values)))
        for values, shade, label in (
            (probe.radius, GREEN, "distance to the reachable goal"),
            (probe.predicted, BLUE, "predicted miss"),
            (probe.attained, ORANGE, "miss after τ more steps"),
        )
    )
    return [
        Panel.chart(name, "step", "distance", [reach], log=False),
        Panel.chart("", "step", "Manhattan distance", misses, log=False),
    ]
