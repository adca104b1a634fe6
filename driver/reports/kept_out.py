"""The picture of a keepout mask on its map, with what was sensed."""

import math
from dataclasses import replace

import numpy as np
from matplotlib.colors import to_rgba

from raycmax.common.arrays import Floats
from raycmax.driver.reports.backdrop import bounds, cells_in, grown
from raycmax.driver.reports.drawing import Axis, Bitmap, Figure, Layer, Panel, paletted
from raycmax.driver.reports.logged_run import OBSERVED, START, LoggedRun
from raycmax.driver.reports.pens import BLUE, FAINT, PENS, WALL, YELLOW, Pen
from raycmax.driver.ros.mask import Mask, cells_of, mask_of
from raycmax.driver.storage.floor_file import read_floor

_SHADES = {"": "#ffffff", "unknown": FAINT, "mapped wall": WALL, "kept out": YELLOW}
_MOST_PIXELS, _MOST_POINTS = 1400, 50_000
_BORDER = 1.0
"""Metres around what was driven and sensed."""


def default_mask(run: LoggedRun) -> Mask | None:
    """What `export` would write, for a run that has sensed something on a map in metres."""
    if not len(run.sensed) or run.sensed.shape[1] != 2 or (run.steps and run.positions.shape[2] < 2):
        return None
    floor = read_floor(run.path)
    if not floor and (cells := cells_of(run.path)):  # of an older folder, or of a user's own model
        floor = replace(cells, walls=cells.unknown)
    return mask_of(run.path, floor) if floor else None


def mask_figure(run: LoggedRun) -> Figure:
    if not (mask := default_mask(run)):
        return []
    steps = run.positions[:, [START, OBSERVED], :2] if run.steps else np.empty((0, 2, 2))
    radius, area = mask.floor.robot_radius, mask.kept_out.sum() * mask.floor.pixels.cell_size**2
    window = grown(bounds(np.vstack([mask.sensed, steps.reshape(-1, 2)])), _BORDER + radius)
    robot = f"a robot of radius {radius:.2f} m" if radius else "a robot with no size"
    title = f"{len(mask.sensed):,} sensed points; {area:,.2f} m² kept out, for {robot}"
    layers = [
        Layer(Pen("line", BLUE, 1.6, "driven"), np.unique(steps, axis=0)),
        Layer.at(PENS["sensed"], mask.sensed[:: math.ceil(len(mask.sensed) / _MOST_POINTS)]),
    ]
    across, up = Axis("x (m)", *window[:, 0]), Axis("y (m)", *window[:, 1])
    return [Panel(title, across, up, layers, _pixels(mask, window), to_scale=True)]


def _pixels(mask: Mask, window: Floats) -> list[Bitmap]:
    """Where pixels are merged, what is kept out shows before walls, and those before the rest."""
    floor, pixels = mask.floor, mask.floor.pixels
    rows, columns, corner = cells_in(pixels, window)
    layers = [each[rows, columns] for each in (floor.walls, mask.kept_out, floor.unknown)]
    if not (kinds := np.select(layers, np.array([2, 3, 1], np.uint8))).size:
        return []
    stride = math.ceil(max(kinds.shape) / _MOST_PIXELS)
    for axis in (0, 1):
        kinds = np.maximum.reduceat(kinds, np.arange(0, kinds.shape[axis], stride), axis)
    size = [pixels.cell_size * stride * count for count in kinds.shape[::-1]]
    pens = [Pen("box", shade, 0, name) for name, shade in _SHADES.items()]
    return [Bitmap(paletted(kinds, map(to_rgba, _SHADES.values())), corner, size, pixels.yaw, pens)]
