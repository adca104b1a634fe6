"""A ROS map with rows of pallets that it does not show, and what a lidar allows there at best."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from raycmax import GridModel
from raycmax.driver.bench.drive import Trip, trips
from raycmax.worlds.grid import make_grid
from raycmax.worlds.grid.dynamics import GridDynamics
from raycmax.worlds.maps.grid_moves import STEP_X, STEP_Y
from raycmax.worlds.maps.reading import fit_map
from raycmax.worlds.options import MapOptions
from raycmax.worlds.seeds import generator

ROWS, ROW_DEPTH, ROW_LENGTHS = 8, 0.8, (2.0, 4.0)


def with_pallets(drawn: Path, seed: int, folder: str) -> Path:
    """The map, with rows of pallets along its axes on open floor."""
    floor, rng = GridModel.from_file(drawn), generator(seed, "pallet rows")
    free, rows = floor.free.copy(), 0
    for _ in range(1000 * ROWS):
        size = np.round(rng.permutation([ROW_DEPTH, rng.uniform(*ROW_LENGTHS)]) / floor.cell_size).astype(int)
        low = rng.integers(np.maximum(free.shape - size, 1))
        row = free[low[0] : low[0] + size[0], low[1] : low[1] + size[1]]
        if rows < ROWS and row.all():
            row[:], rows = False, rows + 1
    path = Path(folder, "pallets.yaml")
    Image.fromarray(free[::-1]).convert("L").save(path.with_suffix(".pgm"))
    changes = {"image": path.with_suffix(".pgm").name, "negate": 0, "mode": "trinary"}
    path.write_text(yaml.safe_dump(yaml.safe_load(drawn.read_text()) | changes))
    return path


def among_pallets(seed: int, **flags: Any) -> list[Trip]:
    with tempfile.TemporaryDirectory() as folder:
        return trips(seed, real_map=with_pallets(Path(flags["map"]), seed, folder), **flags)


def exact_replanning(seed: int, **flags: Any) -> list[Trip]:
    """What the sensor allows: Dijkstra's best way through all that has not been seen blocked, at every step.

    It shares no code with the agents.
    """
    if "lidar" not in flags:
        return []
    fit = {name: flags.get(name) for name in ("robot_radius", "cell_size")}
    with tempfile.TemporaryDirectory() as folder:
        real_map = with_pallets(path := Path(flags["map"]), seed, folder)
        problem = make_grid(seed, map=path, real_map=real_map, random_tasks=True, lidar=flags["lidar"], **fit)
    env: Any = problem.env
    drawn, believed, costs = GridModel.from_file(path), problem.model.map, []
    terrain = drawn.map.terrain.copy()
    for trip in range(flags["repetitions"]):
        seen, info = env.reset(seed=None if trip else seed)
        ahead, arrived, cost = np.empty((0, 2), int), False, 0.0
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
        costs.append({"cost": cost})
    return costs
