"""What a lidar is worth on a ROS map with unmapped pallets, and a new task for each trip.

It was developed on seeds 100 and 101.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from common import failures, run_sections, runs, sections_parser, seeds, table, total
from raycmax import GridModel, RunResult
from raycmax.worlds.grid import make_grid
from raycmax.worlds.grid.dynamics import GridDynamics
from raycmax.worlds.maps.grid_moves import STEP_X, STEP_Y
from raycmax.worlds.maps.reading import fit_map
from raycmax.worlds.options import MapOptions
from raycmax.worlds.seeds import generator

Arguments = argparse.Namespace
RADIUS = 0.25
ROWS, ROW_DEPTH, ROW_LENGTHS = 8, 0.8, (2.0, 4.0)
HEADER = ["Sensor", "Failed", "Collisions", "Cost / reference (range of the seeds)", "Seconds a trip"]


def with_pallets(arguments: Arguments, seed: int) -> Path:
    """The map, with rows of pallets along its axes on open floor."""
    floor, rng = GridModel.from_file(arguments.map), generator(seed, "pallet rows")
    free, rows = floor.free.copy(), 0
    for _ in range(1000 * ROWS):
        size = np.round(rng.permutation([ROW_DEPTH, rng.uniform(*ROW_LENGTHS)]) / floor.cell_size).astype(int)
        low = rng.integers(np.maximum(free.shape - size, 1))
        row = free[low[0] : low[0] + size[0], low[1] : low[1] + size[1]]
        if rows < ROWS and row.all():
            row[:], rows = False, rows + 1
    path = arguments.out / "maps" / f"{arguments.map.stem}-pallets-{seed}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(free[::-1]).convert("L").save(path.with_suffix(".pgm"))
    changes = {"image": path.with_suffix(".pgm").name, "negate": 0, "mode": "trinary"}
    path.write_text(yaml.safe_dump(yaml.safe_load(arguments.map.read_text()) | changes))
    return path


def trips(arguments: Arguments, world: str, **flags: Any) -> list[RunResult]:
    flags |= {"map": arguments.map, "robot_radius": RADIUS, "random_tasks": True}
    flags |= {"repetitions": arguments.trips, "values": arguments.values}
    flags = {name: value for name, value in flags.items() if value is not None}
    return [
        runs(arguments, world, [seed], real_map=with_pallets(arguments, seed), **flags)[0]
        for seed in seeds(arguments, arguments.seeds)
    ]


def replanning_cost(arguments: Arguments, seed: int, metres: float) -> float:
    """What the sensor allows: Dijkstra's best way through all that has not been seen blocked, at every step.

    It shares no code with the agents.
    """
    fit = {"robot_radius": RADIUS, "cell_size": arguments.cell_size}
    real_map = with_pallets(arguments, seed)
    problem = make_grid(seed, map=arguments.map, real_map=real_map, random_tasks=True, lidar=metres, **fit)
    env: Any = problem.env
    drawn, believed, cost = GridModel.from_file(arguments.map), problem.model.map, 0.0
    terrain = drawn.map.terrain.copy()
    for trip in range(arguments.trips):
        seen, info = env.reset(seed=None if trip else seed)
        ahead, arrived = np.empty((0, 2), int), False
        while not arrived:
            here = problem.model.cells_of(seen["observation"][None])[0]
            x, y = drawn.cells_of(info["blocked"]).T
            if terrain[y, x].any():
                terrain[y, x] = 0
                believed = fit_map(replace(drawn.map, terrain=terrain.copy()), MapOptions.parse(fit))
            (x, y), (next_x, next_y) = ahead[:-1].T, ahead[1:].T
            if not (len(x) and believed.terrain[[y, next_y, next_y], [next_x, x, next_x]].all()):
                ahead = GridDynamics(believed).best_route(tuple(here), env.task[1])
            action = np.flatnonzero((ahead[1] - here == np.column_stack([STEP_X, STEP_Y])).all(axis=1))[0]
            seen, reward, arrived, _, info = env.step(action)
            cost, ahead = cost - reward, ahead[1:]
    return cost


def row(name: object, results: list[RunResult], references: list[float]) -> list[object]:
    each = [total([result]) / reference for result, reference in zip(results, references, strict=True)]
    seconds = np.mean([done.seconds for result in results for done in result.repetitions])
    return [
        name,
        failures(results),
        sum(result.collisions or 0 for result in results),
        f"{total(results) / sum(references):.3f} ({min(each):.2f} to {max(each):.2f})",
        f"{seconds:.1f}",
    ]


def ranges(arguments: Arguments) -> dict[str, float | None]:
    return {f"{metres:g} m" if metres else "none": metres or None for metres in arguments.ranges}


def grid(arguments: Arguments) -> None:
    """Against the real optimum."""
    rows = []
    for name, metres in ranges(arguments).items():
        results = trips(arguments, "grid", lidar=metres, cell_size=arguments.cell_size)
        optima = [sum(done.optimal_cost or 0 for done in result.repetitions) for result in results]
        rows.append([*row(name, results, optima), "–"])
        if metres:
            ideal = sum(
                replanning_cost(arguments, seed, metres) for seed in seeds(arguments, arguments.seeds)
            )
            rows[-1][-1] = f"{ideal / sum(optima):.3f}"
    table([*HEADER, "Exact replanning / optimum"], rows)


def rover(arguments: Arguments) -> None:
    """Against the same agent with the true model."""
    true = trips(arguments, "rover", true_model=True)
    costs = [total([result]) for result in true]
    sensing = {name: trips(arguments, "rover", lidar=metres) for name, metres in ranges(arguments).items()}
    table(HEADER, [row(name, results, costs) for name, results in ({"true model": true} | sensing).items()])


SECTIONS = [grid, rover]


def main() -> None:
    options = sections_parser(__doc__, SECTIONS)
    options.add_argument("--map", type=Path, required=True, help="a ROS map, such as Nav2's depot.yaml")
    options.add_argument("--ranges", type=float, nargs="+", default=[3, 0], help="metres; 0 for no lidar")
    options.add_argument("--seeds", type=int, default=3, help="how many")
    options.add_argument("--trips", type=int, default=10)
    options.add_argument("--cell-size", type=float, help="for the grid; by default the map's resolution")
    options.add_argument("--values", help="table or neural; by default the agent's own choice")
    run_sections(options.parse_args(), SECTIONS)


if __name__ == "__main__":
    main()
