"""Costs, times and losses as figures."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogFormatter

from raycmax.common.arrays import Floats
from raycmax.driver.reports import style
from raycmax.driver.reports.logged_run import LoggedRun

TIME_PARTS = {"search": style.BLUE, "learning": style.ORANGE, "the world and the rest": "#aab4be"}
_MOST_DOTS = 80
_MOST_BARS = 60
_LOSS_POINTS = 400
_LOG_FROM_RATIO = 20  # beyond it, a few large values would flatten all the others


def cost_figure(runs: Sequence[LoggedRun], names: Sequence[str]) -> Figure:
    figure, (panel,) = style.new_figure(3.6 + 0.2 * (len(runs) // 3))
    optima = [run.optima for run in runs if run.repetitions]
    longest = max(optima, key=len)
    shared = all(np.allclose(own, longest[: len(own)], equal_nan=True) for own in optima)
    entries: list[tuple[Artist, str]] = []
    for index, (run, name) in enumerate(zip(runs, names, strict=True)):
        numbers, colour = np.arange(len(run.costs)) + 1, style.colour(index)
        few = len(numbers) <= _MOST_DOTS
        (line,) = panel.plot(
            numbers, run.costs, ".-" if few else "-", color=colour, lw=1.8 if few else 1, ms=8
        )
        entries.append((line, style.drawable(name)))
        failed = ~run.reached
        panel.plot(numbers[failed], run.costs[failed], "X", color=style.RED, mec="white", ms=10 if few else 6)
        if not shared:
            _draw_optima(panel, run.optima, colour)
    if shared:
        _draw_optima(panel, longest, style.INK)
    if any(np.isfinite(own).any() for own in optima):
        entries.append((Line2D([], [], color=style.INK, ls="--", lw=1.1), "real optimum"))
    if not all(run.reached.all() for run in runs):
        entries.append((Line2D([], [], color=style.RED, marker="X", ls=""), "did not reach the goal"))
    costs = np.concatenate([run.costs for run in runs])
    logarithmic = costs.min() > 0 and costs.max() > _LOG_FROM_RATIO * np.median(costs)
    if logarithmic:
        panel.set_yscale("log")
        panel.yaxis.set_major_formatter("{x:,g}")
        panel.yaxis.set_minor_formatter(LogFormatter())
    panel.xaxis.set_major_locator(style.whole_ticks())
    panel.set_xlim(0.5, len(longest) + 0.5)
    style.label(panel, "repetition", "cost (logarithmic)" if logarithmic else "cost")
    style.add_legend(figure, entries, columns=3)
    return figure


def _draw_optima(panel: Axes, optima: Floats, colour: str) -> None:
    """A level for each repetition, since the task may change from one to the next."""
    edges = np.repeat(np.arange(len(optima) + 1) + 0.5, 2)[1:-1]
    panel.plot(edges, np.repeat(optima, 2), color=colour, ls="--", lw=1.1, zorder=1.5)


def time_figure(runs: Sequence[LoggedRun], names: Sequence[str]) -> Figure:
    """One run's repetitions, or the totals of several runs."""
    figure, (panel,) = style.new_figure(2.8 if len(runs) == 1 else 1.2 + 0.4 * len(runs))
    if len(runs) == 1:
        seconds = runs[0].seconds
        numbers, size = (
            _bin_means(np.arange(1, len(seconds) + 1, dtype=float), _MOST_BARS),
            -(-len(seconds) // _MOST_BARS),
        )
        parts = _bin_means(seconds, _MOST_BARS)
        for part, end, colour in zip(parts.T, parts.cumsum(axis=1).T, TIME_PARTS.values(), strict=True):
            panel.bar(numbers, part, 0.8 * size, end - part, color=colour)
        panel.xaxis.set_major_locator(style.whole_ticks())
        panel.set_xlim(0.5, len(seconds) + 0.5)
        style.label(panel, "repetition", "seconds" if size == 1 else f"seconds (means of {size})")
    else:
        rows, parts = np.arange(len(runs)), np.array([run.seconds.sum(axis=0) for run in runs])
        for part, end, colour in zip(parts.T, parts.cumsum(axis=1).T, TIME_PARTS.values(), strict=True):
            panel.barh(rows, part, 0.6, end - part, color=colour)
        panel.set_yticks(rows, [style.drawable(name) for name in names], **style.LITERAL)
        panel.invert_yaxis()
        panel.grid(visible=False)
        style.label(panel, "seconds", "")
    panel.use_sticky_edges = False  # or a part of no size would pin the axis to the bar's end
    panel.set(**{"ylim" if len(runs) == 1 else "xlim": (0, None)})
    style.add_legend(figure, [(Patch(color=colour), name) for name, colour in TIME_PARTS.items()])
    return figure


def loss_figure(run: LoggedRun) -> Figure:
    figure, panels = style.new_figure(2.6, columns=len(run.losses))
    for panel, (name, points) in zip(panels, run.losses.items(), strict=True):
        finite = points[np.isfinite(points[:, 1])]
        steps, losses = _bin_means(finite, _LOSS_POINTS).T
        panel.plot(steps, losses, ".-" if len(steps) == 1 else "-", color=style.BLUE, lw=1.2)
        if len(losses) and 0 < _LOG_FROM_RATIO * losses.min() < losses.max():
            panel.set_yscale("log")
        panel.xaxis.set_major_locator(style.whole_ticks())
        left_out = f" ({len(points) - len(finite):,} not finite)" if len(finite) < len(points) else ""
        style.label(panel, "real step", "loss", style.drawable(name) + left_out)
    return figure


def _bin_means(rows: Floats, most: int) -> Floats:
    """The means of neighbouring rows, so that there are at most `most`."""
    if len(rows) <= most:
        return rows
    size = -(-len(rows) // most)
    return np.array([rows[start : start + size].mean(axis=0) for start in range(0, len(rows), size)])
