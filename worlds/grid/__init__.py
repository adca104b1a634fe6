"""A robot on a map that lacks walls, ice and slip."""

import raycmax.worlds.registry  # noqa: F401  (registers the environments)
from raycmax.worlds.grid.env import GridEnv
from raycmax.worlds.grid.world import make_grid
from raycmax.worlds.maps.grid_model import GridModel
from raycmax.worlds.options import GridOptions

__all__ = ["GridEnv", "GridModel", "GridOptions", "make_grid"]
