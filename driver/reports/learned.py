"""The picture of what the agent has learned: obstacles, and the dynamics residual."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from raycmax.common.arrays import Floats
from raycmax.driver.reports import routes, style
from raycmax.driver.reports.backdrop import close_up, window_of
from raycmax.driver.reports.logged_run import LoggedRun
from raycmax.driver.reports.view import TIME, View, views_of

_CHANCES = LinearSegmentedColormap.from_list("chance", [to_rgba(style.RED, 0), to_rgba(style.RED, 0.85)])
_LONG_ARROW = 0.05  # of the panel
_MAGNIFICATIONS = np.array([1, 2, 5, 10, 20, 50, 100])
_SEEN = 0.05
"""The least chance that a close-up includes."""


def has_figure(run: LoggedRun) -> bool:
    return bool(run.steps) and views_of(run)[0].across != TIME and any(_drawable(run))


def _drawable(run: LoggedRun) -> tuple[bool, bool]:
    """Whether there are contacts, and arrows, in the coordinates of the log."""
    contacts, arrows = (
        len(points) > 0 and points.shape[-1] == run.positions.shape[2]
        for points in (run.picture.contacts, run.picture.arrows)
    )
    return contacts, arrows


def learned_figure(run: LoggedRun) -> Figure:
    """A row of two panels for each view, of a run that `has_figure`."""
    views, (contacts, arrows) = views_of(run), _drawable(run)
    windows = [window_of(view, view.positions().reshape(-1, 2)) for view in views]
    height = sum(routes.panel_height(view, window) for view, window in zip(views, windows, strict=True))
    figure, panels = style.new_figure(height + 0.7, len(views), 2)
    entries: dict[str, Artist] = {}
    for view, window, left, right in zip(views, windows, panels[::2], panels[1::2], strict=True):
        detail = close_up(view, window, _obstacle_points(view)) if contacts else window
        remark = " (close-up)" * (detail is not window) if contacts else ": none"
        routes.prepare(left, view, detail, f"Learned obstacles{remark}")
        routes.prepare(right, view, window, "Dynamics residual" + ": none" * (not arrows))
        entries |= routes.draw_trails(left, view) | routes.draw_trails(right, view)
        if contacts:
            entries |= _draw_obstacles(left, view)
        if arrows:
            entries |= _draw_residual(right, view, window)
    style.add_legend(figure, [(handle, name) for name, handle in entries.items()])
    return figure


def _raster(view: View) -> tuple[Floats, Floats] | None:
    """The chances (H, W) and their corners (2, 2), if they lie in the view's plane."""
    picture, plane = view.run.picture, [view.across, view.up]
    if not picture.chances.size or sorted(picture.plane) != sorted(plane):
        return None
    if picture.plane.tolist() == plane:
        return picture.chances, picture.window
    return picture.chances.T, picture.window[:, ::-1]


def _obstacle_points(view: View) -> Floats:
    points = view.run.picture.contacts[:, [view.across, view.up]]
    if raster := _raster(view):
        chances, corners = raster
        shares = (np.argwhere(chances > _SEEN) / chances.shape)[:, ::-1]
        points = np.vstack([points, corners[0] + shares * np.ptp(corners, axis=0)])
    return points


def _draw_obstacles(panel: Axes, view: View) -> dict[str, Artist]:
    """Returns the legend's entries."""
    entries: dict[str, Artist] = {}
    if raster := _raster(view):
        chances, ((left, bottom), (right, top)) = raster
        panel.imshow(
            chances,
            cmap=_CHANCES,
            vmin=0,
            vmax=1,
            origin="lower",
            extent=(left, right, bottom, top),
            aspect=panel.get_aspect(),
            interpolation="bilinear",
            zorder=1,
        )
        entries["chance of a collision"] = Patch(color=style.RED, alpha=0.6, lw=0)
    places = view.run.picture.contacts[:, [view.across, view.up]]
    (entries["stopped or cut short"],) = panel.plot(*places.T, "x", color=style.INK, mew=1.5, zorder=5)
    return entries


def magnification(offsets: Floats, window: Floats) -> int:
    """For corrections (N, 2). They are a small share of one step, and would be lost on a map."""
    long = np.quantile(np.linalg.norm(offsets / np.ptp(window, axis=0), axis=1), 0.9)
    return int(_MAGNIFICATIONS[_MAGNIFICATIONS * long <= _LONG_ARROW].max(initial=1))


def _draw_residual(panel: Axes, view: View, window: Floats) -> dict[str, Artist]:
    """Returns the legend's entries."""
    predicted, corrected = view.run.picture.arrows[:, :, [view.across, view.up]].swapaxes(0, 1)
    offsets = corrected - predicted
    factor = magnification(offsets, window)
    panel.quiver(*predicted.T, *(factor * offsets).T, color=style.BLUE, minlength=0, **routes.ARROW_LOOK)
    name = "correction of the predicted end" + f", {factor} times enlarged" * (factor > 1)
    return {name: Line2D([], [], color=style.BLUE, marker="$→$", ms=14, mew=0.2, ls="")}
