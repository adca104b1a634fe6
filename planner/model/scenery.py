"""What a model may say about its surroundings, for a report to draw. Planning never reads it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raycmax.common.arrays import Array, Floats
from raycmax.common.errors import InputError
from raycmax.planner.model.raster import Raster


@dataclass(frozen=True, eq=False, kw_only=True)
class Scenery:
    """What `model.scenery()` returns.

    Coordinates are those of `model.workspace` if there is one, and otherwise those of the states.
    """

    axes: tuple[str, ...] = ()
    """The names of the first axes, with their units."""
    states: tuple[str, ...] = ()
    """The names of a state's axes, where those are not the ones that are drawn."""
    actions: tuple[str, ...] = ()
    """The names of the actions, or of the continuous controls."""
    body: Callable[[Array], ArrayLike] | None = field(default=None, repr=False)
    """States (B, D) -> (B, P, K) the points of a line along an arm's links, or round a vehicle."""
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
        for kind in ("axes", "states", "actions"):
            names = getattr(self, kind)
            if not isinstance(names, tuple | list) or not all(isinstance(name, str) for name in names):
                raise InputError(f"a Scenery's {kind} must be a tuple of names, not {names!r:.80}")
        if not (self.body is None or callable(self.body)):
            raise InputError(f"a Scenery's body must be a function of states, not {self.body!r:.80}")
        if self.free is not None:
            free = np.asarray(self.free)
            if free.ndim != 2 or free.dtype != bool or not free.size:
                raise InputError(f"a Scenery's free must be (H, W) bool, not {free.dtype} {free.shape}")
        if _shape(self.corner) != (2,) or _shape([self.yaw, self.cell_size]) != (2,) or self.cell_size <= 0:
            raise InputError("a Scenery needs a corner (x, y), a yaw and a positive cell_size, all finite")
        shape = _shape(self.boxes)
        if shape != (0,) and (shape is None or len(shape) != 3 or shape[1] != 2 or not shape[2]):
            raise InputError("a Scenery's boxes must be pairs of corners, (N, 2, K) finite numbers")

    @property
    def cells(self) -> Raster:
        """Those of `free`, which must be given."""
        (height, width), (x, y) = np.shape(np.asarray(self.free)), self.corner
        return Raster((height, width), (x, y), self.cell_size, self.yaw)


def outlines(corners: ArrayLike, poses: Array) -> Floats:
    """(P, 2) of a vehicle that faces +x, (B, 3 or more) x, y and yaw -> (B, P + 2, 2), with a line from the
    first to the middle."""
    ring = np.asarray(corners, float) @ [1, 1j]
    line = np.concatenate([ring, ring[:1], [0]])
    placed = (poses[:, :2] @ [1, 1j])[:, None] + np.exp(1j * poses[:, 2:3]) * line
    return np.stack([placed.real, placed.imag], axis=-1)


def circle(radius: float) -> Floats:
    """(P, 2) corners for `outlines`, of which the first lies ahead."""
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def box(half_length: float, half_width: float) -> Floats:
    """Likewise."""
    return np.asarray(np.array([(1, 0), (1, 1), (-1, 1), (-1, -1), (1, -1)]) * (half_length, half_width))


def _shape(numbers: Any) -> tuple[int, ...] | None:
    """None unless they are an array of finite numbers."""
    try:
        array = np.asarray(numbers)
    except ValueError:
        return None
    return array.shape if array.dtype.kind in "iuf" and np.isfinite(array).all() else None
