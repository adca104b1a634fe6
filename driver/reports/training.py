"""The page about policy learners' trainings."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from pydantic import BaseModel, ValidationError

from raycmax.common.text import file_error, read_text
from raycmax.driver.reports import style, tables
from raycmax.driver.reports.logged_run import Header, read_report_header
from raycmax.driver.storage.journal import read_journal
from raycmax.driver.storage.run_folder import PROGRESS, RESULT
from raycmax.driver.training.records import Progress, standing

_COLUMNS = 3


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


def figures_of(runs: Sequence[LoggedTraining], names: Sequence[str]) -> Iterable[tuple[str, Figure]]:
    if any(run.progress for run in runs):
        yield "learning.png", _learning_figure(runs, names)
    if logged := sorted({name for run in runs for record in run.progress for name in record.figures}):
        yield "losses.png", _losses_figure(runs, logged)
    for index, (run, name) in enumerate(zip(runs, names, strict=True)):
        if run.result and run.result.findings.probe:
            yield (
                f"probe{f'-{index + 1}' * (len(runs) > 1)}.png",
                _probe_figure(run.result.findings.probe, name),
            )


def _draw(
    panel: Any, run: LoggedTraining, values: Sequence[float | None], index: int, dashes: str = "-"
) -> Any:
    points = [
        (record.steps, value) for record, value in zip(run.progress, values, strict=True) if value is not None
    ]
    steps, known = zip(*points, strict=True) if points else ((), ())
    panel.xaxis.set_major_formatter("{x:,.0f}")
    return panel.plot(
        steps, known, color=style.colour(index), ls=dashes, lw=1.3, marker="." * (len(steps) == 1)
    )[0]


def _learning_figure(runs: Sequence[LoggedTraining], names: Sequence[str]) -> Figure:
    judged = any(record.success_rate is not None for run in runs for record in run.progress)
    figure, panels = style.new_figure(3.6, columns=1 + judged)
    fields = ("return", "mean_return", "eval_return"), ("success rate", "success_rate", "eval_success_rate")
    entries: list[tuple[Artist, str]] = []
    for panel, (title, *kinds) in zip(panels, fields, strict=False):
        entries = []
        for index, (run, name) in enumerate(zip(runs, names, strict=True)):
            trained, tested = ([getattr(record, kind) for record in run.progress] for kind in kinds)
            entries.append((_draw(panel, run, trained, index), style.drawable(name)))
            _draw(panel, run, tested, index, "--")
        style.label(panel, "real steps", title)
    style.add_legend(figure, entries)
    return figure


def _losses_figure(runs: Sequence[LoggedTraining], logged: Sequence[str]) -> Figure:
    rows = -(-len(logged) // _COLUMNS)
    figure, panels = style.new_figure(2.3 * rows, rows, min(_COLUMNS, len(logged)))
    for panel, name in zip(panels, logged, strict=False):
        for index, run in enumerate(runs):
            _draw(panel, run, [record.figures.get(name) for record in run.progress], index)
        panel.locator_params(axis="x", nbins=4)
        style.label(panel, "real steps", "", style.drawable(name))
    for panel in panels[len(logged) :]:
        panel.set_visible(False)
    return figure


def _probe_figure(probe: _Probe, name: str) -> Figure:
    figure, (reach, miss) = style.new_figure(3.2, columns=2)
    lines = (
        (reach, probe.radius, style.GREEN, "distance to the reachable goal"),
        (miss, probe.predicted, style.BLUE, "predicted miss"),
        (miss, probe.attained, style.ORANGE, "miss after τ more steps"),
    )
    style.add_legend(
        figure,
        [(panel.plot(values, ".-", color=colour, lw=1.2)[0], text) for panel, values, colour, text in lines],
    )
    style.label(reach, "step", "distance", style.drawable(name))
    style.label(miss, "step", "Manhattan distance")
    return figure
