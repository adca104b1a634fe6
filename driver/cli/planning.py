"""The `plan` command."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from raycmax.driver.cli.flags import given, with_flags
from raycmax.driver.cli.shared import Json
from raycmax.worlds.options import MapOptions


@with_flags({"Map": MapOptions})
def plan(
    map_file: Annotated[Path, typer.Option("--map", help="A MovingAI .map or a ROS .yaml file.")],
    scen: Annotated[Path | None, typer.Option(help="A MovingAI scenario file.")] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="FROM:TO", help="Its rows, from 0, end excluded.")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="X,Y", help="Column and row; metres on a ROS map.")
    ] = None,
    goal: Annotated[str | None, typer.Option(metavar="X,Y", help="Like the start.")] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Give optimal costs on a map, one for each query."""
    from raycmax.planner.agents.shortest import optimal_costs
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
