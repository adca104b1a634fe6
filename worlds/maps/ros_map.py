"""Reads a ROS 1 or Nav2 occupancy map: a YAML file and the image that it names."""

import logging
import math
import os
from pathlib import Path, PureWindowsPath

import numpy as np

from raycmax.common.arrays import Array
from raycmax.common.errors import InputError
from raycmax.common.text import StrPath, file_error
from raycmax.worlds.maps.grid_map import BLOCKED, GROUND, Frame, GridMap
from raycmax.worlds.maps.images import GreyImage, read_image
from raycmax.worlds.maps.ros_yaml import MapDescription, read_description
from raycmax.worlds.options import Unknown

logger = logging.getLogger(__name__)

_FREE, _OCCUPIED, _UNKNOWN = range(3)
_UNKNOWN_GREY = 205  # what map_saver writes for cells that the robot never saw
_NO_YAW = 1e-5


def read_ros_map(path: StrPath, unknown: Unknown = "blocked") -> GridMap:
    """Cell (0, 0) is the image's bottom left, and `unknown` says what unknown cells count as."""
    description, lines = read_description(path)
    image = read_map_image(path, lines["image"], description.image)
    kinds = _kinds_by_shade(description, image.white)

    grey = (255 - _UNKNOWN_GREY if description.negate else _UNKNOWN_GREY) * image.white // 255
    grey_is_free = description.mode == "trinary" and kinds[grey] == _FREE and unknown == "blocked"
    if grey_is_free and (count := np.count_nonzero(image.shades == grey)):
        logger.warning(
            "%s, line %d: free_thresh %g makes %d cells of the usual unknown grey free space; "
            "0.196 keeps them unknown",
            *(path, lines["free_thresh"], description.free_thresh, count),
        )

    frame = Frame(*description.origin, description.resolution)
    if abs(math.remainder(frame.yaw, math.tau)) > _NO_YAW:
        logger.warning(
            "%s, line %d: the map is turned by its origin's yaw of %g, which Nav2 ignores; "
            "for poses from Nav2, set the yaw to 0",
            *(path, lines["origin"], frame.yaw),
        )

    cells = kinds.astype(np.uint8)[image.shades]
    hint = _hint(description, image, cells)
    if image.transparent is not None:
        cells[image.transparent] = _UNKNOWN
    cells = cells[::-1]
    unseen = np.packbits(cells == _UNKNOWN, axis=1)
    terrain_by_kind = np.array([GROUND, BLOCKED, GROUND if unknown == "free" else BLOCKED], np.uint8)
    terrain = np.ascontiguousarray(terrain_by_kind[cells])
    closed = unseen if unknown == "blocked" and unseen.any() else None
    return GridMap(
        terrain, frame, str(path), closed, hint=hint if closed is not None or not terrain.any() else ""
    )


def _hint(description: MapDescription, image: GreyImage, cells: Array) -> str:
    """See `GridMap.hint`. `cells` (H, W) are the kinds by shade alone."""
    if image.transparent is not None and (count := np.count_nonzero(image.transparent)):
        share = f"{count:,} of the image's {cells.size:,} pixels"
        return f"; {share} are transparent, which counts as unknown, so save it with an opaque floor"
    if (cells == _FREE).any():
        return ""
    if description.mode == "raw":
        return "; in mode raw a pixel's value is its occupancy in percent, so check mode"
    return "; check negate and free_thresh"


def read_map_image(path: StrPath, line: int, name: str) -> GreyImage:
    """The image that this line of the YAML file names."""
    try:
        return read_image(_find_image(path, line, name))
    except InputError as error:
        raise file_error(path, line, f"image {error}") from None


def _find_image(path: StrPath, line: int, name: str) -> Path:
    """map_saver writes the path on the machine that made the map, so also look beside the YAML file."""
    if not name.isprintable():
        raise InputError(f"{name!r} is not a file name")
    named = Path(path).parent / name
    spelt = PureWindowsPath(name)  # splits at both kinds of slash
    for found in (named, Path(path).parent / spelt.as_posix()):
        if os.path.exists(found):
            return found
    if os.path.isfile(beside := Path(path).parent / spelt.name):
        logger.warning("%s, line %d: there is no %s, so %s is used", path, line, name, beside)
        return beside
    return named


def _kinds_by_shade(description: MapDescription, white: int) -> Array:
    """(white + 1,) of _FREE, _OCCUPIED and _UNKNOWN."""
    shades = np.arange(white + 1)
    if description.mode == "raw":
        occupancy = np.rint(shades * 255 / white) / 100
        unsure = occupancy > 1
    else:
        occupancy = (shades if description.negate else white - shades) / white
        # In scale mode, what lies between the thresholds is dearer to Nav2 but open.
        between = (description.free_thresh < occupancy) & (occupancy < description.occupied_thresh)
        unsure = between & (description.mode == "trinary")
    return np.select([unsure, occupancy >= description.occupied_thresh], [_UNKNOWN, _OCCUPIED], _FREE)
