"""Names a model's map file in run.json, from which `raycmax export` takes a mask's frame."""

import os
from typing import Any

from raycmax.worlds.maps.grid_map import GridMap


def map_entry(model: Any) -> dict[str, str | None]:
    """Empty unless the model plans on a map; null for a map that came from no file."""
    grid = getattr(getattr(model, "floor", model), "map", None)
    if not isinstance(grid, GridMap):
        return {}
    return {"map": os.path.abspath(grid.name) if os.path.isfile(grid.name) else None}
