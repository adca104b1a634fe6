"""Which scans to believe where the poses jump or the clocks disagree. The map's walls have the word.

Each doubt suggests a rival place for a scan. A scan votes for its own place if it fits the walls clearly
better there than in every rival's, and against if some rival's is clearly better. One that cannot tell, as
in a corridor, goes with the nearest votes on both sides.
"""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.driver.ros.links import LINKS, Jump, planar
from raycmax.driver.ros.walls import Walls


class _Constants(NamedTuple):
    clearly: float = 0.1
    """A difference in `Walls.fit`."""
    least_fit: float = 0.3
    """Of a scan that votes for its place."""
    hits: int = 90
    """About how many of them are compared."""
    later_jumps: int = 8
    """Among which one is looked for that undoes a wrong fix."""


DOUBTS = _Constants()
FOR, UNSURE, AGAINST = 1, 0, -1


def vote(walls: Walls, hits: Floats, rivals: list[Floats]) -> int:
    """For hits (N, 2), and rivals (4, 4) that would move them."""
    hits = hits[:: 1 + len(hits) // DOUBTS.hits]
    own = walls.fit(hits)
    best = max((walls.fit(hits @ rival[:2, :2].T + rival[:2, 3]) for rival in rivals), default=own)
    if own > best + DOUBTS.clearly and own >= DOUBTS.least_fit:
        return FOR
    return AGAINST if best > own + DOUBTS.clearly else UNSURE


def verdicts(votes: Ints, at_start: int, at_end: int) -> Ints:
    """(N,) in order of time -> the lower of the nearest votes that are not UNSURE, before and after each.

    The two ends stand in where there is none.
    """
    padded = np.concatenate([[at_start], votes, [at_end]])
    sure = np.concatenate([[0], np.flatnonzero(votes) + 1, [len(padded) - 1]])
    places = np.arange(1, len(padded) - 1)
    before, after = sure[np.searchsorted(sure, places, "right") - 1], sure[np.searchsorted(sure, places)]
    return np.asarray(np.minimum(padded[before], padded[after]))


class Fixes:
    """The J jumps of a drive cut it into J + 1 fixes."""

    def __init__(self, jumps: list[Jump]) -> None:
        self._times = np.array([jump.time for jump in jumps])
        self.rivals: list[list[Floats]] = [[] for _ in range(len(jumps) + 1)]
        self.stands: Bools = np.ones(len(jumps) + 1, bool)
        """The localiser ended on this fix, or came back to it and ended so."""
        to_last = np.eye(4)
        for index, jump in reversed(list(enumerate(jumps))):
            to_last, change = to_last @ jump.change, np.eye(4)
            self.rivals[index + 1].append(np.asarray(np.linalg.inv(jump.change)))
            self.rivals[index] += [jump.change] + [to_last] * (not _is_slight(to_last, jump.place))
            self.stands[index] = False
            for later, each in enumerate(jumps[index : index + DOUBTS.later_jumps], index + 1):
                if _is_slight(change := each.change @ change, each.place) and later > index + 1:
                    self.stands[index] = self.stands[later]
                    break

    def of(self, times: Floats) -> Ints:
        return np.searchsorted(self._times, times + 1e-4)


def _is_slight(change: Floats, place: Floats) -> bool:
    shift = np.linalg.norm((change @ place - place)[:2])
    return bool(shift < LINKS.jump[0] and abs(planar(change)[2]) < LINKS.jump[1])
