"""The `plan` command."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from raycmax.common.errors import InputError
from raycmax.driver.cli.flags import given, with_flags
from raycmax.driver.cli.shared import Json
from raycmax.worlds.options import MapOptions

_LATTICE = "With headings"


def _for_arm(flag: str, text: str) -> Any:
    return typer.Option(flag, help=text, rich_help_panel="For an arm")


@with_flags({"Map": MapOptions})
def plan(
    map_file: Annotated[
        Path | None, typer.Option("--map", help="A MovingAI .map, ROS .yaml or SBPL .cfg file.")
    ] = None,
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
    robot_file: Annotated[Path | None, _for_arm("--robot", "A URDF or MJCF file, in place of a map.")] = None,
    srdf: Annotated[Path | None, _for_arm("--srdf", "Its SRDF file.")] = None,
    scene: Annotated[Path | None, _for_arm("--scene", "A MoveIt planning scene in YAML, or MJCF.")] = None,
    request: Annotated[
        Path | None,
        _for_arm("--request", "A MoveIt request. Or give the joints' positions as --start and --goal."),
    ] = None,
    tip: Annotated[
        str | None, _for_arm("--tip", "The goal is this link's x,y,z or x,y,z,qx,qy,qz,qw.")
    ] = None,
    joints: Annotated[str | None, _for_arm("--joints", "Those that move, with commas between them.")] = None,
    out: Annotated[
        Path | None, _for_arm("--out", "Write the joint trajectory to this .yaml or .csv file.")
    ] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Give optimal costs on a map, one for each query; or the length of an arm's path."""
    of_arm = {"srdf": srdf, "scene": scene, "request": request, "tip": tip, "joints": joints, "out": out}
    of_map = {
        "scen": scen,
        "rows": rows,
        "primitives": primitives,
        "footprint": footprint,
        "reverse": reverse,
    }
    if (map_file is None) == (robot_file is None):
        raise InputError("give either --map or --robot")
    for flag in given(of_arm if map_file else of_map | {"turn_cost": turn_cost} | flags):
        raise InputError(f"--{flag.replace('_', '-')} does not go with {'--map' if map_file else '--robot'}")
    if map_file is None:
        from raycmax.driver.cli.arm_planning import plan_arm

        assert robot_file
        plan_arm(robot_file, start, goal, as_json, **given(of_arm | {"goal_tolerance": goal_tolerance}))
        return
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
