"""The model's map and obstacles behind the routes, and the part of the plane that is shown."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D
from PIL import Image

from raycmax.common.arrays import Floats
from raycmax.driver.reports import style
from raycmax.driver.reports.view import TIME, View
from raycmax.planner.model.scenery import Scenery

_MOST_PIXELS = 1200
_LEAST_CELLS = 24  # enough of the surroundings to recognise the place
_SHADES = LinearSegmentedColormap.from_list("free", [style.WALL, "white"])


def window_of(view: View, points: Floats) -> Floats:
    """(P, 2) points that must show -> (2, 2), the lowest and the highest corner of what is shown."""
    window = _bounds(points)
    scenery, size = view.run.scenery, np.ptp(window, axis=0)
    if view.shows_map:
        reach = max(size.max(), _LEAST_CELLS * scenery.cell_size)
        whole = _bounds(np.vstack([_mapped_area(scenery), window]))
        if np.ptp(whole, axis=0).max() <= 2.5 * reach:
            return whole
        return _grown(window, (1.3 * reach - size) / 2)
    if view.across != TIME and len(view.boxes):
        near = _grown(window, np.full(2, size.max() / 2))
        corners = view.boxes[:, :, [view.across, view.up]].reshape(-1, 2)
        window = _bounds(np.vstack([window, corners.clip(*near)]))
        size = np.ptp(window, axis=0)
    if view.to_scale:
        size[:] = size.max()
    return _grown(window, np.where(size > 0, 0.08 * size, 1.0))


def close_up(view: View, window: Floats, points: Floats) -> Floats:
    """The part of `window` around `points` (P, 2), of the same shape, where a map's cells are too small
    for single moves to be seen. Otherwise `window` itself."""
    size, cell = np.ptp(window, axis=0), view.run.scenery.cell_size
    if not (view.shows_map and len(points)) or size.max() <= 2 * _LEAST_CELLS * cell:
        return window
    bounds = _bounds(points)
    share = max(1.15 * (np.ptp(bounds, axis=0) / size).max(), _LEAST_CELLS * cell / size.max())
    if share > 0.7:
        return window
    low = (bounds.mean(axis=0) - share * size / 2).clip(window[0], window[1] - share * size)
    return np.array([low, low + share * size])


def draw_backdrop(panel: Axes, view: View, window: Floats) -> None:
    scenery = view.run.scenery
    panel.grid(visible=False)
    panel.spines[:].set_visible(True)
    if view.shows_map:
        draw_map(panel, scenery, window)
    for box in view.boxes:
        left, right = window[:, 0] if view.across == TIME else box[:, view.across]
        bottom, top = box[:, view.up]
        panel.add_patch(Rectangle((left, bottom), right - left, top - bottom, fc="#c5ccd3", ec=style.WALL))
    panel.set_xlim(*window[:, 0])
    panel.set_ylim(*window[:: -1 if scenery.y_down and view.up == 1 else 1, 1])
    panel.set_aspect("equal" if view.to_scale else "auto")


def map_part(
    scenery: Scenery, window: Floats, most_pixels: int
) -> tuple[Image.Image, tuple[int, int, int, int]] | None:
    """Only the cells in the window, and no more of them than can be seen: a map may have 10⁸.

    Returns how free they are, from 0 to 255, and their left, right, bottom and top edges in cells.
    """
    free, placement = np.asarray(scenery.free), _placement(scenery)
    cells = _bounds(placement.inverted().transform(_corners(window)))
    left, bottom = np.floor(cells[0]).clip(0, free.shape[::-1]).astype(int)
    right, top = np.ceil(cells[1]).clip(0, free.shape[::-1]).astype(int)
    if not (part := free[bottom:top, left:right]).size:
        return None
    shades = Image.fromarray(part * np.uint8(255)).reduce(math.ceil(max(part.shape) / most_pixels))
    return shades, (int(left), int(right), int(bottom), int(top))


def draw_map(panel: Axes, scenery: Scenery, window: Floats) -> None:
    panel.set_facecolor(style.FAINT)  # beyond the map's edge
    if not (part := map_part(scenery, window, _MOST_PIXELS)):
        return
    shades, extent = part
    panel.imshow(
        np.asarray(shades),
        cmap=_SHADES,
        vmin=0,
        vmax=255,
        origin="lower",
        extent=extent,
        interpolation="nearest" if max(shades.size) < _MOST_PIXELS / 3 else "hanning",
        transform=_placement(scenery) + panel.transData,
    )


def _placement(scenery: Scenery) -> Affine2D:
    """From cells to positions."""
    return Affine2D().scale(scenery.cell_size).rotate(scenery.yaw).translate(*scenery.corner)


def _mapped_area(scenery: Scenery) -> Floats:
    """(4, 2) corners around the free cells and their walls. Saved maps have wide unknown borders."""
    free = np.asarray(scenery.free)
    spans = [np.flatnonzero(free.any(axis=axis) | ~free.any())[[0, -1]] for axis in (0, 1)]
    cells = np.transpose(spans) + np.array([[0.0], [1.0]])
    cells = _grown(cells, np.ceil(np.full(2, 0.02 * np.ptp(cells, axis=0).max()))).clip(0, free.shape[::-1])
    return np.asarray(_placement(scenery).transform(_corners(cells)))


def _bounds(points: Floats) -> Floats:
    return np.array([points.min(axis=0), points.max(axis=0)])


def _grown(bounds: Floats, margins: Floats) -> Floats:
    return np.array([bounds[0] - margins, bounds[1] + margins])


def _corners(bounds: Floats) -> Floats:
    return np.array([(x, y) for x in bounds[:, 0] for y in bounds[:, 1]])
