"""A scaling report as a table and as a plot."""

from collections.abc import Mapping
from typing import IO, Any

from raycmax.driver.bench.scaling_report import PHASES, UNITS
from raycmax.driver.reports.text import markdown

Report = Mapping[str, Any]

_TITLES = {"run": "A whole run", "lookahead": "Lookahead alone", "learning": "The learning loop"}


def headline(report: Report) -> str:
    settings, hardware = report["settings"], report["hardware"]
    cost = f" with {settings['cost_ms']:g} ms of {settings['cost_kind']} a state" * bool(settings["cost_ms"])
    return (
        f"{'SIMULATION: ' * report['simulation']}{settings['mode']} scaling on {report['world']}{cost}\n"
        f"driver: {hardware['processor']}, {hardware['cores']} cores"
    )


def _by_workload(report: Report) -> dict[str, list[Mapping[str, Any]]]:
    groups: dict[str, list[Mapping[str, Any]]] = {}
    for point in report["points"]:
        groups.setdefault(point["workload"], []).append(point)
    return groups


def tables_of(report: Report) -> str:
    parts = [headline(report)]
    for workload, points in _by_workload(report).items():
        rate = f"{UNITS[workload]}/s"
        header = "workers", "batch", rate, "speedup", "efficiency", "nodes", "busy cores", *PHASES
        parts += [_TITLES[workload], markdown(header, map(_cells, points))]
        if workload == "run":
            same = len({point["work"]["actions"] for point in points}) == 1
            parts.append(f"The actions were {'the same in every run' if same else 'NOT the same'}.")
    return "\n\n".join(parts)


def _cells(point: Mapping[str, Any]) -> list[object]:
    return [
        point["workers"],
        point["batch"],
        f"{point['per_second']:,.2f}",
        "-" if point["speedup"] is None else f"{point['speedup']:.2f}",
        "-" if point["efficiency"] is None else f"{point['efficiency']:.0%}",
        len(point["nodes"]) or "-",
        f"{point['cores_busy']:.2f}",
        *(f"{point['split'][phase] * 1000:,.1f} ms" for phase in PHASES),
    ]


def plot(report: Report, file: IO[bytes]) -> None:
    """Write a PNG with a row for each workload: its speedup, and where a call's time goes."""
    from matplotlib.figure import Figure  # slow to import, and only needed with a folder

    groups = _by_workload(report)
    figure = Figure(figsize=(10, 0.6 + 3.4 * len(groups)), layout="constrained")
    figure.suptitle(headline(report), parse_math=False)
    rows = figure.subplots(len(groups), 2, squeeze=False)
    for (left, right), (workload, points) in zip(rows, groups.items(), strict=True):
        left.set_title(_TITLES[workload], loc="left")
        _draw_speedup(left, points)
        _draw_split(right, points, "call" if workload == "lookahead" else "step")
    figure.savefig(file, format="png", dpi=120)


def _draw_speedup(axes: Any, points: list[Mapping[str, Any]]) -> None:
    """Against one worker, or else against the fewest that were measured."""
    base = next((point for point in points if point["workers"] == 1), points[0])
    base_rate = base["batch"] / base["seconds_per_call"]
    pooled = [point for point in points if point["workers"]]
    counts = [point["workers"] for point in pooled]
    if base["workers"]:
        axes.plot(counts, [count / base["workers"] for count in counts], ":", color="grey", label="ideal")
    speedups = [point["batch"] / point["seconds_per_call"] / base_rate for point in points]
    axes.plot(counts, speedups[len(points) - len(pooled) :], "o-", label="median")
    if not points[0]["workers"]:
        axes.axhline(speedups[0], color="black", linewidth=0.8, linestyle="--", label="no workers")
    for point in pooled:
        each = [point["batch"] * run["calls"] / run["seconds"] / base_rate for run in point["repeats"]]
        axes.plot([point["workers"]] * len(each), each, "_", color="C0")
    axes.set(xlabel="workers", ylabel=f"speedup over {base['workers']}", xticks=counts, ylim=(0, None))
    axes.legend()


def _draw_split(axes: Any, points: list[Mapping[str, Any]], call: str) -> None:
    labels, below = [str(point["workers"]) for point in points], [0.0] * len(points)
    for phase in PHASES:
        heights = [point["split"][phase] * 1000 for point in points]
        axes.bar(labels, heights, bottom=below, label=phase)
        below = [bottom + height for bottom, height in zip(below, heights, strict=True)]
    axes.set(xlabel="workers", ylabel=f"ms a {call}", ylim=(0, 1.05 * max(below)))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
