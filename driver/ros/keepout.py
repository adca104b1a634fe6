"""The obstacles that a run has learned, as a mask for Nav2's keepout filter."""

import logging
import math
from numbers import Real
from pathlib import Path

import numpy as np
import yaml

from raycmax.common.errors import InputError
from raycmax.common.files import replacing, require_writable
from raycmax.common.text import StrPath, file_error
from raycmax.driver.ros.mask import WALL_MARGIN, Mask, cells_of, mask_of, options_of, overlap
from raycmax.driver.storage.floor_file import Floor, read_floor
from raycmax.driver.storage.run_folder import read_header
from raycmax.worlds.maps.ros_map import read_ros_map

logger = logging.getLogger(__name__)

_TITLE = "A keepout mask written by raycmax"
_KEPT_OUT, _UNKNOWN, _FREE = np.array([0, 205, 254], np.uint8)


def export_keepout(
    run: StrPath,
    file: StrPath,
    map: StrPath | None = None,
    *,
    grow: float | None = None,
    wall_margin: float = WALL_MARGIN,
) -> int:
    """Write a .yaml file and a .pgm image beside it, and return the number of pixels that are kept out.

    Args:
        run: A run's folder, or a fleet's.
        map: The ROS map that the mask is to fit. By default the run's.
        grow: Metres by which the obstacles are grown. By default, as far as keeps the run's robot off them.
        wall_margin: Sensed points within this many metres of the map's walls are taken for those walls.
    """
    folder, path = Path(run), Path(file)
    for name, metres in (("grow", 0 if grow is None else grow), ("wall_margin", wall_margin)):
        if not (isinstance(metres, Real) and 0 <= metres < math.inf):
            raise InputError(f"setting {name} = {metres!r}: it should be a number of metres, 0 or more")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise file_error(path, None, "a mask's file ends in .yaml")
    floor = _floor_for(folder, map)
    _require_ours(path)
    mask = mask_of(folder, floor, grow, wall_margin)
    if grow is None and not floor.robot_radius and mask.kept_out.any():
        logger.warning(
            "%s: its robot has no size, so the mask keeps only its centre out; give --grow", folder
        )
    _write(path, mask)
    return int(mask.kept_out.sum())


def _floor_for(folder: Path, map: StrPath | None) -> Floor:
    """The map's file comes first, since a model may have been told to take unknown space for free."""
    named, drawn = (
        read_header(folder, fleet=True).get("map") or options_of(folder).get("map"),
        read_floor(folder),
    )
    own = drawn or cells_of(folder)
    if map is None and isinstance(named, str) and Path(named).suffix.lower() in (".yaml", ".yml"):
        map = named
    if map is None:
        if own is None:
            raise file_error(folder, None, "this run was not on a map in metres; name a ROS map with --map")
        if not drawn:
            logger.warning(
                "%s names no map file, so the mask has the model's cells; name one with --map", folder
            )
        return own
    if not Path(map).exists():
        raise file_error(map, None, "there is no such file; say where the run's map is with --map")
    floor = Floor.of_map(read_ros_map(map), own.robot_radius if own else 0.0)
    if own and not overlap(own.pixels, floor.pixels):
        raise file_error(map, None, f"this map does not lie where that of the run {folder} does")
    return floor


def describes_map(path: Path) -> bool:
    """Whether a file is there that names an image, as a ROS map's does."""
    return path.is_file() and any(line.lstrip().startswith(b"image") for line in _start_of(path).splitlines())


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1 << 17).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return b""


def _require_ours(path: Path) -> None:
    """Only an earlier mask is replaced. Anything else may be a map, or a mask that somebody drew."""
    for target in (path, path.with_suffix(".pgm")):
        if target.exists() and _TITLE.encode() not in _start_of(target)[:64]:
            raise file_error(
                target, None, "it exists, and is no mask that raycmax wrote; choose another name"
            )


def _write(path: Path, mask: Mask) -> None:
    """Nav2's filter copies a free pixel over an unknown cell of the costmap, and skips an unknown pixel."""
    image, pixels = path.with_suffix(".pgm"), mask.floor.pixels
    height, width = pixels.shape
    shades = np.where(mask.kept_out, _KEPT_OUT, np.where(mask.floor.unknown, _UNKNOWN, _FREE))
    description = {
        "image": image.name,
        "mode": "trinary",
        "resolution": float(pixels.cell_size),
        "origin": [*map(float, pixels.corner), float(pixels.yaw)],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    text = yaml.safe_dump(description, sort_keys=False, default_flow_style=None, allow_unicode=True)
    require_writable(path.parent)
    with replacing(path) as described, replacing(image) as drawn:
        described.write(f"# {_TITLE}\n{text}".encode())
        # By hand, since Pillow writes no comment, and the comment is how the image is known as ours.
        drawn.write(f"P5\n# {_TITLE}\n{width} {height}\n255\n".encode())
        drawn.write(shades[::-1].tobytes())
