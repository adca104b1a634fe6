"""What each beam of a LaserScan says, in the map's plane. N is the number of beams."""

import math
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints


class _Constants(NamedTuple):
    edge: tuple[float, float] = (0.25, 0.1)
    """Within these metres of `range_max`, or this share of it, a range may be noise on "nothing"."""
    drop: tuple[float, float] = (0.8, 0.03)
    """A beam may meet the floor once it has come down this share of the scanner's height, or these metres."""
    rise: float = 0.3
    """Metres by which it may go up before it passes over obstacles."""


BEAMS = _Constants()


class Beams(NamedTuple):
    """Lengths are along the ground."""

    origins: Floats
    """(N, 2)"""
    directions: Floats
    """(N, 2) of length 1."""
    lengths: Floats
    """(N,) how far each met nothing; 0 where it says nothing."""
    returned: Bools
    """(N,) it came back, from there or from further off. If not, it may just have failed."""
    struck: Bools
    """(N,) it ends on an obstacle."""
    nearest: float
    """The scanner sees nothing that is nearer."""

    def hits(self, reach: float) -> Floats:
        """(M, 2)"""
        rows = self.struck & (self.lengths < reach)
        return np.asarray(self.origins[rows] + self.lengths[rows, None] * self.directions[rows])

    def only(self, rows: Ints) -> "Beams":
        per_beam = {name: part[rows] for name, part in self._asdict().items() if name != "nearest"}
        return self._replace(**per_beam)

    def moved(self, centre: Floats, change: Floats) -> "Beams":
        """Turned about `centre` (2,) by the last of `change` (3,), and shifted by the others."""
        cosine, sine = math.cos(change[2]), math.sin(change[2])
        turn = np.array([[cosine, sine], [-sine, cosine]])
        origins = (self.origins - centre) @ turn + centre + change[:2]
        return self._replace(origins=origins, directions=self.directions @ turn)

    def without(self, rows: Bools) -> "Beams":
        return self._replace(lengths=self.lengths * ~rows, struck=self.struck & ~rows)


def is_readable(message: Any) -> bool:
    count, spacing = len(message.ranges), message.angle_increment
    return math.isfinite(message.angle_min + spacing) and (count == 1 or (count > 1 and spacing != 0))


def duration_of(message: Any) -> float:
    """Seconds from the first beam to the last."""
    duration = float(message.time_increment) * (len(message.ranges) - 1)
    return duration if abs(duration) <= 1 else 0.0


def ranges_of(message: Any) -> tuple[Floats, Bools]:
    """(N,) with inf for no return and 0 for a beam that says nothing; and which are surely obstacles.

    REP 117 has +inf for no return. Drivers also use 0, the limit itself, and numbers beyond it.
    """
    with np.errstate(invalid="ignore"):  # drivers may send signalling NaNs
        ranges = np.array(message.ranges, float)
    limit = _limit_of(message)
    ranges[(ranges == 0) | (ranges >= limit)] = np.inf
    ranges[~(ranges > 0) | (ranges < message.range_min)] = 0
    return ranges, (ranges > 0) & (ranges < limit - min(BEAMS.edge[0], BEAMS.edge[1] * limit))


def _limit_of(message: Any) -> float:
    return float(message.range_max) if message.range_max > 0 else math.inf


def place_beams(message: Any, knots: Floats, height: float, reach: float) -> Beams:
    """`knots` (K, 4, 4) place the scanner on the map, at even times from its first beam to its last."""
    (ranges, struck), count = ranges_of(message), len(message.ranges)
    shares = np.linspace(0, len(knots) - 1, count)
    earlier = np.minimum(shares.astype(int), len(knots) - 2)
    frames = knots[earlier, :3] + (shares - earlier)[:, None, None] * np.diff(knots[:, :3], axis=0)[earlier]
    angles = message.angle_min + message.angle_increment * np.arange(count)
    ways = frames[:, :, 0] * np.cos(angles)[:, None] + frames[:, :, 1] * np.sin(angles)[:, None]
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    level = np.maximum(np.hypot(ways[:, 0], ways[:, 1]), 1e-9)
    room = np.where(ways[:, 2] < 0, max(BEAMS.drop[0] * height, BEAMS.drop[1]), BEAMS.rise)
    ends = np.minimum(room / np.maximum(np.abs(ways[:, 2]), 1e-9), min(_limit_of(message), reach))
    lengths, nearest = (
        np.minimum(ranges, ends) * level,
        float(message.range_min) if message.range_min > 0 else 0.0,
    )
    returned = struck.copy()
    return Beams(
        frames[:, :2, 3].copy(),
        ways[:, :2] / level[:, None],
        lengths,
        returned,
        struck & (ranges < ends),
        nearest,
    )
