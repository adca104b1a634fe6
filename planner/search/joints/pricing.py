"""The price of a straight move: its length, its nearness to known things, and its risk of a contact."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats, compiled, inlined, lean, vectorised
from raycmax.planner.model.arm.chain import place_links
from raycmax.planner.model.arm.clearance import TOUCHING, Scratch, Solid, aim, go, survey
from raycmax.planner.outcomes.guesses import GUESSES, measure_gaps

_CROWDING = 15.0
"""A move along a surface costs so many times its length more, which fades out over the margin."""
_WARINESS, _BRUSH, _DEPTH = 0.02, 0.3, 0.004
"""Coming within so many metres of a guess counts for up to that share of a contact, and entering it so deep
for a whole one."""
_DOUBT = 0.01
"""The chance that all of an object's guesses are wrong."""
_LONG = 0.5
"""Radians."""
_STRIDE = 0.02
"""Metres between two comparisons with guesses that are near."""


class Ground(NamedTuple):
    """All that prices a move, and room to work in. It serves one thread."""

    solid: Solid
    cloud: Floats
    balls: Array
    guesses: Array
    margin: float
    contact: float
    """The price of one."""
    haste: float
    """The least radians between two checks. Only with 0 is a move that has a price sure to be free."""
    scratch: Scratch
    gaps: Array
    depths: Array
    """(K, N) each."""
    work: Floats
    """(1,) the checks so far."""


@vectorised
def _entered(gaps: Array, depths: Array) -> tuple[float, float]:
    """The contacts expected since the last `depths`, which it renews; and the least gap.

    Guesses that are entered count as a share of those that were left. A sure contact leads nowhere, and
    must cost far more than a few chances that add up to one.
    """
    hazard, least = 0.0, 1e6
    for one in range(len(gaps)):
        entered, left = 0.0, _DOUBT * GUESSES
        for guess in range(GUESSES):
            gap, before = gaps[one, guess], depths[one, guess]
            near = min(max(1 - gap / _WARINESS, 0.0), 1.0)
            depth = _BRUSH * near * near + (1 - _BRUSH) * min(max(-gap / _DEPTH - 0.25, 0.0), 1.0)
            entered, left = entered + max(depth - before, 0.0), left + 1 - max(depth, before)
            least, depths[one, guess] = min(least, gap), depth
        hazard += np.log1p(entered / left)
    return hazard, least


@inlined
def feel(ground: Ground) -> None:
    """Measure the gaps to the guesses, at the scratch's state."""
    place_links(ground.solid.links, ground.scratch.state, ground.scratch.frames)
    measure_gaps(ground.balls, ground.scratch.frames, ground.guesses, ground.gaps)
    ground.work[0] += len(ground.guesses) * len(ground.balls) / 64


@inlined
def stride(gap: float, speed: float) -> float:
    return min(max(_STRIDE, gap) / (speed + 1e-9), 0.3)


@lean
def is_blocked_midway(ground: Ground, start: Floats, end: Floats) -> bool:
    """One check, where creeping up to an obstacle would take many."""
    go(ground.scratch, start, aim(ground.solid, ground.scratch, start, end) / 2)
    gap = survey(ground.solid, ground.cloud, ground.scratch, 0.0)[0]
    ground.work[0] += 1
    aim(ground.solid, ground.scratch, start, end)
    return gap <= TOUCHING


@lean
def price(ground: Ground, start: Floats, end: Floats, limit: float) -> float:
    """inf if the move is blocked, or would cost more than `limit`."""
    scratch = ground.scratch
    length = cost = aim(ground.solid, scratch, start, end)
    if length > _LONG and is_blocked_midway(ground, start, end):
        return np.inf
    done = fastest = 0.0
    while done < length and cost <= limit:
        go(scratch, start, done)
        gap, free, speed = survey(ground.solid, ground.cloud, scratch, ground.margin)
        ground.work[0] += 1
        if gap <= TOUCHING:
            return np.inf
        free = max(free, ground.haste)
        near = max(1 - gap / ground.margin, 0.0)
        cost += _CROWDING * near * near / (5 - 4 * near) * min(free, length - done)
        done, fastest = done + free, max(fastest, speed)
    done = 0.0
    while len(ground.guesses) and length and cost <= limit:
        go(scratch, start, done)
        feel(ground)
        entered, gap = _entered(ground.gaps, ground.depths)
        cost += ground.contact * entered * (done > 0)
        if done == length:
            break
        done = min(done + stride(gap, fastest), length)
    return cost if cost <= limit else np.inf


@compiled
def prices(ground: Ground, starts: Floats, ends: Floats) -> Floats:
    """(B, J) twice -> (B,)"""
    found = np.empty(len(starts))
    for row in range(len(starts)):
        found[row] = price(ground, starts[row], ends[row], np.inf)
    return found
