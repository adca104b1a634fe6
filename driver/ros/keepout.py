"""The obstacles that a run has learned, as a mask for Nav2's keepout filter."""

import logging
import math
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from raycmax.common.arrays import Bools, Floats
from raycmax.common.errors import InputError
from raycmax.common.files import replacing, require_writable
from raycmax.common.text import StrPath, file_error
from raycmax.driver.ros.blocked_moves import CONTACT_RADIUS, read_stops
from raycmax.driver.storage.run_folder import read_header
from raycmax.driver.storage.scenery_file import read_scenery
from raycmax.driver.storage.sensings import blocked_points
from raycmax.planner.model.raster import Raster
from raycmax.worlds.maps.reading import clear_of_walls
from raycmax.worlds.maps.ros_map import read_ros_map

logger = logging.getLogger(__name__)

_TITLE = "A keepout mask written by raycmax"
_ROUNDING = 1e-6


def export_keepout(
    run: StrPath, file: StrPath, map: StrPath | None = None, *, grow: float = 0, wall_margin: float = 0.1
) -> int:
    """Write a .yaml file and a .pgm image beside it, and return the number of pixels that are kept out.

    Args:
        run: A run's folder.
        map: The ROS map that the mask is to fit. By default the run's.
        grow: Metres by which the obstacles are grown.
        wall_margin: Sensed points within this many metres of the map's walls are taken for those walls.
    """
    folder, path = Path(run), Path(file)
    for name, metres in (("grow", grow), ("wall_margin", wall_margin)):
        if not (isinstance(metres, Real) and 0 <= metres < math.inf):
            raise InputError(f"setting {name} = {metres!r}: it should be a number of metres, 0 or more")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise file_error(path, None, "a mask's file ends in .yaml")
    header = read_header(folder)
    map, own = map or _map_of(header), _own_floor(folder)
    if map is not None:
        pixels, walls = _user_floor(Path(map))
    elif own is None:
        raise file_error(folder, None, "this run was not on a map in metres; name a ROS map with --map")
    else:
        logger.warning("%s names no map file, so the mask has the model's cells; name one with --map", folder)
        pixels, walls = own[0], np.zeros(own[0].shape, bool)
    cells, free = own or (pixels, ~walls)
    if not _overlap(cells, pixels):
        raise file_error(map or folder, None, f"this map does not lie where that of the run {folder} does")
    if (sensed := blocked_points(folder)).shape[1] != 2:
        raise file_error(folder, None, "its sensed points do not lie in a plane")
    _require_ours(path)

    stops = read_stops(folder, cells, free, sensed)
    mask = _marked(pixels, sensed) & ~_grown(walls, wall_margin / pixels.cell_size)
    mask |= _marked(pixels, _filling(stops.cells, cells, pixels))
    mask |= _grown(_marked(pixels, stops.contacts), CONTACT_RADIUS / pixels.cell_size)
    mask = _grown(mask, grow / pixels.cell_size)
    _write(path, mask, pixels)
    return int(mask.sum())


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


def _map_of(header: dict[str, Any]) -> str | None:
    named = header.get("map") or header.get("experiment", {}).get("options", {}).get("map")
    return named if isinstance(named, str) and Path(named).suffix.lower() in (".yaml", ".yml") else None


def _own_floor(folder: Path) -> tuple[Raster, Bools] | None:
    """The model's cells, which `robot_radius` and `cell_size` have changed, and the open ones."""
    for in_workspace in (True, False):
        scenery = read_scenery(folder, in_workspace)
        if scenery.free is not None and not scenery.y_down:
            free = np.asarray(scenery.free)
            (height, width), (x, y) = free.shape, scenery.corner
            return Raster((height, width), (x, y), scenery.cell_size, scenery.yaw), free
    return None


def _user_floor(path: Path) -> tuple[Raster, Bools]:
    """The map's pixels, and its walls."""
    if not path.exists():
        raise file_error(path, None, "there is no such file; say where the run's map is with --map")
    grid = read_ros_map(path, unknown="free")
    assert grid.frame
    frame, (height, width) = grid.frame, grid.terrain.shape
    return Raster((height, width), (frame.x, frame.y), frame.cell_size, frame.yaw), ~grid.free


def _turned(offsets: Floats, yaw: float) -> Floats:
    return np.asarray(offsets @ [[math.cos(yaw), math.sin(yaw)], [-math.sin(yaw), math.cos(yaw)]])


def _overlap(cells: Raster, pixels: Raster) -> bool:
    shares = (np.indices((16, 16)).reshape(2, -1).T + 0.5) / 16
    for one, other in ((cells, pixels), (pixels, cells)):
        points = _turned(shares * one.shape[::-1] * one.cell_size, one.yaw) + one.corner
        if other.on_map(other.in_cells(points))[1].any():
            return True
    return False


def _marked(pixels: Raster, points: Floats) -> Bools:
    mask = np.zeros(pixels.shape, bool)
    mask.ravel()[pixels.on_map(pixels.in_cells(points))[0]] = True
    return mask


def _filling(centres: Floats, cells: Raster, pixels: Raster) -> Floats:
    """Points that cover the cells, no further apart than the pixels."""
    count = math.ceil(cells.cell_size / pixels.cell_size - _ROUNDING)
    offsets = ((np.indices((count, count)).reshape(2, -1).T + 0.5) / count - 0.5) * cells.cell_size
    return np.asarray(centres[:, None] + _turned(offsets, cells.yaw)).reshape(-1, 2)


def _grown(mask: Bools, pixels: float) -> Bools:
    return ~clear_of_walls(~mask, pixels) if pixels + _ROUNDING >= 1 else mask


def _write(path: Path, mask: Bools, pixels: Raster) -> None:
    image, (height, width) = path.with_suffix(".pgm"), mask.shape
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
        drawn.write(np.where(mask[::-1], np.uint8(0), np.uint8(254)).tobytes())
