"""The `rover` world's models where it has motion primitives or a footprint."""

from dataclasses import replace

import numpy as np

from raycmax.common.arrays import Bools
from raycmax.worlds.maps.grid_map import GridMap
from raycmax.worlds.maps.lattice.cost_map import FORBIDDEN, CostMap
from raycmax.worlds.maps.lattice.footprint import Footprint
from raycmax.worlds.maps.lattice.model import LatticeModel
from raycmax.worlds.maps.lattice.reading import read_cost_map, read_primitives
from raycmax.worlds.maps.reading import fit_map
from raycmax.worlds.options import MapOptions, RoverOptions
from raycmax.worlds.rover.model import GOAL_RADIUS


def lattice_model(chosen: RoverOptions, drawn: GridMap) -> LatticeModel:
    """`drawn` is the map as its file has it, or as it was generated."""
    primitives = read_primitives(chosen.primitives) if chosen.primitives else None
    options = _map_options(chosen, chosen.cell_size)
    if chosen.map:
        ground = read_cost_map(chosen.map, options, primitives)
    else:
        if primitives and chosen.cell_size is None and primitives.resolution > drawn.cell_size:
            options = _map_options(chosen, primitives.resolution)
        ground = CostMap.of(fit_map(drawn, options))
    return LatticeModel(
        ground, primitives, chosen.footprint, reverse=chosen.reverse, goal_tolerance=GOAL_RADIUS
    )


def true_lattice(model: LatticeModel, solid: Bools) -> LatticeModel:
    """The same lattice on the real map, whose `solid` (H, W) cells are those of the map's file."""
    drawn = model.map.drawn or model.map
    coarse = None if model.cell_size == drawn.cell_size else model.cell_size
    real = GridMap((~solid).astype(np.uint8), drawn.frame, drawn.name)
    grid = fit_map(real, MapOptions(robot_radius=model.map.robot_radius, cell_size=coarse))
    dear = np.where(model.ground.costs == FORBIDDEN, 0, model.ground.costs)
    ground = replace(CostMap.of(grid, dear), weight=model.ground.weight)
    return LatticeModel(ground, model.primitives, model.footprint, goal_tolerance=GOAL_RADIUS)


def disc_for_layout(chosen: RoverOptions) -> RoverOptions:
    """The options of a round robot that stands for this one while the task and the pallets are laid out.

    A drawn task leaves room to turn round. The user's own may start where only the real outline fits.
    """
    footprint = Footprint.parse(chosen.footprint)
    if footprint is None:
        return chosen
    radius = footprint.inner_radius if chosen.start else footprint.outer_radius
    return chosen.model_copy(update={"robot_radius": radius + _map_options(chosen, None).robot_radius})


def _map_options(chosen: RoverOptions, cell_size: float | None) -> MapOptions:
    """A footprint takes the place of the default radius."""
    shaped = Footprint.parse(chosen.footprint) is not None and "robot_radius" not in chosen.model_fields_set
    return MapOptions(
        robot_radius=0.0 if shaped else chosen.robot_radius, cell_size=cell_size, unknown=chosen.unknown
    )
