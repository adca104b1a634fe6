"""The shape and the units of a model's states, and the size of its costs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, inlined
from raycmax.planner.model.keys import keys_of


@dataclass(frozen=True)
class Space:
    """Inside the planner all states are float64; a model of integers gets integers back.

    The per-axis arrays are (D,), in the state's units.
    """

    actions: int
    integer: bool
    scales: Floats
    periods: Floats
    resolution: Floats
    tolerance: Floats
    unit_cost: float
    """The cost of a typical move."""

    @property
    def axes(self) -> int:
        return len(self.scales)

    @cached_property
    def lattice(self) -> Floats:
        """(2, D) cells per unit, and cells per period."""
        cells = np.where(self.periods > 0, np.maximum(1, np.round(self.periods / self.resolution)), 0)
        # A period holds a whole number of cells, or a full turn would end in another cell.
        density = np.divide(cells, self.periods, out=1 / self.resolution, where=self.periods > 0)
        return np.stack([density, cells])

    @cached_property
    def wraps(self) -> bool:
        return bool(self.periods.any())

    def keys(self, states: Floats) -> Ints:
        """(..., D) -> (...)."""
        if states.ndim == 2:
            return keys_of(np.ascontiguousarray(states), self.lattice)
        flat = np.ascontiguousarray(states).reshape(-1, self.axes)
        return keys_of(flat, self.lattice).reshape(states.shape[:-1])

    def key(self, state: Floats) -> int:
        return int(keys_of(np.ascontiguousarray(state)[None], self.lattice)[0])

    def difference(self, first: Floats, second: Floats) -> Floats:
        """`first - second`, the short way round on axes that wrap."""
        difference = first - second
        if self.wraps:
            turns = np.round(difference / np.where(self.periods > 0, self.periods, np.inf))
            difference = difference - turns * self.periods
        return difference

    def distance(self, first: Floats, second: Floats) -> Floats:
        """The Manhattan distance in steps, over the last axis."""
        return np.asarray((np.abs(self.difference(first, second)) / self.scales).sum(axis=-1))

    def close(self, first: Floats, second: Floats, tolerances: float = 1.0) -> Bools:
        """Whether the states differ by no more than this many tolerances on every axis."""
        return np.asarray(
            (np.abs(self.difference(first, second)) <= tolerances * self.tolerance).all(axis=-1)
        )

    def is_close(self, first: Array, second: Array, tolerances: float = 1.0) -> bool:
        """`close` for one pair of states (D,), at a fraction of the cost."""
        return _is_close(first - second, self.periods, self.tolerance, tolerances)

    def on_circle(self, states: Floats) -> Floats:
        """(..., D) -> (..., 2 W) the sines and then the cosines of the W axes that wrap."""
        angles = 2 * np.pi * states[..., self.periods > 0] / self.periods[self.periods > 0]
        return np.concatenate([np.sin(angles), np.cos(angles)], axis=-1)

    def embed(self, states: Floats, steps: Floats | None = None) -> Floats:
        """(..., D) -> (..., E) straight axes in steps, and angles on a circle.

        For a network, its radius is 1. Given a step's length (D,), distances along it are in steps too.
        """
        points = states / (self.scales if steps is None else steps)
        if not self.wraps:
            return points
        radii = 1.0 if steps is None else np.tile((self.periods / steps)[self.periods > 0] / (2 * np.pi), 2)
        return np.concatenate([points[..., self.periods == 0], radii * self.on_circle(states)], axis=-1)

    def moves(self, states: Floats, next_states: Floats, costs: Floats) -> tuple[Floats, Floats]:
        """(B, A, D) each allowed action's displacement, else 0; and (B, D) their mean, the model's drift."""
        allowed = (costs < np.inf)[..., None]
        moves = self.difference(next_states, states[:, None]) * allowed
        return moves, moves.sum(axis=1) / np.maximum(allowed.sum(axis=1), 1)

    def typical_steps(self, reaches: Floats) -> Floats:
        """(N, D) the longest move along each axis from N states -> (D,) the length of a step."""
        steps = np.sqrt((reaches**2).mean(axis=0))
        return np.where(steps > 1e-6 * self.scales, steps, self.scales)

    def native(self, states: Floats) -> Array:
        """A copy in the model's own number type."""
        return states.astype(np.int64 if self.integer else np.float64)


@inlined
def _is_close(difference: Floats, periods: Floats, tolerance: Floats, tolerances: float) -> bool:
    for axis, period in enumerate(periods):
        gap = difference[axis] - (np.rint(difference[axis] / period) * period if period else 0)
        if not abs(gap) <= tolerances * tolerance[axis]:
            return False
    return True
