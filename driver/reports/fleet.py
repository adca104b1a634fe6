"""The part of a fleet's page that says who found what."""

from pathlib import Path

import numpy as np

from raycmax.driver.reports import tables
from raycmax.driver.reports.backdrop import bounds, grown, walls
from raycmax.driver.reports.drawing import Axis, Figure, Layer, Panel
from raycmax.driver.reports.pens import COLOURS, Pen, colour
from raycmax.driver.storage.findings import Findings
from raycmax.driver.storage.scenery_file import read_scenery
from raycmax.learner.fleet.commons import Standing

MOST_ROBOTS = COLOURS
"""Whose own runs the page shows."""
MOST_FINDINGS = 60
_MOST_POINTS = 20_000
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


def findings_figure(folder: Path, found: Findings) -> Figure:
    """On the first two axes of the robots' places."""
    passes, marks = found.steps["places"][:, :2, :2], found.marks
    points = np.pad(found.points, ((0, 0), (0, 1)))[:, :2]
    if not len(shown := np.vstack([passes.reshape(-1, 2), marks["places"][:, 1, :2], points])):
        return []
    window = grown(bounds(shown), 0.06 * np.ptp(shown, axis=0).max() or 1.0)
    lines, layers, common = [], [], found.standings == Standing.COMMON
    for robot, name in enumerate(found.robots):
        shade, own = colour(robot), marks["robot"] == robot
        lines.append(Layer(Pen("line", shade, 1, name), passes[found.steps["robot"] == robot]))
        layers += [
            Layer.at(Pen("square", shade, 1.5, "sensed"), points[found.seers == robot][:_MOST_POINTS]),
            Layer.at(Pen("dot", shade, 5, "shared"), marks["places"][own & common, 1, :2]),
            Layer.at(Pen("ring", shade, 5, "held back, or a robot"), marks["places"][own & ~common, 1, :2]),
        ]
    maps = [each for kind in (True, False) if (each := read_scenery(folder, kind)).free is not None]
    across, up = Axis("x", *window[:, 0]), Axis("y", *window[:, 1])
    bitmaps, y_down = (walls(maps[0], window), bool(maps[0].y_down)) if maps else ([], False)
    return [Panel("", across, up, lines + layers, bitmaps, to_scale=True, y_down=y_down)]
