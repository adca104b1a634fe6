"""Experiments as data: rows of runs on some seeds, and a table of them. docs/comparing.md has the format."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product, zip_longest
from pathlib import Path
from typing import Any

from columns import DERIVED, REFERENCE, Column, Measured, parse_part

from raycmax.common.errors import InputError
from raycmax.common.settings import unknown_name
from raycmax.common.text import file_error, read_text
from raycmax.common.toml import MAX_KIBIBYTES, parse_toml
from raycmax.driver.bench.drive import FIGURES
from raycmax.driver.bench.jobs import job_of, perform
from raycmax.driver.comparison import parse_seeds
from raycmax.driver.references import resolve_function
from raycmax.driver.reports.text import markdown
from raycmax.driver.sweep import Job

Table = dict[str, Any]
_TINY = {"repetitions": 2, "max_steps": 5}


@dataclass(frozen=True)
class Changes:
    """What the command line changes in a study."""

    flags: Mapping[str, Any] = field(default_factory=dict)
    only: Sequence[Sequence[str]] = ()
    """A row stays if it has a label from each of these."""
    tiny: bool = False


@dataclass(frozen=True)
class Row:
    labels: Sequence[str]
    part: slice
    jobs: Sequence[Job]
    references: Sequence[Job]


class Study:
    """Whatever would break a run is refused when the study is made, not an hour later."""

    def __init__(self, table: Table, changes: Changes) -> None:
        table = dict(table)
        axes = _entries(table.pop("rows", {}), "rows")
        self.columns = {
            title: Column.parse(column if isinstance(column, dict) else {"of": column})
            for title, column in _entries(table.pop("columns"), "columns").items()
        }
        self.header = [*(name for axis in axes for name in axis.split(" | ")), *self.columns]
        self.rows: list[Row] = []
        for choice in product(*(_entries(rows, f"rows.{axis}").items() for axis, rows in axes.items())):
            labels = [label.strip() for name, _ in choice for label in name.split("|")]
            if len(labels) + len(self.columns) != len(self.header):
                raise InputError(f"the labels {labels} do not fit {list(axes)}")
            if all({label.strip("`") for label in labels} & {*wanted} for wanted in changes.only):
                own = {key: value for name, row in choice for key, value in _entries(row, name).items()}
                self.rows.append(self._row(labels, table | own | dict(changes.flags), changes.tiny))

    def _row(self, labels: Sequence[str], flags: Table, tiny: bool) -> Row:
        seeds, part = parse_seeds(str(flags.pop("seeds", ""))), parse_part(flags.pop("trips", ":"))
        small, reference = _entries(flags.pop("tiny", _TINY), "tiny"), flags.pop("reference", None)
        sides = [flags]
        if reference is not None:
            dropped = ["without", *_entries(reference, "reference").get("without", ())]
            sides.append({name: value for name, value in (flags | reference).items() if name not in dropped})
        for column in self.columns.values():
            parse_part(column.trips)
            for name in column.names + [REFERENCE + column.of] * (column.show == "wins"):
                _require_figure(name, sides)
        seeds, small = (seeds[:1], small) if tiny else (seeds, {})
        jobs = [[job_of(seed, **side | small) for seed in seeds] for side in sides]
        return Row(labels, part, jobs[0], jobs[1] if jobs[1:] else [])

    def run(self, folder: Path, workers: int = 0, again: bool = False) -> list[Measured]:
        """Seed by seed, so that the rows take turns and a busy moment hits all alike."""
        sides = [side for row in self.rows for side in (row.jobs, row.references)]
        jobs = [job for turn in zip_longest(*sides) for job in turn if job]
        for job in jobs if again else ():
            (folder / job.file).unlink(missing_ok=True)
        runs = dict(zip(jobs, perform(jobs, folder, workers), strict=True))
        return [
            Measured(
                row.labels, *([runs[job][row.part] for job in side] for side in (row.jobs, row.references))
            )
            for row in self.rows
        ]

    def cells(self, row: Measured) -> list[str]:
        return [*row.labels, *(column.cell(row) for column in self.columns.values())]

    def table(self, rows: Sequence[Measured]) -> str:
        return markdown(self.header, map(self.cells, rows))


def _entries(value: Any, name: str) -> Table:
    if not isinstance(value, dict):
        raise InputError(f"{name} should be a table, not {value!r:.80}")
    return value


def _require_figure(name: str, sides: Sequence[Table]) -> None:
    """The figures of a measurement of one's own show only when it has run."""
    if name.startswith(REFERENCE) and len(sides) == 1:
        raise InputError(f"the figure {name} needs a reference")
    flags, name = sides[name.startswith(REFERENCE)], name.removeprefix(REFERENCE)
    if ":" in name:
        resolve_function(name)
    elif "measure" not in flags and name not in (*FIGURES, *DERIVED):
        raise unknown_name("figure", name, [*FIGURES, *DERIVED])


def read_studies(path: Path, names: Sequence[str], changes: Changes) -> dict[str, Study]:
    """Those named, or else all the file's tables that have columns."""
    text = read_text(path, MAX_KIBIBYTES)
    try:
        values, tables = parse_toml(text), dict[str, Table]()
        shared = {
            name: value for name, value in values.items() if name == "tiny" or not isinstance(value, dict)
        }
        for name in [name for name in values if name not in shared]:
            tables[name] = _expanded(values[name], tables, path.resolve().parent)
        known, shared = (
            [name for name in tables if "columns" in tables[name]],
            _expanded(shared, {}, path.parent),
        )
        for name in set(names) - {*known}:
            raise unknown_name("study", name, known)
        studies = {name: Study(shared | tables[name], changes) for name in names or known}
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise file_error(path, None, str(error)) from None
    if not any(study.rows for study in studies.values()):
        raise file_error(path, None, "there is no row to run")
    return {name: study for name, study in studies.items() if study.rows}


def _expanded(value: Any, earlier: Mapping[str, Table], folder: Path) -> Any:
    """With each `like` replaced by the table that it names, and each `./` by the file's folder."""
    if isinstance(value, list):
        return [_expanded(entry, earlier, folder) for entry in value]
    if not isinstance(value, dict):
        return f"{folder.resolve()}{value[1:]}" if str(value).startswith("./") else value
    own = {name: _expanded(entry, earlier, folder) for name, entry in value.items() if name != "like"}
    if "like" in value and str(value["like"]) not in earlier:
        raise unknown_name("earlier table", value["like"], earlier)
    return earlier[str(value["like"])] | own if "like" in value else own
