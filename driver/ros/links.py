"""Transforms over time, and the times at which they cannot be believed. A transform is a 4 × 4 matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation

from raycmax.common.angles import short_way
from raycmax.common.arrays import Array, Bools, Floats
from raycmax.driver.ros.clock import Clock
from raycmax.driver.ros.frames import Recorded
from raycmax.driver.ros.settings import BagSettings


class _Constants(NamedTuple):
    held: float = 0.05
    """Seconds for which a transform counts beyond its last message."""
    most_skew: float = 3.0
    """Seconds by which a stamp may differ from the clock. Localisers date theirs up to 2 ahead."""
    jump: tuple[float, float] = (0.25, 0.1)
    """Metres and radians, beyond twice what the robot's speed explains."""
    least_speeds: tuple[float, float] = (0.5, 1.0)
    """That are always allowed for, in a link that follows the robot's motion."""
    lever: float = 3.0
    """Metres, at which a turn is compared with a shift."""
    spike: tuple[float, float] = (0.1, 0.2)
    """The metres by which a message stands out, and the share of that within which the next is back in line.
    Noise seldom comes back so exactly."""
    flicker: tuple[int, float] = (3, 1.5)
    """So many spikes, within these seconds either way, show two publishers."""


LINKS = _Constants()
SOUND, SILENT, FLICKER, JUMP = range(4)
_INSTANT = 1e-4


class Link:
    """One frame in another, at N rising times."""

    def __init__(self, recorded: Recorded, clock: Clock, max_gap: float) -> None:
        self.name, self.static, self._inverse = recorded.name, recorded.static, recorded.inverse
        rows = recorded.rows[-1:] if self.static else recorded.rows
        times, ahead = clock.read(rows[:, 0], rows[:, 1])
        timely = self.static | (np.abs(ahead) <= LINKS.most_skew)
        self.skew = 0.0 if timely.mean() > 0.9 else float(np.median(ahead[~timely]))
        """How far ahead of the clock the stamps were that had to be left out."""
        self._lead = max(LINKS.held, float(np.median(ahead[timely]))) if timely.any() else 0.0
        table = np.column_stack([times, rows[:, 2:]])[timely]
        table = table[np.argsort(table[:, 0], kind="stable")]
        table = table[np.diff(table, axis=0, prepend=np.nan).any(axis=1)]  # a message may be sent again
        # Two that differ at one stamp both stay, so that their publishers are found out.
        nudges = 1e-6 * np.arange(len(table))
        self.times = np.maximum.accumulate(table[:, 0] - nudges) + nudges
        table[1:, 4:] *= np.cumprod(np.where((table[1:, 4:] * table[:-1, 4:]).sum(axis=1) < 0, -1, 1))[
            :, None
        ]
        self._columns = np.ascontiguousarray(table[:, 1:].T)
        self.faults = np.where(np.diff(self.times, prepend=-np.inf, append=np.inf) > max_gap, SILENT, SOUND)
        """(N + 1,) before each message, and after the last."""

    def at(self, times: Floats) -> Floats:
        """(T,) -> (T, 4, 4), interpolated. See `faults_at` for where that means anything."""
        matrices = np.tile(np.eye(4), (len(times), 1, 1))
        if len(times) and len(self.times):
            columns = np.column_stack([np.interp(times, self.times, column) for column in self._columns])
            matrices[:, :3, :3], matrices[:, :3, 3] = (
                Rotation.from_quat(columns[:, 3:]).as_matrix(),
                columns[:, :3],
            )
        return np.asarray(np.linalg.inv(matrices) if self._inverse else matrices)

    def faults_at(self, times: Floats) -> Array:
        """(T,) why the transform is not known then, or an empty text."""
        if self.static:
            return np.full(len(times), "", object)
        after, padded = np.searchsorted(self.times, times), np.concatenate([[-np.inf], self.times, [np.inf]])
        faults, early, late = self.faults[after], padded[after + 1] - times, times - padded[after]
        # What is dated ahead was known by the time that it was received.
        faults[(faults == SILENT) & ((early <= self._lead + _INSTANT) | (late <= LINKS.held))] = SOUND
        faults[(faults == JUMP) & (np.minimum(early, late) <= _INSTANT)] = SOUND
        silent = f"{self.name} was not being sent"
        if self.skew:
            silent = f"the stamps of {self.name} are on another clock, {abs(self.skew):,.1f} s off"
        flicker = f"{self.name} flickers, as if two nodes published it"
        return np.array(["", silent, flicker, f"{self.name} jumped at that moment"], object)[faults]


class Jump(NamedTuple):
    """A sudden change in where the robot was thought to be."""

    time: float
    """Of the first message after it."""
    change: Floats
    """(4, 4) takes the map's points as they were placed before it to where they would be after it."""
    place: Floats
    """(4,) the robot's before it, with a 1 at the end."""


def product(links: Sequence[Link], times: Floats) -> Floats:
    """(T,) -> (T, 4, 4)."""
    matrices = np.tile(np.eye(4), (len(times), 1, 1))
    for link in links:
        matrices = matrices @ link.at(times)
    return matrices


def faults_of(links: Sequence[Link], times: Floats) -> Array:
    """(T,) the first link's that has one."""
    faults = np.full(len(times), "", object)
    for link in links:
        faults = np.where(faults == "", link.faults_at(times), faults)
    return faults


def planar(matrices: Floats) -> Floats:
    """(..., 4, 4) -> (..., 3) x, y, and the direction of the x axis."""
    return np.stack(
        [*np.moveaxis(matrices[..., :2, 3], -1, 0), np.arctan2(matrices[..., 1, 0], matrices[..., 0, 0])], -1
    )


def mark_faults(chain: list[Link], odometry: Link, settings: BagSettings) -> list[Jump]:
    """Find where the links from the map to the robot flicker or jump. Returns the jumps, in their order."""
    jumps, moving = list[Jump](), [link for link in chain if not link.static]
    for index, link in enumerate(chain):
        if link.static or len(link.times) < 2:
            continue
        # What each message does to the robot's pose while the other links hold still.
        above, below = (product(part, link.times[1:]) for part in (chain[:index], chain[index + 1 :]))
        matrices = link.at(link.times)
        before, after = above @ matrices[:-1] @ below, above @ matrices[1:] @ below
        moves, seconds, faults = planar(after) - planar(before), np.diff(link.times), link.faults[1:-1]
        moves[:, 2] = short_way(moves[:, 2])
        corrects = link is moving[0] and link is not odometry
        sudden = _sudden(moves, seconds, corrects, turns=corrects or len(moving) == 1)
        sudden |= np.linalg.norm(moves[:, :2], axis=1) > settings.max_jump
        flickers = _flickers(moves, seconds) & (faults == SOUND)
        # A robot may have driven anywhere during a gap, but a localiser that comes back has changed its mind.
        sudden &= ~flickers & (
            (faults == SOUND) | (corrects & (odometry.faults_at(link.times[1:] - seconds / 2) == ""))
        )
        faults[sudden & (faults == SOUND)], faults[flickers] = JUMP, FLICKER
        link.faults[[0, -1]] = np.where(flickers[[0, -1]], FLICKER, SILENT)
        changes = after[sudden] @ np.linalg.inv(before[sudden])
        jumps += map(Jump, link.times[1:][sudden], changes, before[sudden][..., 3])
    return sorted(jumps, key=lambda jump: jump.time)


def _sudden(moves: Floats, seconds: Floats, corrects: bool, turns: bool) -> Bools:
    """Odometry under a localiser may turn at any rate: a wrong heading would show in the localiser's link."""
    sizes = np.column_stack([np.linalg.norm(moves[:, :2], axis=1), np.abs(moves[:, 2]) * turns])
    speeds = median_filter(sizes / seconds[:, None], (5, 1), mode="mirror")
    speeds = speeds if corrects else np.maximum(speeds, LINKS.least_speeds)
    return np.asarray((sizes > np.array(LINKS.jump) + 2 * speeds * seconds[:, None]).any(axis=1))


def _flickers(moves: Floats, seconds: Floats) -> Bools:
    """A link that flickers most of the time may just have had its wrong publisher alone for the rest."""
    moves, times, (count, reach) = moves * [1, 1, LINKS.lever], np.cumsum(seconds), LINKS.flicker
    # Over several messages, a spike's way out and its way back cancel.
    pairs, spans = moves[:-1] + moves[1:], seconds[:-1] + seconds[1:]
    speeds = median_filter(pairs / spans[:, None], (9, 1), mode="mirror")
    out = np.linalg.norm(moves[:-1] - speeds * seconds[:-1, None], axis=1)
    back = np.linalg.norm(pairs - speeds * spans[:, None], axis=1)
    least = LINKS.spike[0] + LINKS.held * np.linalg.norm(speeds, axis=1)  # stamps jitter too
    spikes = times[:-1][(out > least) & (back < LINKS.spike[1] * out)]

    def around(moments: Floats, among: Floats) -> Array:
        return np.searchsorted(among, moments + reach) - np.searchsorted(among, moments - reach)

    flickers = around(times, spikes[around(spikes, spikes) >= count]) > 0
    return np.asarray(flickers | (np.average(flickers, weights=seconds) > 2 / 3))
