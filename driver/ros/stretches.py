"""Cuts a driven path into the model's actions.

A bag does not say which action the robot was given, if any. A stretch that is merely like an action would
teach the agent an error that the robot does not have, so the fit has to be close: on a model with `snap` it
must end in the very state that the model predicts.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from raycmax.common.angles import short_way
from raycmax.common.arrays import Floats
from raycmax.planner.model.calibration import snapped
from raycmax.planner.model.checked_model import successors_of
from raycmax.planner.model.members import Members
from raycmax.planner.model.space import Space

_FIT = 0.25
"""Without `snap`, the share of a move's length by which a stretch may miss its end."""
_STRAY = 1.5
"""A stretch is over once the robot is this many of the move's lengths from its start."""
_SAMPLES_PER_CELL, _FIRST_WINDOW = 4, 64

Stretch = tuple[Floats, int, Floats]
"""A state, the action, and the state after it."""


def stretches(model: Any, space: Space, poses: Floats) -> Iterator[Stretch]:
    """For (N, 3) poses without a gap, whose yaw does not wrap. The states are (x, y) or (x, y, yaw)."""
    snaps = bool(Members.of(model).snap)
    metres = np.array([1, 1, *(space.scales[:2].max() / space.scales[2:])])
    path = poses[:, : space.axes]
    cell = 2 * np.maximum(space.tolerance, space.resolution / 2)[:2].min()
    path = _finer(path, cell / _SAMPLES_PER_CELL) if snaps else path.copy()
    path[:, 2:] = short_way(path[:, 2:])
    states = snapped(model, path).astype(float)
    # A pose that `snap` moves far, such as out of a wall, stands for no state.
    usable = np.linalg.norm((path - states)[:, :2], axis=1) <= cell
    keys, first, failed = space.keys(states), 0, None
    while first < len(path) - 1:
        found = None
        if usable[first] and keys[first] != failed:
            found = _best_fit(model, space, path[first:], states[first:], usable[first:], metres)
            failed = keys[first] if snaps and not found else None
        if found:
            # On a cell's border, the agent might take a pose for another state than `snap` does.
            yield states[first], found[0], states[first + found[1]]
        first += found[1] if found else 1


def _best_fit(
    model: Any, space: Space, path: Floats, states: Floats, usable: Any, metres: Floats
) -> tuple[int, int] | None:
    """The action that explains the start of the path, and the index at which it ends."""
    ends, costs = (part[0] for part in successors_of(model, states[:1].copy())[:2])
    lengths = np.linalg.norm(space.difference(ends, states[0]) * metres, axis=1)
    if not len(actions := np.flatnonzero((costs < np.inf) & (lengths > 0))):
        return None
    ends, lengths, window = ends[actions], lengths[actions, None], _FIRST_WINDOW
    while True:
        away = np.linalg.norm(space.difference(states[:window], states[0]) * metres, axis=1)
        if window >= len(path) or away.max() > _STRAY * lengths.max():
            break
        window *= 4
    misses = np.linalg.norm(space.difference(path[:window], ends[:, None]) * metres, axis=2) / lengths
    if Members.of(model).snap:
        fits = space.keys(states[:window]) == space.keys(ends)[:, None]
    else:
        fits = misses <= _FIT
    fits &= usable[:window] & (np.maximum.accumulate(away) <= _STRAY * lengths)
    if not fits.any():
        return None
    best, end = np.unravel_index(np.where(fits, misses, np.inf).argmin(), fits.shape)
    return int(actions[best]), int(end)


def _finer(path: Floats, spacing: float) -> Floats:
    """With poses in between, so that no cell is skipped."""
    parts = np.ceil(np.linalg.norm(np.diff(path[:, :2], axis=0), axis=1) / spacing).clip(1, 256)
    places = np.concatenate([[0], np.cumsum(parts)])
    return np.column_stack([np.interp(np.arange(places[-1] + 1), places, axis) for axis in path.T])
