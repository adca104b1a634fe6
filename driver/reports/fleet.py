"""The part of a fleet's page that says who found what."""

from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from raycmax.driver.reports import style, tables
from raycmax.driver.reports.backdrop import draw_map
from raycmax.driver.storage.findings import Findings
from raycmax.driver.storage.scenery_file import read_scenery
from raycmax.learner.fleet.commons import Standing

MOST_ROBOTS = style.COLOURS
"""Whose own runs the page shows."""
MOST_FINDINGS = 60
_MOST_POINTS = 100_000
_VERDICTS = {
    Standing.COMMON: "shared",
    Standing.DISPUTED: "held back: others have driven there",
    Standing.ROBOT: "another robot",
}


def robot_rows(found: Findings) -> list[dict[str, str]]:
    shared = found.marks["robot"][found.standings == Standing.COMMON]
    return [
        {
            "Robot": name,
            **{
                column.capitalize(): f"{counts[column]:,}"
                for column in ("steps", "arrivals", "collisions", "falls")
            },
            "Findings shared": f"{np.count_nonzero(shared == robot):,}",
            "Points sensed": f"{np.count_nonzero(found.seers == robot):,}",
            "Steps forgotten": f"{counts['forgotten']:,}",
        }
        for robot, (name, counts) in enumerate(found.robots.items())
    ]


def finding_rows(found: Findings) -> list[dict[str, str]]:
    """Falls first, and then collisions."""
    marks, names = found.marks, list(found.robots)
    axes = 3 if marks["places"][..., 2].any() else 2
    return [
        {
            "Found by": names[marks["robot"][row]],
            "On its step": f"{marks['index'][row]:,}",
            "What": "fall"
            if marks["fell"][row]
            else "collision"
            if marks["contact"][row]
            else "other outcome",
            "Where": tables.point(marks["places"][row, 1, :axes].round(3)),
            "Taken for": _VERDICTS.get(found.standings[row], tables.NOTHING),
        }
        for row in np.lexsort((~marks["contact"], ~marks["fell"]))[:MOST_FINDINGS]
    ]


def findings_figure(folder: Path, found: Findings) -> Figure | None:
    """On the first two axes of the robots' places."""
    passes, marks = found.steps["places"][:, :2, :2], found.marks
    points = np.pad(found.points, ((0, 0), (0, 1)))[:, :2]
    if not len(shown := np.vstack([passes.reshape(-1, 2), marks["places"][:, 1, :2], points])):
        return None
    margin = 0.06 * np.ptp(shown, axis=0).max() or 1.0
    window = np.array([shown.min(axis=0) - margin, shown.max(axis=0) + margin])
    width, height = np.ptp(window, axis=0)
    figure, (panel,) = style.new_figure(float(np.clip(height / width, 0.25, 1.1)) * (style.WIDTH - 0.8) + 1.6)
    scenery = next(
        (each for kind in (True, False) if (each := read_scenery(folder, kind)).free is not None), None
    )
    if scenery:
        draw_map(panel, scenery, window)
    colours = [style.colour(robot) for robot in found.steps["robot"]]
    panel.add_collection(LineCollection(list(passes), colors=colours, linewidths=0.8, alpha=0.45))
    entries: list[tuple[Artist, str]] = []
    for robot, name in enumerate(found.robots):
        colour, own = style.colour(robot), marks["robot"] == robot
        panel.plot(*points[found.seers == robot][:_MOST_POINTS].T, ".", ms=3, mew=0, color=colour)
        for shared in (True, False):
            places = marks["places"][own & ((found.standings == Standing.COMMON) == shared), 1, :2]
            panel.plot(
                *places.T, "o", ms=7, mec=style.INK if shared else colour, mfc=colour if shared else "none"
            )
        entries += [(Line2D([], [], color=colour, lw=3), style.drawable(name))] * (robot < MOST_ROBOTS)
    kinds = {
        "shared": ("o", style.MUTED),
        "held back, or a robot": ("o", "none"),
        "sensed": (".", style.MUTED),
    }
    for name, (marker, fill) in kinds.items():
        entries.append((Line2D([], [], color=style.MUTED, marker=marker, mfc=fill, ls=""), name))
    panel.set(xlim=window[:, 0], ylim=window[:: -1 if scenery and scenery.y_down else 1, 1], aspect="equal")
    panel.grid(visible=False)
    style.label(panel, "x", "y")
    style.add_legend(figure, entries)
    return figure
