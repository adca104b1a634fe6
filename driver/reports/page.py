"""Puts the page together, and writes it and its figures."""

import base64
import os
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from raycmax.driver.files import replacing
from raycmax.driver.reports import charts, routes, style, tables
from raycmax.driver.reports.logged_run import LoggedRun
from raycmax.driver.reports.view import views_of
from raycmax.planner.errors import InputError, StorageError
from raycmax.worlds.text import StrPath

PAGE = "report.html"


def report(dirs: StrPath | Iterable[StrPath], out: StrPath | None = None) -> Path:
    """Write a self-contained page about a run, or one that compares several, and return its path.

    Args:
        dirs: Run folders. They are only read, and their runs may still be going on.
        out: The folder for report.html and its PNG figures. By default the first of `dirs`.
    """
    folders = [Path(folder) for folder in ([dirs] if isinstance(dirs, str | os.PathLike) else dirs)]
    if not folders:
        raise InputError("a report needs at least one run folder")
    runs = [LoggedRun.read(folder) for folder in folders]
    names = tables.names_of(runs)
    images = {name: style.png(figure) for name, figure in figures_of(runs, names)}
    page = _render(runs, names, images).encode(errors="backslashreplace")  # a path need not be UTF-8
    target = folders[0] if out is None else Path(out)
    try:
        for name, content in {**images, PAGE: page}.items():
            with replacing(target / name) as file:
                file.write(content)
    except StorageError as error:
        raise InputError(f"{error}; name another folder with --out") from None
    return target / PAGE


def figures_of(runs: Sequence[LoggedRun], names: Sequence[str]) -> Iterable[tuple[str, Figure]]:
    """Those for which there is something to show, with their file names."""
    if any(run.repetitions for run in runs):
        yield "cost.png", charts.cost_figure(runs, names)
        yield "time.png", charts.time_figure(runs, names)
    for index, run in enumerate(runs):
        if run.steps:
            yield f"routes{_suffix(index, runs)}.png", routes.routes_figure(run)
        if run.losses:
            yield f"losses{_suffix(index, runs)}.png", charts.loss_figure(run)


def _suffix(index: int, runs: Sequence[LoggedRun]) -> str:
    return f"-{index + 1}" if len(runs) > 1 else ""


def _render(runs: Sequence[LoggedRun], names: Sequence[str], images: dict[str, bytes]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        runs=[
            _section(run) | {"name": name, "colour": style.colour(index), "suffix": _suffix(index, runs)}
            for index, (run, name) in enumerate(zip(runs, names, strict=True))
        ],
        images={name: base64.b64encode(content).decode() for name, content in images.items()},
        tasks=tables.side_by_side([tables.task(run) for run in runs]),
        settings=tables.side_by_side([run.header.settings for run in runs]),
        versions=tables.side_by_side([run.header.versions for run in runs]),
        most_arrows=routes.MOST_ARROWS,
        counted=tables.counted,
    )


def _section(run: LoggedRun) -> dict[str, Any]:
    axes = run.positions.shape[2]
    return {
        "path": os.path.abspath(run.path),
        "header": run.header,
        "task": tables.task(run),
        "summary": tables.summary(run),
        "remarks": tables.remarks(run),
        "time": tables.time_shares(run),
        "steps": run.steps,
        "wrong_steps": int(run.wrong.sum()),
        "pairs": len(run.mistakes),
        "mistakes": [tables.mistake_row(mistake) for mistake in run.mistakes[: tables.MOST_MISTAKES]],
        "has_scenery": run.scenery.free is not None or np.size(run.scenery.boxes) > 0,
        "in_workspace": run.in_workspace,
        "axes_left_out": axes - 2 if axes > 2 and len(views_of(run)) == 1 else 0,
    }
