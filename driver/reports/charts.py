"""Costs, times, losses and controls as figures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.driver.reports.drawing import Figure, Layer, Panel
from raycmax.driver.reports.logged_run import OBSERVED, START, LoggedRun
from raycmax.driver.reports.pens import BLUE, INK, ORANGE, PENS, RED, Pen, colour
from raycmax.driver.reports.routes import shown_repetitions
from raycmax.driver.reports.view import TIME, views_of

_TIME_PARTS = {"search": BLUE, "learning": ORANGE, "the world and the rest": "#aab4be"}
_MOST_DOTS, _MOST_BARS, _LOSS_POINTS, _CONTROL_POINTS, _MOST_CONTROLS = 80, 60, 400, 2000, 8


def numbered(values: Floats) -> Floats:
    """(N,) -> (N, 2), from 1 on."""
    return np.column_stack([np.arange(1.0, len(values) + 1), values])


def cost_figure(runs: Sequence[LoggedRun], names: Sequence[str]) -> Figure:
    longest = max((run.optima for run in runs), key=len)
    shared = all(np.allclose(run.optima, longest[: len(run.costs)], equal_nan=True) for run in runs)
    optima, lines, failures = [_optima(longest, INK)] * shared, [], []
    for index, (run, name) in enumerate(zip(runs, names, strict=True)):
        points, few = numbered(run.costs), len(run.costs) <= _MOST_DOTS
        lines.append(Layer.through(Pen("line", colour(index), 2.5 if few else 1.3, name), points))
        lines += [Layer.at(Pen("dot", colour(index), 3.5, name), points)] * few
        failures.append(
            Layer.at(Pen("cross", RED, 6 if few else 3, "did not reach the goal"), points[~run.reached])
        )
        optima += [_optima(run.optima, colour(index))] * (not shared)
    return [Panel.chart("", "repetition", "cost", optima + lines + failures)]


def _optima(optima: Floats, shade: str) -> Layer:
    """A level for each repetition, since the task may change from one to the next."""
    edges = numbered(optima)[:, None] + [(-0.5, 0), (0.5, 0)]
    return Layer.through(Pen("dashes", shade, 1.5, "real optimum"), edges.reshape(-1, 2))


def time_figure(runs: Sequence[LoggedRun]) -> Figure:
    """One run's repetitions, or the totals of several runs."""
    several = len(runs) > 1
    seconds = np.array([run.seconds.sum(axis=0) for run in runs]) if several else runs[0].seconds
    size = -(-len(seconds) // _MOST_BARS)
    places, parts = _bin_means(np.arange(1.0, len(seconds) + 1), _MOST_BARS), _bin_means(seconds, _MOST_BARS)
    bars = [
        Layer(
            Pen("box", shade, 0, name),
            np.transpose([(places - 0.4 * size, end - part), (places + 0.4 * size, end)], (2, 0, 1)),
        )
        for (name, shade), part, end in zip(_TIME_PARTS.items(), parts.T, parts.cumsum(axis=1).T, strict=True)
    ]
    across = "run, in the table's order" if several else "repetition"
    panel = Panel.chart("", across, "seconds" + f" (means of {size})" * (size > 1), bars)
    return [replace(panel, up=panel.up._replace(low=0))]


def loss_figure(run: LoggedRun) -> Figure:
    panels = []
    for name, points in run.losses.items():
        finite = points[np.isfinite(points[:, 1])]
        left_out = f" ({len(points) - len(finite):,} not finite)" if len(finite) < len(points) else ""
        line = Layer.through(Pen("line", BLUE, 1.6), _bin_means(finite, _LOSS_POINTS))
        panels.append(Panel.chart(name + left_out, "real step", "loss", [line]))
    return panels


def control_figure(run: LoggedRun) -> Figure:
    """The speed, the caution and the continuous controls over the first and the last repetition."""
    if run.actions.ndim == 1:
        return []
    axes = sorted({axis for view in views_of(run) for axis in view.plane} - {TIME})
    moves = (run.positions[:, OBSERVED] - run.positions[:, START])[:, axes]
    series = [("Speed", "distance in a step", np.linalg.norm(moves, axis=1))]
    if np.isfinite(caution := run.details["caution"]).any():
        series.append(("Caution", "uncertainty of the planned places", caution))
    for index, controls in enumerate(run.actions.T[:_MOST_CONTROLS]):
        series.append((run.action_name(index), "control", controls))
    shown = shown_repetitions(run)
    pens = [
        pen._replace(size=2, label=f"repetition {index + 1}")
        for index, pen in zip(shown, (PENS["trail"], PENS["plan"])[-len(shown) :], strict=True)
    ]

    def lines(values: Floats) -> list[Layer]:
        points = (
            _bin_means(numbered(values[run.repetition_of == index]), _CONTROL_POINTS) for index in shown
        )
        return list(map(Layer.through, pens, points))

    return [
        Panel.chart(title, "step of the repetition", up, lines(values), log=False)
        for title, up, values in series
    ]


def _bin_means(rows: Floats, most: int) -> Floats:
    """The means of neighbouring rows, so that there are at most `most`."""
    if len(rows) <= most:
        return rows
    size = -(-len(rows) // most)
    return np.array([rows[start : start + size].mean(axis=0) for start in range(0, len(rows), size)])
