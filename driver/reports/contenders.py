"""A comparison as tables, a CSV file and a plot."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from raycmax.common.arrays import Floats
from raycmax.common.files import replacing
from raycmax.driver.comparison import Contender, Estimate
from raycmax.driver.reports import style
from raycmax.driver.reports.text import markdown

CSV, PLOT = "compare.csv", "compare.png"
_COLUMNS = (
    *("agent", "setting", "seed", "repetition", "outcome", "steps", "cost", "charged_cost"),
    *("optimal_cost", "discrepancies", "expansions", "seconds", "collisions"),
)
_SHOWN_REPETITIONS = 8
_LOG_FROM_RATIO = 8
_DASHES = ("-", "--", ":", "-.")


def write_files(contenders: Sequence[Contender], folder: Path) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for contender in contenders:
        # A spreadsheet would take a file name such as =a.py for a formula.
        agent = "'" * contender.agent.startswith(("=", "+", "-", "@")) + contender.agent
        writer.writerows(row | {"agent": agent} for row in contender.rows())
    for name, content in ((CSV, text.getvalue().encode()), (PLOT, style.png(figure_of(contenders)))):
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
    figure, (cost_panel, success_panel) = style.new_figure(3.8 + 0.2 * (len(contenders) // 4), columns=2)
    entries: list[tuple[Artist, str]] = []
    costs = [Estimate.of_costs(contender.costs) for contender in contenders]
    for index, (contender, cost) in enumerate(zip(contenders, costs, strict=True)):
        colour, dashes = style.colour(index), _DASHES[index // style.COLOURS % len(_DASHES)]
        for panel, estimate in (
            (cost_panel, cost),
            (success_panel, Estimate.of_successes(contender.reached)),
        ):
            numbers: Floats = np.arange(1.0, len(estimate.mean) + 1)
            if len(numbers) == 1:  # side by side, since there is no curve to draw
                numbers += 0.6 * (index + 0.5) / len(contenders) - 0.3
                panel.vlines(numbers, estimate.low, estimate.high, color=colour)
            else:
                panel.fill_between(numbers, estimate.low, estimate.high, color=colour, alpha=0.1, lw=0)
            marker = "o" if len(numbers) == 1 else ""
            (line,) = panel.plot(numbers, estimate.mean, color=colour, ls=dashes, marker=marker, lw=1.4)
        entries.append((line, style.drawable(contender.label)))
    means = np.concatenate([cost.mean for cost in costs])
    if 0 < _LOG_FROM_RATIO * means.min() < means.max():
        cost_panel.set(yscale="log", ylim=(0.8 * means.min(), 1.5 * means.max()))
        cost_panel.yaxis.set_major_formatter("{x:,g}")
    success_panel.set_ylim(-0.02, 1.02)
    for panel, name in ((cost_panel, "cost, failures charged"), (success_panel, "success rate")):
        panel.xaxis.set_major_locator(style.whole_ticks())
        panel.set_xlim(0.5, max(len(cost.mean) for cost in costs) + 0.5)
        style.label(panel, "repetition", name)
    style.add_legend(figure, entries)
    return figure
