"""What a model may say about its surroundings, for a report to draw. Planning never reads it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class Scenery:
    """What `model.scenery()` returns.

    Coordinates are those of `model.workspace` if there is one, and otherwise those of the states.
    """

    axes: tuple[str, ...] = ()
    """The names of the first axes, with their units."""
    free: ArrayLike | None = field(default=None, repr=False)
    """A map in the plane of the first two axes: (H, W) bool, indexed `[y, x]`."""
    corner: tuple[float, float] = (-0.5, -0.5)
    """The outer corner of cell (0, 0). The default puts the centres of unit cells on whole numbers."""
    cell_size: float = 1.0
    yaw: float = 0.0
    """The map's turn about `corner`, in radians from the first axis towards the second."""
    y_down: bool = False
    """The second axis points down the page, like the rows of a text."""
    boxes: ArrayLike = ()
    """(N, 2, K): each obstacle's lowest and highest corner, in the first K axes."""

    def __post_init__(self) -> None:
        if not isinstance(self.axes, tuple | list) or not all(isinstance(name, str) for name in self.axes):
            raise InputError(f"a Scenery's axes must be a tuple of names, not {self.axes!r:.80}")
        if self.free is not None:
            free = np.asarray(self.free)
            if free.ndim != 2 or free.dtype != bool or not free.size:
                raise InputError(f"a Scenery's free must be (H, W) bool, not {free.dtype} {free.shape}")
        if _shape(self.corner) != (2,) or _shape([self.yaw, self.cell_size]) != (2,) or self.cell_size <= 0:
            raise InputError("a Scenery needs a corner (x, y), a yaw and a positive cell_size, all finite")
        shape = _shape(self.boxes)
        if shape != (0,) and (shape is None or len(shape) != 3 or shape[1] != 2 or not shape[2]):
            raise InputError("a Scenery's boxes must be pairs of corners, (N, 2, K) finite numbers")


def _shape(numbers: Any) -> tuple[int, ...] | None:
    """None unless they are an array of finite numbers."""
    try:
        array = np.asarray(numbers)
    except ValueError:
        return None
    return array.shape if array.dtype.kind in "iuf" and np.isfinite(array).all() else None
