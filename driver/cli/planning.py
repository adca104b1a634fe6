"""The `plan` command."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from raycmax.driver.cli.flags import given, with_flags
from raycmax.driver.cli.shared import Json
from raycmax.worlds.options import MapOptions

_LATTICE = "With headings"


@with_flags({"Map": MapOptions})
def plan(
    map_file: Annotated[Path, typer.Option("--map", help="A MovingAI .map, ROS .yaml or SBPL .cfg file.")],
    scen: Annotated[Path | None, typer.Option(help="A MovingAI scenario file.")] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="FROM:TO", help="Its rows, from 0, end excluded.")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="X,Y[,YAW]", help="Column and row; metres on a ROS map. Radians.")
    ] = None,
    goal: Annotated[
        str | None, typer.Option(metavar="X,Y[,YAW]", help="Like the start. Without a yaw, any heading.")
    ] = None,
    primitives: Annotated[
        Path | None,
        typer.Option(
            help="An SBPL .mprim or Nav2 .json file, or the word default.", rich_help_panel=_LATTICE
        ),
    ] = None,
    footprint: Annotated[
        str | None,
        typer.Option(metavar="CORNERS", help="As Nav2 writes it, or a radius.", rich_help_panel=_LATTICE),
    ] = None,
    reverse: Annotated[
        bool | None,
        typer.Option(
            help="Also drive the primitives backwards, at twice the cost.", rich_help_panel=_LATTICE
        ),
    ] = None,
    turn_cost: Annotated[
        float | None,
        typer.Option(help="Of a radian on the spot. Default: 0.25 m, or 1 cell.", rich_help_panel=_LATTICE),
    ] = None,
    goal_tolerance: Annotated[
        float | None, typer.Option(help="How near the goal is enough.", rich_help_panel=_LATTICE)
    ] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Give optimal costs on a map, one for each query."""
    from raycmax.planner.agents.shortest import optimal_costs
    from raycmax.worlds.maps.reading import is_sbpl_map

    robot: dict[str, Any] = {
        "footprint": footprint,
        "reverse": reverse,
        "turn_cost": turn_cost,
        "goal_tolerance": goal_tolerance,
    }
    robot = {name: value for name, value in robot.items() if value is not None}
    model: Any
    if primitives or robot or is_sbpl_map(map_file):
        from raycmax.worlds.maps.lattice.model import LatticeModel
        from raycmax.worlds.maps.lattice.queries import read_lattice_queries

        file = None if str(primitives) == "default" else primitives
        model = LatticeModel.from_files(map_file, file, **(robot | given(flags)))
        starts, goals, possible = read_lattice_queries(model, scen, rows, start, goal)
    else:
        from raycmax.worlds.maps.grid_model import GridModel
        from raycmax.worlds.maps.queries import are_free, read_queries

        model = GridModel.from_file(map_file, **given(flags))
        starts, goals = read_queries(model, scen, rows, start, goal)
        possible = are_free(model, starts) & are_free(model, goals)
    found, costs = optimal_costs(model, starts[possible], goals[possible]), []
    for searched in possible:
        cost = next(found) if searched else float("inf")
        costs.append(cost if cost < float("inf") else None)
        if not as_json:
            print("no path" if costs[-1] is None else f"{cost:.8g}")
    if as_json:
        print(json.dumps({"costs": costs}))
