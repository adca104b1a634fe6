"""The picture of a keepout mask on its map, with what was sensed."""

import math
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from raycmax.common.arrays import Floats
from raycmax.driver.reports import style
from raycmax.driver.reports.logged_run import OBSERVED, START, LoggedRun
from raycmax.driver.ros.mask import Mask, cells_of, mask_of
from raycmax.driver.storage.floor_file import read_floor
from raycmax.driver.storage.sensings import blocked_points

_SHADES = {"free": "white", "unknown": style.FAINT, "mapped wall": style.WALL, "kept out": "#f7bf4f"}
_MOST_PIXELS, _MOST_POINTS = 1400, 200_000
_BORDER = 1.0
"""Metres around what was driven and sensed."""


def default_mask(run: LoggedRun) -> Mask | None:
    """What `export` would write, for a run that has sensed something on a map in metres."""
    sensed = blocked_points(run.path)
    if not len(sensed) or sensed.shape[1] != 2 or (run.steps and run.positions.shape[2] < 2):
        return None
    floor = read_floor(run.path)
    if not floor and (cells := cells_of(run.path)):  # of an older folder, or of a user's own model
        floor = replace(cells, walls=cells.unknown)
    return mask_of(run.path, floor) if floor else None


def mask_figure(run: LoggedRun, mask: Mask) -> Figure:
    steps = run.positions[:, [START, OBSERVED], :2] if run.steps else np.empty((0, 2, 2))
    shown = np.vstack([mask.sensed, steps.reshape(-1, 2)])
    border = _BORDER + mask.floor.robot_radius
    window = np.array([shown.min(axis=0) - border, shown.max(axis=0) + border])
    width, height = np.ptp(window, axis=0)
    figure, (panel,) = style.new_figure(float(np.clip(height / width, 0.25, 1.1)) * (style.WIDTH - 0.8) + 1.4)
    _draw_pixels(panel, mask, window)
    panel.add_collection(LineCollection(list(np.unique(steps, axis=0)), colors=style.BLUE, linewidths=1.2))
    points = mask.sensed[:: math.ceil(len(mask.sensed) / _MOST_POINTS)]
    panel.plot(*points.T, ".", ms=2.5, mew=0, color=style.RED)
    panel.set(xlim=window[:, 0], ylim=window[:, 1], aspect="equal", facecolor=style.FAINT)
    panel.grid(visible=False)
    area, radius = mask.kept_out.sum() * mask.floor.pixels.cell_size**2, mask.floor.robot_radius
    robot = f"a robot of radius {radius:.2f} m" if radius else "a robot with no size"
    style.label(
        panel, "x (m)", "y (m)", f"{len(mask.sensed):,} sensed points; {area:,.2f} m² kept out, for {robot}"
    )
    entries = [(Patch(fc=shade, ec=style.MUTED, lw=0.5), name) for name, shade in _SHADES.items()]
    marks = [
        (Line2D([], [], color=style.RED, marker=".", ls=""), "sensed"),
        (Line2D([], [], color=style.BLUE), "driven"),
    ]
    style.add_legend(figure, [*entries[1:], *marks], columns=5)
    return figure


def _draw_pixels(panel: Axes, mask: Mask, window: Floats) -> None:
    """Where pixels are merged, what is kept out shows before walls, and those before the rest."""
    floor, pixels = mask.floor, mask.floor.pixels
    cells = pixels.in_cells(np.array([(x, y) for x in window[:, 0] for y in window[:, 1]]))
    left, bottom = np.floor(cells.min(axis=0)).clip(0, pixels.shape[::-1]).astype(int)
    right, top = np.ceil(cells.max(axis=0)).clip(0, pixels.shape[::-1]).astype(int)
    layers = [each[bottom:top, left:right] for each in (floor.walls, mask.kept_out, floor.unknown)]
    if not (kinds := np.select(layers, np.array([2, 3, 1], np.uint8))).size:
        return
    stride = math.ceil(max(kinds.shape) / _MOST_PIXELS)
    for axis in (0, 1):
        kinds = np.maximum.reduceat(kinds, np.arange(0, kinds.shape[axis], stride), axis)
    placement = Affine2D().scale(pixels.cell_size).rotate(pixels.yaw).translate(*pixels.corner)
    panel.imshow(
        kinds,
        cmap=ListedColormap(list(_SHADES.values())),
        vmin=0,
        vmax=3,
        origin="lower",
        extent=(left, left + stride * kinds.shape[1], bottom, bottom + stride * kinds.shape[0]),
        interpolation="nearest",
        transform=placement + panel.transData,
    )
