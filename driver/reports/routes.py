"""The picture of a run: its first and last routes, and where the model was wrong."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from raycmax.common.arrays import Floats, Ints
from raycmax.driver.reports import style
from raycmax.driver.reports.backdrop import close_up, draw_backdrop, window_of
from raycmax.driver.reports.largest import is_scattered, marked
from raycmax.driver.reports.logged_run import OBSERVED, PREDICTED, START, LoggedRun
from raycmax.driver.reports.tables import number
from raycmax.driver.reports.view import TIME, View, views_of

MOST_ARROWS = 200
_MOST_TRAILS = 20_000
_SHORTEST_ARROW = 0.016  # of the panel; a shorter one is a blot
ARROW_LOOK: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.003, "zorder": 4}
_TRAIL = "#cfd6dd"
_ROUTE_LOOKS = (("#f7bf4f", 4.2), (style.BLUE, 1.8))
"""Of the first and the last route. The first is wider, so that it shows where the last lies on it."""


def routes_figure(run: LoggedRun) -> Figure:
    """A row of two panels for each view. The run has at least one step."""
    views = views_of(run)
    windows = [window_of(view, _points_to_show(view)) for view in views]
    height = sum(panel_height(view, window) for view, window in zip(views, windows, strict=True))
    figure, panels = style.new_figure(height + 0.7, len(views), 2)
    entries: dict[str, Artist] = {}
    for view, window, left, right in zip(views, windows, panels[::2], panels[1::2], strict=True):
        detail = close_up(view, window, view.positions()[marked(run)].reshape(-1, 2))
        prepare(left, view, window, "Routes")
        prepare(right, view, detail, "Where the model was wrong" + " (close-up)" * (detail is not window))
        if detail is not window:
            (x, y), size = detail[0], np.ptp(detail, axis=0)
            left.add_patch(Rectangle((x, y), *size, fill=False, ec=style.RED, ls=":"))
        entries |= _draw_routes(left, view) | _draw_mistakes(right, view, detail)
    style.add_legend(figure, [(handle, name) for name, handle in entries.items()])
    return figure


def _points_to_show(view: View) -> Floats:
    goals = [_goal(view, index) for index in shown_repetitions(view.run)]
    return np.vstack([view.positions().reshape(-1, 2), *(goal for goal in goals if goal is not None)])


def prepare(panel: Axes, view: View, window: Floats, title: str) -> None:
    draw_backdrop(panel, view, window)
    style.label(
        panel, view.name(view.across), view.name(view.up), ", ".join(filter(None, (title, view.title)))
    )
    for axis, values in zip((panel.xaxis, panel.yaxis), view.positions().T, strict=True):
        if not (values % 1).any():
            axis.set_major_locator(style.whole_ticks())


def panel_height(view: View, window: Floats) -> float:
    width, height = np.ptp(window, axis=0)
    shape = np.clip(height / width, 0.3, 1.3) if view.to_scale else 0.75
    return float(shape * (style.WIDTH / 2 - 0.7) + 0.8)


def shown_repetitions(run: LoggedRun) -> list[int]:
    """The first and the last with a step. An unfinished one counts only while fewer than two have ended."""
    begun = np.unique(run.repetition_of)
    ended = begun[begun < len(run.repetitions)]
    return sorted(set((ended if len(ended) > 1 else begun)[[0, -1]].tolist()))


def _draw_routes(panel: Axes, view: View) -> dict[str, Artist]:
    """Returns the legend's entries."""
    run, positions, shown = view.run, view.positions(), shown_repetitions(view.run)
    lines: dict[str, Artist] = {}
    ends: dict[str, Artist] = {}
    for index, (colour, width) in zip(shown, _ROUTE_LOOKS[-len(shown) :], strict=True):
        route = positions[run.repetition_of == index]
        _draw_steps(panel, route, colour, width)
        lines[_route_name(run, index)] = Line2D([], [], color=colour, lw=width)
        (ends["start"],) = panel.plot(
            *route[0, START], "o", ms=8, mfc="white", mec=style.INK, mew=1.8, zorder=5
        )
        if (goal := _goal(view, index)) is not None:
            (ends["goal"],) = panel.plot(*goal, "*", ms=16, mfc=style.GREEN, mec="white", zorder=5)
    places = np.unique(positions[marked(run), START], axis=0)
    panel.scatter(places[:, 0], places[:, 1], s=10, c=style.RED, lw=0, zorder=4)
    if len(bumps := np.unique(positions[run.collided, OBSERVED], axis=0)):
        (ends["collision"],) = panel.plot(*bumps.T, "x", ms=5, color=style.INK, zorder=4)
    return lines | ends


def _route_name(run: LoggedRun, index: int) -> str:
    if index >= len(run.repetitions):
        return f"repetition {index + 1}: unfinished"
    done = run.repetitions[index]
    return f"repetition {index + 1}: cost {number(done.cost)}" + f", {done.outcome}" * (
        done.outcome != "goal"
    )


def _goal(view: View, index: int) -> Floats | None:
    """Where the repetition reached its goal, or else the goal itself if that has a state's axes."""
    run, goal = view.run, view.run.goals.get(index, [])
    end: Floats = view.positions()[run.repetition_of == index][-1, OBSERVED]
    if index < len(run.repetitions) and run.repetitions[index].outcome == "goal":
        return end
    if run.in_workspace or len(goal) != run.positions.shape[2]:
        return None
    return np.array([end[0] if view.across == TIME else goal[view.across], goal[view.up]])


def _draw_steps(panel: Axes, steps: Floats, colour: str, width: float) -> None:
    """Each step is a line of its own, so nothing is drawn across a gap in the log."""
    lines = np.unique(steps[:, [START, OBSERVED]], axis=0)
    panel.add_collection(
        LineCollection(list(lines), colors=colour, linewidths=width, capstyle="round", zorder=2),
        autolim=False,
    )


def draw_trails(panel: Axes, view: View) -> dict[str, Artist]:
    """Returns the legend's entries."""
    positions = view.positions()
    _draw_steps(panel, positions[:: -(-len(positions) // _MOST_TRAILS)], _TRAIL, 1.0)
    return {"all routes": Line2D([], [], color=_TRAIL)}


def _draw_mistakes(panel: Axes, view: View, window: Floats) -> dict[str, Artist]:
    """Returns the legend's entries."""
    entries = draw_trails(panel, view)
    if not len(wrong := view.positions()[marked(view.run)]):
        return entries
    places, counts = _counted(wrong[:, START])
    sizes = 14 + 60 * np.sqrt((counts - 1) / max(counts.max() - 1, 4))
    panel.scatter(places[:, 0], places[:, 1], s=sizes, c=style.RED, alpha=0.6, lw=0, zorder=3)
    mark = "the largest errors" if is_scattered(view.run) else "wrong here (larger: more often)"
    entries[mark] = Line2D([], [], color=style.RED, marker="o", alpha=0.6, ls="")
    moves = _counted(wrong)[0][:MOST_ARROWS]
    for end, colour, name in ((PREDICTED, style.INK, "predicted"), (OBSERVED, style.RED, "observed")):
        offsets = moves[:, end] - moves[:, START]
        legible = np.linalg.norm(offsets / np.ptp(window, axis=0), axis=1) >= _SHORTEST_ARROW
        if legible.any():
            panel.quiver(*moves[legible, START].T, *offsets[legible].T, color=colour, **ARROW_LOOK)
            entries[f"{name} move"] = Line2D([], [], color=colour, marker="$→$", ms=14, mew=0.2, ls="")
    return entries


def _counted(rows: Floats) -> tuple[Floats, Ints]:
    """The distinct rows and their counts, the most frequent first."""
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return distinct[order], counts[order]
