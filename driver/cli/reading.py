"""The commands that only read files: `report` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

from raycmax.common.text import file_error
from raycmax.driver.cli.flags import given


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
    file: Annotated[Path, typer.Argument(help="The .yaml, .mcap or .npz file to write.")],
    map_file: Annotated[
        Path | None, typer.Option("--map", help="The ROS map that a mask is to fit. By default the run's.")
    ] = None,
    grow: Annotated[
        float | None,
        typer.Option(
            metavar="METRES", help="Grow a mask's obstacles by this much. Default: the robot's size."
        ),
    ] = None,
    wall_margin: Annotated[
        float | None,
        typer.Option(metavar="METRES", help="Leave out sensed points this near a mapped wall. Default: 0.1."),
    ] = None,
) -> None:
    """Write a run's learned obstacles as a Nav2 keepout mask (.yaml), the whole run as a ROS 2 bag (.mcap),
    or its successful repetitions as demonstrations for `train --demonstrations` (.npz)."""
    of_mask = given({"map": map_file, "grow": grow, "wall_margin": wall_margin})
    if file.suffix.lower() in (".yaml", ".yml"):
        from raycmax.driver.ros.keepout import export_keepout

        print(f"{file}: {export_keepout(folder, file, **of_mask)} pixels are kept out")
        return
    if of_mask or file.suffix.lower() in (".pgm", ".png"):
        raise file_error(file, None, "for a keepout mask, name its .yaml file; the image goes beside it")
    if file.suffix.lower() == ".mcap":
        from raycmax.driver.reports.run_bag import export_bag

        print(f"{file}: {export_bag(folder, file)} poses")
        return
    from raycmax.driver.training.export import export_demonstrations

    print(f"{file}: {export_demonstrations(folder, file)} episodes")
