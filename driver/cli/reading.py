"""The commands that only read files: `report` and `export`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="The --out of a run. Several are compared.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="A folder, or a .html file. By default the first DIR.")
    ] = None,
) -> None:
    """Write a page with a run's costs, its routes and the places where the model was wrong."""
    from raycmax.driver.reports.page import report as write_report

    print(write_report(folders, out))


def export(
    folder: Annotated[Path, typer.Argument(help="The --out of a run.")],
    file: Annotated[Path, typer.Argument(help="The .npz file to write.")],
) -> None:
    """Write a run's successful repetitions as demonstrations for `train --demonstrations`."""
    from raycmax.driver.training.export import export_demonstrations

    print(f"{file}: {export_demonstrations(folder, file)} episodes")
