"""The `rover` world: a differential drive whose model lacks its slip, its bias and some obstacles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.common.errors import InputError
from raycmax.common.text import file_error
from raycmax.worlds.maps.grid_model import GridModel, spell
from raycmax.worlds.maps.lidar import Lidar
from raycmax.worlds.maps.queries import free_cell
from raycmax.worlds.maps.reading import fit_map, read_map, read_real_map
from raycmax.worlds.maps.tasks import connected_region, far_apart
from raycmax.worlds.options import RoverOptions
from raycmax.worlds.problem import Problem
from raycmax.worlds.rover.env import RoverEnv, Task
from raycmax.worlds.rover.layout import CLEARANCE, generate_hall, place_pallets, roomy, spread_mud
from raycmax.worlds.rover.model import STRIDE, RoverModel
from raycmax.worlds.rover.outline import solid_cells
from raycmax.worlds.seeds import generator

_LEAST_STEPS, _STEPS_PER_STRIDE = 200, 6
_PULLS = 5
_USUAL_RADIUS = RoverOptions().robot_radius
_START_SPREAD = 0.05
"""A robot is never put back exactly: metres, and radians."""
_CLEARING_MARGIN = 3
"""In standard deviations of the pose: how far a beam must pass a place for it to count as free."""


@dataclass(frozen=True)
class _Site:
    """A floor as a round robot finds it. The masks are (H, W)."""

    floor: GridModel
    real: GridModel
    free: Bools
    """The real map's cells, less the pallets."""
    route: Floats
    start: Floats
    goal: Floats

    def tasks(self, chosen: RoverOptions, truth: Any) -> Callable[[np.random.Generator], Task]:
        if not chosen.random_tasks:
            return partial(_near_start, truth, self.start, self.goal)
        y, x = np.nonzero(connected_region(roomy(self.floor, self.free & self.floor.free)))
        return partial(_anywhere, self.floor.states_of(np.column_stack([x, y])))

    def lidar(self, chosen: RoverOptions) -> Lidar | None:
        drawn = self.real.map.drawn or self.real.map
        return Lidar(drawn, chosen.lidar, _CLEARING_MARGIN * chosen.pose_noise) if chosen.lidar else None

    def settings(self, chosen: RoverOptions, stride: float) -> dict[str, int]:
        steps = _STEPS_PER_STRIDE * len(self.route) * self.floor.cell_size / stride / (1 - chosen.slip)
        return {"repetitions": 10, "max_steps": max(_LEAST_STEPS, round(steps))}


def make_rover(seed: int, **options: Any) -> Problem:
    """The instance that `seed` draws; `RoverOptions` describes the options."""
    chosen = RoverOptions.parse(options)
    if chosen.primitives or chosen.footprint:
        return _make_lattice_rover(seed, chosen)
    site = _lay_out(seed, chosen)
    floor, real = site.floor, site.real.map
    traction = spread_mud(floor, site.route, chosen.mud, generator(seed, "mud")) if chosen.mud else None
    truth = RoverModel(
        GridModel(replace(real, terrain=real.terrain * site.free)), chosen.slip, chosen.bias, traction
    )
    solid = solid_cells(real, site.free, real.robot_radius) if chosen.lidar else None
    return Problem(
        RoverEnv(truth, site.tasks(chosen, truth), chosen.pose_noise, site.lidar(chosen), solid),
        truth if chosen.true_model else RoverModel(floor),
        settings=site.settings(chosen, STRIDE),
    )


def _make_lattice_rover(seed: int, chosen: RoverOptions) -> Problem:
    from raycmax.worlds.rover.lattice import disc_for_layout, lattice_model, true_lattice
    from raycmax.worlds.rover.lattice_env import LatticeRoverEnv

    site = _lay_out(seed, disc_for_layout(chosen))
    model, radius = lattice_model(chosen, site.floor.map.drawn or site.floor.map), site.real.map.robot_radius
    # The rows have one depth for every robot, so a wide one's would shrink to nothing.
    solid = solid_cells(site.real.map, site.free, max(radius - CLEARANCE, min(radius, _USUAL_RADIUS)))
    truth = true_lattice(model, solid)
    if chosen.start is None:  # it may be unable to turn on the spot
        east, north = site.route[min(len(site.route) - 1, round(1 / site.floor.cell_size))] - site.route[0]
        site = replace(site, start=np.append(site.start[:2], np.arctan2(north, east)))
    elif fault := model.fault_at(site.start, suggest=True) or truth.fault_at(site.start):
        raise InputError(f"the start {spell(site.start)} {fault}")
    traction = spread_mud(model.plane, site.route, chosen.mud, generator(seed, "mud")) if chosen.mud else None
    planned = truth if chosen.true_model else model
    world = truth, site.tasks(chosen, truth), chosen.pose_noise, site.lidar(chosen), solid
    return Problem(
        LatticeRoverEnv(planned, chosen.slip, chosen.bias, traction, *world),
        planned,
        settings=site.settings(chosen, float(model.scales[0])),
    )


def _lay_out(seed: int, chosen: RoverOptions) -> _Site:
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
    return _Site(floor, real, free, route, start, goal)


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


def _near_start(truth: Any, start: Floats, goal: Floats, rng: np.random.Generator) -> Task:
    pose = start + rng.normal(0, _START_SPREAD, 3)
    return pose if truth.is_valid(pose[None])[0] else start, goal


def _anywhere(places: Floats, rng: np.random.Generator) -> Task:
    start, goal = rng.choice(places, 2)
    return np.append(start, rng.uniform(0, 2 * np.pi)), goal
