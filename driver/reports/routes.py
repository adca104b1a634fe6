"""The picture of a run: its first and last routes, and where the model was wrong."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from raycmax.driver.reports import style
from raycmax.driver.reports.backdrop import draw_backdrop, window_of
from raycmax.driver.reports.logged_run import OBSERVED, PREDICTED, START, LoggedRun
from raycmax.driver.reports.view import TIME, View, views_of
from raycmax.planner.arrays import Floats, Ints

MOST_ARROWS = 200
_MOST_TRAILS = 20_000
_TRAIL = "#cfd6dd"
_ROUTE_LOOKS = ((style.BLUE, 1.8), (style.ORANGE, 3.6))
"""Of the last and the first route. The first is wider, so that it shows where the last lies on it."""


def routes_figure(run: LoggedRun) -> Figure:
    """A row of two panels for each view. The run has at least one step."""
    views = views_of(run)
    windows = [window_of(view) for view in views]
    height = sum(_panel_height(view, window) for view, window in zip(views, windows, strict=True))
    figure, panels = style.new_figure(height + 0.5, len(views), 2)
    for view, window, left, right in zip(views, windows, panels[::2], panels[1::2], strict=True):
        positions = view.positions()
        for panel, title in ((left, "Routes"), (right, "Where the model was wrong")):
            draw_backdrop(panel, view, window)
            full_title = f"{title}, {view.title}" if view.title else title
            style.label(panel, view.name(view.across), view.name(view.up), full_title)
            for axis, whole in zip(
                (panel.xaxis, panel.yaxis), ~(positions % 1).any(axis=(0, 1)), strict=True
            ):
                if whole:
                    axis.set_major_locator(style.whole_ticks())
        entries = _draw_routes(left, view, positions) + _draw_mistakes(right, positions, run)
        left.scatter(*np.unique(positions[run.wrong, START], axis=0).T, s=9, c=style.RED, lw=0, zorder=4)
    style.add_legend(figure, entries)
    return figure


def _panel_height(view: View, window: Floats) -> float:
    width, height = np.ptp(window, axis=0)
    shape = np.clip(height / width, 0.3, 1.3) if view.to_scale else 0.75
    return float(shape * (style.WIDTH / 2 - 0.7) + 0.8)


def shown_repetitions(run: LoggedRun) -> list[int]:
    """The first and the last with a step. An unfinished one counts only while fewer than two have ended."""
    begun = np.unique(run.repetition_of)
    ended = begun[begun < len(run.repetitions)]
    return sorted(set((ended if len(ended) > 1 else begun)[[0, -1]].tolist()))


def _draw_routes(panel: Axes, view: View, positions: Floats) -> list[tuple[Artist, str]]:
    run, entries, ends = view.run, [], {}
    for index, (colour, width) in zip(shown_repetitions(run)[::-1], _ROUTE_LOOKS, strict=False):
        route = positions[run.repetition_of == index]
        _draw_steps(panel, route, colour, width, layer=3 - width / 10)
        entries.append((Line2D([], [], color=colour, lw=width), _route_name(run, index)))
        (ends["start"],) = panel.plot(
            *route[0, START], "o", ms=8, mfc="white", mec=style.INK, mew=1.8, zorder=5
        )
        if (goal := _goal(view, index, route[-1, OBSERVED])) is not None:
            (ends["goal"],) = panel.plot(*goal, "*", ms=16, mfc=style.GREEN, mec="white", zorder=5)
    return [*entries[::-1], *((marker, name) for name, marker in ends.items())]


def _route_name(run: LoggedRun, index: int) -> str:
    if index >= len(run.repetitions):
        return f"repetition {index + 1}: unfinished"
    done = run.repetitions[index]
    return f"repetition {index + 1}: cost {done.cost:,.5g}" + f", {done.outcome}" * (done.outcome != "goal")


def _goal(view: View, index: int, end: Floats) -> Floats | None:
    """Where the repetition reached its goal, or else the goal itself if that has a state's axes."""
    run, goal = view.run, view.run.goals.get(index, [])
    if index < len(run.repetitions) and run.repetitions[index].outcome == "goal":
        return end
    if run.in_workspace or len(goal) != run.positions.shape[2]:
        return None
    return np.array([end[0] if view.across == TIME else goal[view.across], goal[view.up]])


def _draw_steps(panel: Axes, steps: Floats, colour: str, width: float, layer: float) -> None:
    """Each step is a line of its own, so nothing is drawn across a gap in the log."""
    lines = np.unique(steps[:, [START, OBSERVED]], axis=0)
    panel.add_collection(
        LineCollection(list(lines), colors=colour, linewidths=width, capstyle="round", zorder=layer),
        autolim=False,
    )


def _draw_mistakes(panel: Axes, positions: Floats, run: LoggedRun) -> list[tuple[Artist, str]]:
    _draw_steps(panel, positions[:: -(-len(positions) // _MOST_TRAILS)], _TRAIL, 1.0, layer=2)
    entries: list[tuple[Artist, str]] = [(Line2D([], [], color=_TRAIL), "all routes")]
    if not run.wrong.any():
        return entries
    places, counts = _counted(positions[run.wrong, START])
    sizes = 12 + 70 * np.sqrt((counts - 1) / max(counts.max() - 1, 4))
    panel.scatter(*places.T, s=sizes, c=style.RED, alpha=0.55, lw=0, zorder=3)
    entries.append(
        (Line2D([], [], color=style.RED, marker="o", alpha=0.6, ls=""), "wrong here (larger: more often)")
    )
    moves = _counted(positions[run.wrong])[0][:MOST_ARROWS]
    for end, colour, name in (
        (PREDICTED, style.INK, "predicted move"),
        (OBSERVED, style.RED, "observed move"),
    ):
        arrows = np.hstack([moves[:, START], moves[:, end] - moves[:, START]])
        if len(arrows := arrows[arrows[:, 2:].any(axis=1)]):
            panel.quiver(
                *arrows.T,
                color=colour,
                angles="xy",
                scale_units="xy",
                scale=1,
                width=0.003,
                headwidth=4,
                zorder=4,
            )
            entries.append((Line2D([], [], color=colour, marker="$→$", ms=14, mew=0.2, ls=""), name))
    return entries


def _counted(rows: Floats) -> tuple[Floats, Ints]:
    """The distinct rows and their counts, the most frequent first."""
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return distinct[order], counts[order]
