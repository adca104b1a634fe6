"""Puts the page together, and writes it and its figures."""

import base64
import hashlib
import os
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from raycmax.common.errors import InputError, StorageError
from raycmax.common.files import replacing
from raycmax.common.text import StrPath
from raycmax.driver.reports import charts, fleet, kept_out, largest, learned, pens, routes, tables, training
from raycmax.driver.reports.drawing import Figure, figure_json
from raycmax.driver.reports.logged_run import Header, LoggedRun
from raycmax.driver.reports.png import png
from raycmax.driver.reports.replay import replay_of
from raycmax.driver.reports.view import views_of
from raycmax.driver.storage.findings import read_findings
from raycmax.driver.storage.run_folder import folder_of, holds_fleet, holds_run, holds_training

PAGE = "report.html"
_SCRIPTS = (
    "columns.js",
    "pens.js",
    "stage.js",
    "figures.js",
    "replay_data.js",
    "replay_scene.js",
    "replay_player.js",
)
_Page = tuple[str, dict[str, Figure], dict[str, Any]]
"""A template, its figures by name, and its other content."""


def report(dirs: StrPath | Iterable[StrPath], out: StrPath | None = None) -> Path:
    """Write a self-contained page about a fleet, or about runs or trainings, and return its path.

    Args:
        dirs: Run folders. They are only read, and their runs may still be going on.
        out: The folder for report.html and its PNG figures, by default the first of `dirs`. Or a name that
            ends in .html, for the page alone.
    """
    folders = [Path(folder) for folder in ([dirs] if isinstance(dirs, str | os.PathLike) else dirs)]
    if not folders:
        raise InputError("a report needs at least one run folder")
    names = tables.names_of(folders)
    if len(folders) == 1 and holds_fleet(folders[0]):
        template, figures, content = _of_fleet(folders[0], names[0])
    else:
        template, figures, content = (_of_trainings if holds_training(folders[0]) else _of_runs)(
            folders, names
        )
    figures = {name: figure for name, figure in figures.items() if figure}
    images = {name: png(figure) for name, figure in figures.items()}
    # A path need not be UTF-8.
    page = _render(template, figures, images, content).encode(errors="backslashreplace")
    target = folders[0] if out is None else Path(out)
    alone = out is not None and target.suffix.lower() in (".html", ".htm") and not target.is_dir()
    files = {} if alone else {target / f"{name}.png": image for name, image in images.items()}
    target = target if alone else target / PAGE
    try:
        for path, data in {**files, target: page}.items():
            with replacing(path) as file:
                file.write(data)
    except StorageError as error:
        raise InputError(f"{error}; name another folder with --out") from None
    return target


def _figures_of(runs: Sequence[LoggedRun], names: Sequence[str]) -> dict[str, Figure]:
    """One that has nothing to show has no panels."""
    figures: dict[str, Figure] = {}
    if any(run.repetitions for run in runs):
        figures |= {"cost": charts.cost_figure(runs, names), "time": charts.time_figure(runs)}
    for index, run in enumerate(runs):
        own = {
            "routes": routes.routes_figure(run) if run.steps else [],
            "controls": charts.control_figure(run),
            "learned": learned.learned_figure(run),
            "keepout": kept_out.mask_figure(run),
            "losses": charts.loss_figure(run),
        }
        figures |= {name + _suffix(index, runs): figure for name, figure in own.items()}
    return figures


def _suffix(index: int, runs: Sequence[LoggedRun]) -> str:
    return f"-{index + 1}" if len(runs) > 1 else ""


def _of_runs(folders: Sequence[Path], names: Sequence[str]) -> _Page:
    runs = [LoggedRun.read(folder) for folder in folders]
    sections = [_section(run) | {"suffix": _suffix(index, runs)} for index, run in enumerate(runs)]
    content = {
        "tasks": tables.side_by_side([tables.task(run) for run in runs]),
        "most_arrows": routes.MOST_ARROWS,
        "most_marks": largest.MOST_MARKS,
        "pens": [[name, pen._asdict()] for name, pen in pens.PENS.items()],
    }
    return (
        "page.html",
        _figures_of(runs, names),
        content | _common([run.header for run in runs], names, sections),
    )


def _of_fleet(folder: Path, name: str) -> _Page:
    found = read_findings(folder)
    here = [robot for robot in found.robots if holds_run(folder_of(folder, robot))][: fleet.MOST_ROBOTS]
    _, figures, content = _of_runs([folder_of(folder, robot) for robot in here], here)
    own = {"fleet": name, "robots": fleet.robot_rows(found), "findings": fleet.finding_rows(found)}
    figures["findings"] = fleet.findings_figure(folder, found)
    return "fleet.html", figures, content | own | {"found": len(found.marks)}


def _script() -> dict[str, str]:
    """The page's policy names its hash, so that no other script can run."""
    script = '"use strict";\n' + "\n".join(map(_resource, _SCRIPTS))
    digest = hashlib.sha256(script.encode()).digest()
    return {"script": script, "script_hash": base64.b64encode(digest).decode()}


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _of_trainings(folders: Sequence[Path], names: Sequence[str]) -> _Page:
    runs = [training.LoggedTraining.read(folder) for folder in folders]
    sections = [{"summary": run.summary()} for run in runs]
    return (
        "training.html",
        training.figures_of(runs, names),
        _common([run.header for run in runs], names, sections),
    )


def _common(
    headers: Sequence[Header], names: Sequence[str], sections: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    return {
        "runs": [
            section | {"name": name, "colour": pens.colour(index)}
            for index, (section, name) in enumerate(zip(sections, names, strict=True))
        ],
        "settings": tables.side_by_side([header.settings for header in headers]),
        "versions": tables.side_by_side([header.versions for header in headers]),
    }


def _render(
    template: str, figures: dict[str, Figure], images: dict[str, bytes], content: dict[str, Any]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_resource),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    drawn = {
        name: {"data": figure_json(figure), "png": base64.b64encode(images[name]).decode()}
        for name, figure in figures.items()
    }
    return environment.get_template(template).render(
        figures=drawn, counted=tables.counted, **content | _script()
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
        "replay": replay_of(run) if run.steps else None,
        "wrong_steps": int(run.wrong.sum()),
        "pairs": len(run.mistakes),
        "mistakes": tables.mistake_rows(run, largest.listed(run)[: tables.MOST_MISTAKES]),
        "scattered": largest.is_scattered(run),
        "residual": tables.residual_rows(run),
        "stalls": bool(run.stalled.any()),
        "in_workspace": run.in_workspace,
        "axes_left_out": axes - 2 if axes > 2 and len(views_of(run)) == 1 else 0,
    }
