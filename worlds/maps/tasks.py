"""Where the robot starts and has to go in each repetition."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from raycmax.common.arrays import Array, Bools, Ints
from raycmax.worlds.maps.grid_moves import allowed_moves, count_steps
from raycmax.worlds.maps.queries import Cell

Task = tuple[Cell, Cell]

_FAR_SHARE = 0.85  # of the distance to the furthest cell


@dataclass(frozen=True, eq=False)
class Places:
    """Cells between which each repetition's task is drawn."""

    flat_cells: Ints
    """(N,) y × W + x."""
    width: int
    chained: bool
    """Whether a repetition starts at the last one's goal."""

    @property
    def cells(self) -> Ints:
        """(N, 2) as (x, y)."""
        return np.column_stack(np.divmod(self.flat_cells, self.width)[::-1])

    def draw(self, previous: Task | None, rng: np.random.Generator) -> Task:
        """The task that follows `previous`. Its start and goal differ."""
        start = previous[1] if previous and self.chained else self._pick(rng)
        while (goal := self._pick(rng)) == start:
            pass
        return start, goal

    def _pick(self, rng: np.random.Generator) -> Cell:
        return _pick(self.flat_cells, self.width, rng)


def connected_region(free: Bools, cell: Cell | None = None) -> Bools:
    """(H, W) the connected part of `free` that holds `cell`, or else the largest."""
    # Without corner cutting, a diagonal move connects nothing that straight ones do not.
    parts, count = ndimage.label(free)
    if cell is not None and free[cell[::-1]]:
        return np.asarray(parts == parts[cell[::-1]])
    return np.asarray(parts == np.bincount(parts[free]).argmax()) if count else free


def far_apart(region: Bools, rng: np.random.Generator) -> Task:
    """A start and a goal near opposite ends of a connected region of two cells or more."""
    moves, width = allowed_moves(region.view(np.uint8)), region.shape[1]

    def far_from(cell: Cell) -> Cell:
        steps = count_steps(moves, *cell)
        return _pick(np.flatnonzero(steps >= _FAR_SHARE * steps.max()), width, rng)

    start = far_from(_pick(np.flatnonzero(region), width, rng))
    return start, far_from(start)


def _pick(flat_cells: Array, width: int, rng: np.random.Generator) -> Cell:
    y, x = divmod(int(flat_cells[rng.integers(len(flat_cells))]), width)
    return x, y
