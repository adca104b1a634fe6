"""`learn`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from raycmax.driver.cli.flags import given, with_flags
from raycmax.driver.cli.shared import Config, Json, Options
from raycmax.driver.ros.settings import BagSettings
from raycmax.worlds.options import LatticeChoice, MapOptions


@with_flags({"Bag": BagSettings, "Map": MapOptions, "Lattice": LatticeChoice})
def learn(
    bag: Annotated[Path, typer.Argument(help="A ROS 1 .bag, or a ROS 2 bag's folder, .db3 or .mcap.")],
    out: Annotated[Path, typer.Option(help="A new folder, for run --start-from, Agent.load or export.")],
    map_file: Annotated[Path | None, typer.Option("--map", help="The ROS .yaml map of the drive.")] = None,
    world: Annotated[
        str | None,
        typer.Option(
            help="Whose model learns: grid, rover or your_file.py:factory. "
            "Default: rover with --primitives or --footprint, or else grid."
        ),
    ] = None,
    agent: Annotated[str | None, typer.Option(help="An agent's name. Default: memory.")] = None,
    values: Annotated[
        str | None, typer.Option(metavar="NAME", help="neural or table. A saved agent keeps its kind.")
    ] = None,
    config: Config = None,
    option: Options = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Make an agent that knows what a bag's poses and scans show."""
    from raycmax.driver.experiment import describe, parse_options
    from raycmax.driver.ros.saved_agent import save_learned

    flags |= {"map": map_file, "agent": agent, "values": values, "options": parse_options(option or [])}
    flags = given(flags)
    reading = BagSettings.parse({name: flags.pop(name) for name in flags.keys() & BagSettings.model_fields})
    world = world or ("rover" if flags.keys() & LatticeChoice.model_fields else "grid")
    with redirect_stdout(sys.stderr):
        found = save_learned(bag, describe(world, flags, config), reading, out)
    lines = [f"{found.pose_topic}: {found.poses} poses with {found.gaps} gaps gave {found.steps} steps"]
    if found.scan_topic:
        scans = f"{found.scans} scans ({found.skipped_scans} skipped)"
        lines.append(f"{found.scan_topic}: {scans} gave {found.blocked} blocked points")
    print(json.dumps(asdict(found)) if as_json else "\n".join([*lines, f"saved in {out}"]))
