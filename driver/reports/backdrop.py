"""The model's map and obstacles behind the routes, and the part of the plane that is shown."""

import math

import numpy as np
from matplotlib.colors import to_rgba
from PIL import Image

from raycmax.common.arrays import Floats
from raycmax.driver.reports.drawing import Axis, Bitmap, Layer, Panel, paletted, turned
from raycmax.driver.reports.pens import PENS, WALL
from raycmax.driver.reports.view import TIME, View
from raycmax.planner.model.raster import Raster
from raycmax.planner.model.scenery import Scenery

_MOST_PIXELS = 1200
_LEAST_CELLS = 24  # enough of the surroundings to recognise the place


def window_of(view: View, points: Floats) -> Floats:
    """(P, 2) points that must show -> (2, 2), the lowest and the highest corner of what is shown."""
    window = bounds(points)
    scenery, size = view.run.scenery, np.ptp(window, axis=0)
    if view.shows_map:
        reach = max(size.max(), _LEAST_CELLS * scenery.cell_size)
        whole = bounds(np.vstack([_mapped_area(scenery), window]))
        if np.ptp(whole, axis=0).max() <= 2.5 * reach:
            return whole
        return grown(window, (1.3 * reach - size) / 2)
    if view.across != TIME and len(view.boxes):
        near = grown(window, size.max() / 2)
        window = bounds(np.vstack([window, view.boxes[:, :, view.plane].reshape(-1, 2).clip(*near)]))
        size = np.ptp(window, axis=0)
    if view.to_scale:
        size[:] = size.max()
    return grown(window, np.where(size > 0, 0.08 * size, 1.0))


def close_up(view: View, window: Floats, points: Floats) -> Floats:
    """The part of `window` around `points` (P, 2), of the same shape, where a map's cells are too small
    for single moves to be seen. Otherwise `window` itself."""
    size, cell = np.ptp(window, axis=0), view.run.scenery.cell_size
    if not (view.shows_map and len(points)) or size.max() <= 2 * _LEAST_CELLS * cell:
        return window
    around = bounds(points)
    share = max(1.15 * (np.ptp(around, axis=0) / size).max(), _LEAST_CELLS * cell / size.max())
    if share > 0.7:
        return window
    low = (around.mean(axis=0) - share * size / 2).clip(window[0], window[1] - share * size)
    return np.array([low, low + share * size])


def backdrop(view: View, window: Floats, title: str = "", pixels: int = _MOST_PIXELS) -> Panel:
    scenery, boxes = (
        view.run.scenery,
        view.boxes[:, :, view.plane] if len(view.boxes) else np.empty((0, 2, 2)),
    )
    if view.across == TIME:
        boxes[:, :, 0] = window[:, 0]
    across, up = (
        Axis(view.name(axis), low, high, not (values % 1).any())
        for axis, (low, high), values in zip(view.plane, window.T.tolist(), view.positions().T, strict=True)
    )
    return Panel(
        ", ".join(filter(None, (title, view.title))),
        across,
        up,
        [Layer(PENS["boxes"], boxes)],
        walls(scenery, window, pixels) if view.shows_map else [],
        view.to_scale,
        bool(scenery.y_down and view.up == 1),
    )


def walls(scenery: Scenery, window: Floats, pixels: int = _MOST_PIXELS) -> list[Bitmap]:
    """Only the cells in the window, and no more of them than can be seen: a map may have 10⁸."""
    free = np.asarray(scenery.free)
    rows, columns, corner = cells_in(scenery.cells, window)
    if not (part := free[rows, columns]).size:
        return []
    shades = Image.fromarray(part * np.uint8(255)).reduce(math.ceil(max(part.shape) / pixels))
    image = paletted(np.asarray(shades), np.linspace(to_rgba(WALL), (1, 1, 1, 1), 256))
    size = scenery.cell_size * np.array(part.shape[::-1])
    return [Bitmap(image, corner, size.tolist(), scenery.yaw, [PENS["walls"]] * (not part.all()))]


def cells_in(cells: Raster, window: Floats) -> tuple[slice, slice, list[float]]:
    """The rows and the columns that it shows, and where their first corner lies."""
    found = bounds(cells.in_cells(corners(window)))
    left, bottom = np.floor(found[0]).clip(0, cells.shape[::-1]).astype(int)
    right, top = np.ceil(found[1]).clip(0, cells.shape[::-1]).astype(int)
    corner = cells.corner + turned(cells.cell_size * np.array([left, bottom]), cells.yaw)
    return slice(bottom, top), slice(left, right), corner.tolist()


def _mapped_area(scenery: Scenery) -> Floats:
    """(4, 2) corners around the free cells and their walls. Saved maps have wide unknown borders."""
    free = np.asarray(scenery.free)
    spans = [np.flatnonzero(free.any(axis=axis) | ~free.any())[[0, -1]] for axis in (0, 1)]
    cells = np.transpose(spans) + np.array([[0.0], [1.0]])
    cells = grown(cells, np.ceil(0.02 * np.ptp(cells, axis=0).max())).clip(0, free.shape[::-1])
    return np.asarray(scenery.corner + turned(scenery.cell_size * corners(cells), scenery.yaw))


def bounds(points: Floats) -> Floats:
    """(P, 2) -> (2, 2), without the numbers that are not known."""
    return np.array([np.nanmin(points, axis=0), np.nanmax(points, axis=0)])


def grown(window: Floats, margins: Floats | float) -> Floats:
    return np.array([window[0] - margins, window[1] + margins])


def corners(window: Floats) -> Floats:
    """(2, 2) -> (5, 2) once round it."""
    return np.asarray(window[[[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]], [0, 1]])
