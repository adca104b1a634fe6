"""Which mistakes are shown. Where states do not repeat, nearly every step may be one of its own."""

import numpy as np

from raycmax.common.arrays import Bools, Ints
from raycmax.driver.reports.logged_run import OBSERVED, PREDICTED, START, LoggedRun
from raycmax.driver.reports.mistakes import Mistake
from raycmax.driver.reports.view import TIME, views_of

MOST_MARKS = 30
_DISTINCT = 0.8
"""The share of the wrong steps that are each on a pair of their own, from which frequency says nothing."""


def is_scattered(run: LoggedRun) -> bool:
    wrong = run.wrong.sum()
    return bool(wrong > MOST_MARKS and len(run.mistakes) >= _DISTINCT * wrong and run.fractional)


def marked(run: LoggedRun) -> Bools:
    """(N,) the wrong steps that the figure shows."""
    return run.wrong & (_ranks(run) < MOST_MARKS) if is_scattered(run) else run.wrong


def listed(run: LoggedRun) -> list[Mistake]:
    """In the table's order."""
    if not is_scattered(run):
        return run.mistakes
    ranks = _ranks(run)
    return sorted(run.mistakes, key=lambda mistake: ranks[mistake.first_step])


def _ranks(run: LoggedRun) -> Ints:
    """(N,) 0 for the wrong step that missed furthest along the axes in view. Collisions come first."""
    views = views_of(run)
    positions = run.positions[:, :, sorted({axis for view in views for axis in view.plane} - {TIME})]
    misses = positions[:, OBSERVED] - positions[:, PREDICTED]
    if not views[0].to_scale:
        misses /= np.abs(positions[:, PREDICTED] - positions[:, START]).mean(axis=0) + 1e-12
    return np.lexsort((-np.linalg.norm(misses, axis=1), ~(run.collided | run.stalled), ~run.wrong)).argsort()
