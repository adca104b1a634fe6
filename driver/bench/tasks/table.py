"""The suite's scores as Markdown."""

from collections.abc import Sequence

import numpy as np

from raycmax.driver.bench.tasks.score import Score
from raycmax.driver.comparison import Estimate

_COLUMNS = {
    "success_rate": ("Arrived, %", 100),
    "cost": ("Steps a trip", 1),
    "collisions": ("Collisions a run", 1),
    "milliseconds": ("CPU ms a decision", 1),
}


def markdown(scores: Sequence[Score]) -> str:
    """Each mean has its 95% interval, unless there is only one seed."""
    header = ["Task", "Contender", *(title for title, _ in _COLUMNS.values())]
    rows = [header, ["---"] * len(header)]
    for score in scores:
        cells = (_cell(found, _COLUMNS[name][1]) for name, found in score.estimates().items())
        rows.append([score.task, score.contender, *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(estimate: Estimate, factor: int) -> str:
    mean, low, high = (factor * float(part) for part in (estimate.mean, estimate.low, estimate.high))
    digits = 1 if 0 < mean < 30 else 0
    interval = "" if np.isnan(low) or low == high else f" ({low:.{digits}f} to {high:.{digits}f})"
    return f"{mean:.{digits}f}{interval}"
