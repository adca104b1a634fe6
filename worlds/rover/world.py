"""The `rover` world: a differential drive whose model lacks its slip, its bias and some obstacles."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import InputError
from raycmax.common.text import file_error
from raycmax.worlds.maps.grid_model import GridModel
from raycmax.worlds.maps.queries import free_cell
from raycmax.worlds.maps.reading import fit_map, read_map, read_real_map
from raycmax.worlds.maps.tasks import connected_region, far_apart
from raycmax.worlds.options import RoverOptions
from raycmax.worlds.problem import Problem
from raycmax.worlds.rover.env import RoverEnv, Task
from raycmax.worlds.rover.layout import generate_hall, place_pallets, roomy, spread_mud
from raycmax.worlds.rover.model import STRIDE, RoverModel
from raycmax.worlds.seeds import generator

_LEAST_STEPS, _STEPS_PER_STRIDE = 200, 6
_PULLS = 5
_START_SPREAD = 0.05
"""A robot is never put back exactly: metres, and radians."""


def make_rover(seed: int, **options: Any) -> Problem:
    """The instance that `seed` draws; `RoverOptions` describes the options."""
    chosen = RoverOptions.parse(options)
    if chosen.map:
        floor = GridModel(read_map(chosen.map, chosen))
    else:
        floor = GridModel(fit_map(generate_hall(generator(seed, "hall")), chosen))
    if not floor.metric:
        raise file_error(floor.map.name, None, "the rover needs a map in metres: a ROS .yaml file")
    real = GridModel(read_real_map(chosen.real_map, floor.map, chosen)) if chosen.real_map else floor
    start, goal = _task(seed, chosen, floor, real)
    route = _route(floor, real, start, goal)
    count = int(chosen.real_map is None) if chosen.obstacles is None else chosen.obstacles
    free = place_pallets(floor, real.free, route, count, generator(seed, "pallets"))
    traction = spread_mud(floor, route, chosen.mud, generator(seed, "mud")) if chosen.mud else None
    truth = RoverModel(
        GridModel(replace(real.map, terrain=real.map.terrain * free)), chosen.slip, chosen.bias, traction
    )
    tasks = partial(_near_start, truth, start, goal)
    if chosen.random_tasks:
        y, x = np.nonzero(connected_region(roomy(floor, free & floor.free)))
        tasks = partial(_anywhere, floor.states_of(np.column_stack([x, y])))
    steps = _STEPS_PER_STRIDE * len(route) * floor.cell_size / STRIDE / (1 - chosen.slip)
    return Problem(
        RoverEnv(truth, tasks, chosen.pose_noise),
        truth if chosen.true_model else RoverModel(floor),
        settings={"repetitions": 10, "max_steps": max(_LEAST_STEPS, round(steps))},
    )


def _task(seed: int, chosen: RoverOptions, floor: GridModel, real: GridModel) -> Task:
    if chosen.start and chosen.goal:
        for model in (floor, real):
            free_cell(model, "start", chosen.start[:2])
            free_cell(model, "goal", chosen.goal)
        return np.array(chosen.start), np.array(chosen.goal)
    region, rng = connected_region(roomy(floor, floor.free & real.free)), generator(seed, "task")
    if np.count_nonzero(region) < 2:
        raise file_error(
            floor.map.name, None, f"it has no room for a rover of radius {chosen.robot_radius:g}"
        )
    start, goal = floor.states_of(np.array(far_apart(region, rng)))
    return np.append(start, rng.uniform(0, 2 * np.pi)), goal


def _route(floor: GridModel, real: GridModel, start: Floats, goal: Floats) -> Floats:
    """(N, 2) a shortest way on both maps, pulled taut, since a rover is not bound to eight directions."""
    both = RoverModel(GridModel(replace(floor.map, terrain=floor.map.terrain * real.free)))
    cells = both.route(start, goal)
    if not len(cells):
        raise InputError(f"the goal {goal.tolist()} is unreachable from the start on {floor.map.name}")
    for span in (len(cells) >> halvings for halvings in range(_PULLS)):
        for first in range(0, len(cells) - span + 1, max(1, span // 4)) if span > 2 else ():
            straight = np.linspace(cells[first], cells[first + span - 1], span)
            if both.is_valid(straight).all():
                cells[first : first + span] = straight
    return cells


def _near_start(truth: RoverModel, start: Floats, goal: Floats, rng: np.random.Generator) -> Task:
    pose = start + rng.normal(0, _START_SPREAD, 3)
    return pose if truth.is_valid(pose[None])[0] else start, goal


def _anywhere(places: Floats, rng: np.random.Generator) -> Task:
    start, goal = rng.choice(places, 2)
    return np.append(start, rng.uniform(0, 2 * np.pi)), goal
