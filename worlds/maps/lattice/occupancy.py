"""Reads how occupied the open cells of a ROS map are, in the modes that say so."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.text import StrPath
from raycmax.worlds.maps import ros_map, ros_yaml
from raycmax.worlds.maps.reading import merge_cells


def read_occupancy(path: StrPath, cell_size: float) -> Array | int:
    """(H, W) uint8 percent, the highest under each cell of this size; 0 for a trinary map."""
    with _without_warnings():
        description, lines = ros_yaml.read_description(path)
        if description.mode == "trinary":
            return 0
        image = ros_map.read_map_image(path, lines["image"], description.image)
    shares = np.arange(image.white + 1) / image.white
    if description.mode == "raw":
        percent = np.where(np.rint(255 * shares) > 100, 0, 255 * shares)  # the rest is unknown
    else:
        span = max(description.occupied_thresh - description.free_thresh, 1e-9)
        percent = 100 * ((shares if description.negate else 1 - shares) - description.free_thresh) / span
    occupancy = np.rint(percent.clip(0, 100)).astype(np.uint8)[image.shades]
    if image.transparent is not None:
        occupancy[image.transparent] = 0
    return ~merge_cells(~occupancy[::-1], cell_size / description.resolution)


@contextmanager
def _without_warnings() -> Iterator[None]:
    """They were given when the walls were read."""

    def drop(_: object) -> bool:
        return False

    for module in (ros_map, ros_yaml):
        module.logger.addFilter(drop)
    try:
        yield
    finally:
        for module in (ros_map, ros_yaml):
            module.logger.removeFilter(drop)
