"""Writes docs/reproduction.md and docs/learner-results.md from their studies. It can be interrupted."""

import argparse
import tomllib
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jinja2
import numpy as np
from columns import Measured
from study import Changes, read_studies

from raycmax.driver.bench.timing import hardware
from raycmax.driver.reports.contenders import figure_of
from raycmax.driver.reports.png import png

HERE = Path(__file__).parent
PAGES = {"papers": "reproduction.md", "learners": "learner-results.md"}


def write(name: str, given: argparse.Namespace) -> dict[str, list[Measured]]:
    """The template gets the file's `data`, and by study the `tables`, `rows` and first row's `cells`."""
    file = HERE / f"{name}.toml"
    studies = read_studies(file, (), Changes(tiny=given.tiny))
    rows = {title: study.run(given.out, given.jobs) for title, study in studies.items()}
    template = jinja2.Template(
        file.with_suffix(".md.jinja").read_text(),
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    page = template.render(
        hardware=hardware(),
        data=tomllib.loads(file.read_text()),
        rows=rows,
        tables={title: study.table(rows[title]) for title, study in studies.items()},
        cells={title: study.cells(rows[title][0]) for title, study in studies.items()},
    )
    (given.docs / PAGES[name]).write_text(page)
    return rows


def curves(row: Measured) -> Any:
    """What `compare` plots of a contender."""
    costs, outcomes = (
        np.array([[lap[name] for lap in run] for run in row.runs]) for name in ("cost", "outcome")
    )
    return SimpleNamespace(label=row.labels[0].strip("`"), costs=costs, reached=outcomes == "goal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PAGES, help="one page")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="keeps finished runs")
    parser.add_argument("--jobs", type=int, default=0, help="Ray workers; 0 stays in this process")
    parser.add_argument("--docs", type=Path, default=HERE.parent / "docs", help="where the pages go")
    parser.add_argument("--tiny", action="store_true", help="one seed and a few steps; use it with --docs")
    given = parser.parse_args()
    (given.docs / "images").mkdir(parents=True, exist_ok=True)
    for name in [given.only] if given.only else PAGES:
        if laps := write(name, given).get("track"):
            (given.docs / "images/track.png").write_bytes(png(figure_of(list(map(curves, laps)))))


if __name__ == "__main__":
    main()
