"""The `grid` world: a robot crosses a map whose model lacks some walls, the ice and the slip."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from raycmax.common.arrays import Bools
from raycmax.common.errors import InputError
from raycmax.common.text import file_error
from raycmax.worlds.grid.dynamics import MAX_GRAPH_CELLS, GridDynamics
from raycmax.worlds.grid.env import GridEnv
from raycmax.worlds.grid.ice import generate_ice
from raycmax.worlds.grid.rooms import generate_rooms
from raycmax.worlds.grid.walls import generate_walls
from raycmax.worlds.maps.grid_map import GridMap
from raycmax.worlds.maps.grid_model import GridModel, spell
from raycmax.worlds.maps.grid_moves import count_steps
from raycmax.worlds.maps.lidar import Lidar, on_drawn_cells
from raycmax.worlds.maps.movingai import read_scenario, scenario_map
from raycmax.worlds.maps.queries import cell_fault, check_row, free_cell
from raycmax.worlds.maps.reading import fit_map, read_map, read_real_map
from raycmax.worlds.maps.tasks import Places, Task, connected_region, far_apart
from raycmax.worlds.options import GridOptions
from raycmax.worlds.problem import Problem
from raycmax.worlds.seeds import generator

# The step limit leaves room for many wrong turns, and for exploring a part of the map.
_LEAST_STEPS = 500
_STEPS_PER_ROUTE_STEP = 20
_STEPS_PER_FREE_CELL = 0.1


def make_grid(seed: int, **options: Any) -> Problem:
    """The instance that `seed` draws; `GridOptions` describes the options."""
    chosen = GridOptions.parse(options)
    model, task, source = _read_model_and_task(seed, chosen)
    paths = {0: chosen.real_map, **dict(zip(chosen.swap_at, chosen.swap_map, strict=True))}
    real = {path: _read_real_map(path, model, chosen) for path in dict.fromkeys(paths.values())}
    models = [model, *(other for other in real.values() if other is not model)]

    # Drawn places lie on land that all the maps share, so that every task can be done on each.
    land = np.logical_and.reduce([each.map.land for each in models])
    region = connected_region(land, task[1] if task else None)
    if task is None:
        _check_room(model, region, chosen.stations or 2)
        task = far_apart(region, generator(seed, "task"))
    route_steps = max(_steps_to_goal(each, task, source) for each in models)

    maps, ice, stations = [each.map for each in real.values()], None, None
    if chosen.stations:
        cells = generator(seed, "stations").choice(np.flatnonzero(region), chosen.stations, replace=False)
        stations = Places(cells, region.shape[1], chained=True)
    if chosen.hidden_walls or chosen.ice:
        maps, ice, region = _add_surprises(seed, chosen, model, maps, land, region, stations or task)
    tasks: Task | Places = stations or task
    if chosen.random_tasks:
        tasks = Places(np.flatnonzero(region), region.shape[1], chained=False)

    dynamics = {path: GridDynamics(grid, ice, chosen.slip) for path, grid in zip(real, maps, strict=True)}
    lidar, solids = None, None
    if chosen.lidar:
        lidar = Lidar(model.map.drawn or model.map, chosen.lidar)
        solids = {each: _solid_cells(real[path].map, each.map) for path, each in dynamics.items()}
    env = GridEnv(model, {first: dynamics[path] for first, path in paths.items()}, tasks, seed, lidar, solids)
    varies = isinstance(tasks, Places) or len(dynamics) > 1
    steps = _STEPS_PER_ROUTE_STEP * route_steps + _STEPS_PER_FREE_CELL * np.count_nonzero(region)
    return Problem(
        env,
        model,
        optimal_cost=None if varies else env.optimal_cost(),
        settings={"max_steps": max(_LEAST_STEPS, round(steps / (1 - chosen.slip)))},
    )


def _read_model_and_task(seed: int, chosen: GridOptions) -> tuple[GridModel, Task | None, str]:
    """The model, the task if the user gave one, and the prefix that names its source in a message."""
    if chosen.scen is not None:
        rows, index = read_scenario(chosen.scen), chosen.row or 0
        if index >= len(rows):
            raise file_error(chosen.scen, None, f"there is no row {index}; its rows are 0 to {len(rows) - 1}")
        row = rows[index]
        model = GridModel(read_map(chosen.map or scenario_map(chosen.scen, row), chosen))
        check_row(model, chosen.scen, row)
        return model, (row.start, row.goal), f"{chosen.scen}, line {row.line}: "
    if chosen.map is not None:
        model = GridModel(read_map(chosen.map, chosen))
    else:
        model = GridModel(fit_map(generate_rooms(chosen.size, generator(seed, "rooms")), chosen))
    if chosen.start is None:
        return model, None, ""
    return model, (free_cell(model, "start", chosen.start), free_cell(model, "goal", chosen.goal)), ""


def _read_real_map(path: Path | None, model: GridModel, chosen: GridOptions) -> GridModel:
    if path is None or path == chosen.map:
        return model
    return GridModel(read_real_map(path, model.map, chosen))


def _solid_cells(read: GridMap, with_hidden_walls: GridMap) -> Bools:
    """(H, W) on the cells of the map's file. Hidden walls are too thin to be shrunk by the robot's radius."""
    return ~(read.drawn or read).free | on_drawn_cells(read, read.free & ~with_hidden_walls.free)


def _check_room(model: GridModel, region: Bools, places: int) -> None:
    if (count := np.count_nonzero(region)) < places:
        cause = f"{places} connected cells must be free on it and on every real map, but only {count} are"
        raise file_error(model.map.name, None, cause)


def _steps_to_goal(model: GridModel, task: Task, source: str) -> int:
    """The fewest moves that the task takes on the model's map. Raises if it cannot be done there."""
    start, goal = map(spell, model.states_of(np.array(task)))
    for place, cell in zip((f"start {start}", f"goal {goal}"), task, strict=True):
        if fault := cell_fault(model, cell):
            raise InputError(f"{source}the {place} {fault}")
    steps = int(count_steps(model.moves, *task[0])[task[1][::-1]])
    if steps < 0:
        fitted = " with this robot_radius and cell_size" if model.map.drawn else ""
        cause = f"the goal {goal} is unreachable from the start {start} on {model.map.name}{fitted}"
        raise InputError(source + cause)
    return steps


def _add_surprises(
    seed: int,
    chosen: GridOptions,
    model: GridModel,
    maps: list[GridMap],
    land: Bools,
    region: Bools,
    tasks: Task | Places,
) -> tuple[list[GridMap], Bools | None, Bools]:
    """The real maps with hidden walls, the ice, and what both leave of the region."""
    anywhere = np.logical_or.reduce([grid.free for grid in (model.map, *maps)])
    if (count := np.count_nonzero(anywhere)) > MAX_GRAPH_CELLS:
        cause = f"ice and hidden_walls take up to {MAX_GRAPH_CELLS:,} free cells, but there are {count:,}"
        raise file_error(model.map.name, None, cause)
    # Shores and doors that only some maps have stay usable, as do the places that the robot must reach.
    spared = ndimage.maximum_filter(anywhere & ~land, 3)
    route = np.empty((0, 2), np.int64)
    if not chosen.random_tasks:
        x, y = (tasks.cells if isinstance(tasks, Places) else np.array(tasks)).T
        spared[y, x] = True
        if not isinstance(tasks, Places):
            route = GridDynamics(model.map).best_route(*tasks)

    ice = None
    if chosen.hidden_walls:
        walls = generate_walls(land, spared, chosen.hidden_walls, route, generator(seed, "walls"))
        maps, region = [replace(grid, terrain=grid.terrain * ~walls) for grid in maps], region & ~walls
    if chosen.ice:
        ice = generate_ice(maps, region, spared, chosen.ice, route, generator(seed, "ice"))
        region = region & ~ice
    if chosen.random_tasks:
        _check_room(model, region, 2)
    return maps, ice, region
