"""The picture of what the agent has learned: obstacles, and the dynamics residual."""

from dataclasses import replace

import numpy as np
from matplotlib.colors import to_rgba

from raycmax.common.arrays import Floats
from raycmax.driver.reports import routes
from raycmax.driver.reports.backdrop import backdrop, close_up, window_of
from raycmax.driver.reports.drawing import Bitmap, Figure, Layer, Panel, paletted
from raycmax.driver.reports.logged_run import LoggedRun
from raycmax.driver.reports.pens import PENS, RED, Pen
from raycmax.driver.reports.view import TIME, View, views_of

_LONG_ARROW = 0.05  # of the panel
_MAGNIFICATIONS = np.array([1, 2, 5, 10, 20, 50, 100])
_SEEN = 0.05
"""The least chance that a close-up includes."""


def learned_figure(run: LoggedRun) -> Figure:
    """Up to two panels for each view."""
    panels = []
    for view in views_of(run) if run.steps else ():
        if view.across != TIME:
            window = window_of(view, view.points())
            panels += [*_obstacles(view, window), *_residual(view, window)]
    return panels


def magnification(offsets: Floats, window: Floats) -> int:
    """For corrections (N, 2). They are a small share of one step, and would be lost on a map."""
    long = np.quantile(np.linalg.norm(offsets / np.ptp(window, axis=0), axis=1), 0.9)
    return int(_MAGNIFICATIONS[_MAGNIFICATIONS * long <= _LONG_ARROW].max(initial=1))


def _in_plane(view: View, points: Floats) -> Floats:
    """(N, ..., 2), or none unless they are in the coordinates of the log."""
    fit = len(points) and points.shape[-1] == view.run.positions.shape[2]
    return points[..., view.plane] if fit else np.empty((0, 2))


def _obstacles(view: View, window: Floats) -> list[Panel]:
    picture, contacts = view.run.picture, _in_plane(view, view.run.picture.contacts)
    if not len(points := np.vstack([contacts, view.sensed()])):
        return []
    shading = []
    if len(contacts) and picture.chances.size and sorted(picture.plane) == sorted(view.plane):
        same = picture.plane.tolist() == view.plane
        chances, area = (
            (picture.chances, picture.window) if same else (picture.chances.T, picture.window[:, ::-1])
        )
        size = np.ptp(area, axis=0)
        points = np.vstack([points, area[0] + size * (np.argwhere(chances > _SEEN) / chances.shape)[:, ::-1]])
        image = paletted(255 * chances.clip(0, 1), np.linspace(to_rgba(RED, 0), to_rgba(RED, 0.85), 256))
        meaning = Pen("box", RED + "99", 0, "chance of a collision")
        shading = [Bitmap(image, area[0].tolist(), size.tolist(), 0.0, [meaning])]
    detail = close_up(view, window, points)
    panel = backdrop(view, detail, "Obstacles that the model lacks" + " (close-up)" * (detail is not window))
    met = Layer.at(PENS["collision"].named("stopped or cut short"), contacts)
    return [
        replace(panel, bitmaps=[*panel.bitmaps, *shading]).adding(
            routes.trails(view), routes.sensed(view), met
        )
    ]


def _residual(view: View, window: Floats) -> list[Panel]:
    if not len(arrows := _in_plane(view, view.run.picture.arrows)):
        return []
    tails, offsets = arrows[:, 0], arrows[:, 1] - arrows[:, 0]
    factor = magnification(offsets, window)
    pen = PENS["residual"].named("correction" + f", {factor} times enlarged" * (factor > 1))
    enlarged = Layer(pen, np.stack([tails, tails + factor * offsets], axis=1))
    return [backdrop(view, window, "Dynamics residual").adding(routes.trails(view), enlarged)]
