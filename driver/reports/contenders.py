"""A comparison as tables, a CSV file and a plot."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np

from raycmax.common.arrays import Array, Floats
from raycmax.common.files import replacing
from raycmax.driver.comparison import Contender, Estimate
from raycmax.driver.reports.drawing import Figure, Layer, Panel
from raycmax.driver.reports.pens import COLOURS, Pen, Shape, colour
from raycmax.driver.reports.png import png
from raycmax.driver.reports.text import markdown

CSV, PLOT = "compare.csv", "compare.png"
_COLUMNS = (
    *("agent", "setting", "seed", "repetition", "outcome", "steps", "cost", "charged_cost"),
    *("optimal_cost", "discrepancies", "expansions", "seconds", "collisions"),
)
_SHOWN_REPETITIONS = 8
_PLOTTED_GROUPS = 20
"""The intervals of more would hide the lines."""


def write_files(contenders: Sequence[Contender], folder: Path) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for contender in contenders:
        # A spreadsheet would take a file name such as =a.py for a formula.
        agent = "'" * contender.agent.startswith(("=", "+", "-", "@")) + contender.agent
        writer.writerows(row | {"agent": agent} for row in contender.rows())
    for name, content in ((CSV, text.getvalue().encode()), (PLOT, png(figure_of(contenders)))):
        with replacing(folder / name) as file:
            file.write(content)


def tables_of(contenders: Sequence[Contender]) -> str:
    totals, each = [], []
    for contender in contenders:
        costs, reached, label = contender.costs, contender.reached, contender.label
        total = Estimate.of_costs(costs.sum(axis=1)).spelt(",.1f")
        finished, collisions = reached.all(axis=1).sum(), f"{contender.collisions.mean:,.1f}"
        totals.append([label, len(costs), finished, f"{reached.mean():.1%}", total, collisions])
        cost, success, count = Estimate.of_costs(costs), Estimate.of_successes(reached), costs.shape[1]
        spread = np.geomspace(1, count, _SHOWN_REPETITIONS).round().astype(int) - 1
        for index in range(count) if count <= _SHOWN_REPETITIONS else np.unique(spread):
            cells = index + 1, success.spelt(".0%", index), cost.spelt(",.1f", index)
            each.append(["" if index else label, *cells])
    header = "agent", "seeds", "finish all", "repetitions that succeed", "total cost (95%)", "collisions"
    by_repetition = markdown(("agent", "repetition", "success rate (95%)", "cost (95%)"), each)
    return f"{by_repetition}\n\n{markdown(header, totals)}\n"


def figure_of(contenders: Sequence[Contender]) -> Figure:
    """Many repetitions are plotted in groups, each at its middle."""
    size = -(-max(each.costs.shape[1] for each in contenders) // _PLOTTED_GROUPS)
    across = "repetition" if size == 1 else f"repetition, in groups of {size}"

    def points(values: Array, estimate: Callable[[Array], Estimate]) -> Floats:
        """(S, R) -> (3, G, 2) the groups' means, and their intervals' ends."""
        groups = np.split(np.arange(values.shape[1]), range(size, values.shape[1], size))
        found = [[(at.mean() + 1, part) for part in astuple(estimate(values[:, at]))] for at in groups]
        return np.array(found).swapaxes(0, 1)

    def panel(up: str, curves: list[Floats], log: bool) -> Panel:
        intervals, means = [], []
        for index, (contender, curve) in enumerate(zip(contenders, curves, strict=True)):
            # Side by side, so that no interval hides another.
            mean, low, high = curve + np.array([size * (0.4 * (index + 0.5) / len(contenders) - 0.2), 0])
            faint = Pen("line", colour(index) + "44", 2, "95% interval")
            intervals.append(Layer.through(faint, np.stack([low, high], axis=1)))
            shape: Shape = "dashes" if index // COLOURS % 2 else "line"
            means.append(Layer.through(Pen(shape, colour(index), 2, contender.label), mean))
        if (chart := Panel.chart("", across, up, means, log)).up.log:  # an interval may reach 0
            return chart.adding(*intervals)
        return Panel.chart("", across, up, intervals + means, log=False)

    costs = [points(each.costs, lambda group: Estimate.of_costs(group.mean(axis=1))) for each in contenders]
    rates = [points(each.reached, _success_rate) for each in contenders]
    return [panel("cost, failures charged", costs, log=True), panel("success rate", rates, log=False)]


def _success_rate(reached: Array) -> Estimate:
    """(S, R) -> the mean of the repetitions' estimates. Those of one run are not independent trials."""
    return Estimate(*np.mean(astuple(Estimate.of_successes(reached)), axis=1))
