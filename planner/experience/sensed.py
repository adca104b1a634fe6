"""Places that a sensor has seen blocked, and the moves that they forbid. W is the workspace's axes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, lean
from raycmax.common.errors import InputError
from raycmax.planner.experience.point_set import PointSet, as_floats, cell_bounds
from raycmax.planner.experience.walls import WALLS, approaches, seen_through
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.keys import goal_keys
from raycmax.planner.model.raster import Raster, meets_marks
from raycmax.planner.snapshot import Growing


@dataclass(frozen=True)
class Geometry:
    """How points are binned, and how far they reach."""

    axes: int
    raster: Raster | None = None
    clearance: float = 1e-6
    """How near a move may come. On a map it only serves a robot that is too near."""
    blur: float = 1 / 32
    """In clearances. A free point this near a blocked one is at the same place."""

    @property
    def grain(self) -> float:
        """Without a map, the side of a cell. In space it is coarser, or a wall would take millions."""
        return self.clearance / (16 if self.axes < 3 else 8)

    @cached_property
    def disc(self) -> Floats:
        assert self.raster
        return as_floats(self.raster.disc())

    def cells(self, points: Floats) -> Floats:
        """(N, W) -> (N, W) whole numbers."""
        if (raster := self.raster) is None:
            return np.asarray(np.add(*cell_bounds(points, self.grain)))
        return np.asarray(np.floor(raster.in_cells(points) * raster.grains_per_cell))

    def keys(self, points: Floats) -> Ints:
        return goal_keys(as_floats(self.cells(points)))

    def index(self, points: Floats, clearances: float = 2.0) -> PointSet:
        """In buckets of so many clearances."""
        return PointSet.of(points, self.keys(points), clearances * self.clearance)

    def places(self, model: CheckedModel, states: Floats) -> Floats:
        """(..., D) -> (..., W) the robot's positions, on the axes of the sensed points."""
        places = model.positions(states)
        if (axes := places.shape[-1]) < self.axes or (model.members.workspace and axes > self.axes):
            raise InputError(f"sensed points have {self.axes} axes, but the model's workspace has {axes}")
        return places[..., : self.axes]


class _Base(NamedTuple):
    """What the workers hold."""

    edition: PointSet
    sent: tuple[Geometry, Floats]


class Sensed(Growing):
    """Never modified. It is true while anything is blocked. Its answers depend on `points` alone."""

    def __init__(self, geometry: Geometry, index: PointSet | None = None) -> None:
        self.geometry = geometry
        self._index = geometry.index(np.empty((0, geometry.axes))) if index is None else index
        self._base: _Base | None = None
        self._counts: Array | None = None
        self._marked = np.zeros((0, 0), bool)

    def __bool__(self) -> bool:
        return bool(self._index)

    @property
    def points(self) -> Floats:
        """(N, W) those that are blocked."""
        return self._index.points

    def changes(self, blocked: Floats, free: Floats) -> tuple[Floats, Floats]:
        """Of a reading, the points that are newly blocked, and the known ones that it frees.

        A map's cell keeps one point. Any other keeps two, which then stand for all of it.
        """
        index, keys, raster = self._index, self.geometry.keys(blocked), self.geometry.raster
        rows = index.in_cells(self.geometry.keys(free)) if raster else self._seen_through(blocked, free)
        rows = rows[~np.isin(index.store.keys[rows], keys)]
        return blocked[index.new(blocked, keys, 1 if raster else 2)], index.store.points[rows]

    def beside(self, points: Floats) -> Floats:
        """(N, W) -> the blocked points in their cells."""
        return np.asarray(self._index.store.points[self._index.in_cells(self.geometry.keys(points))])

    def _seen_through(self, blocked: Floats, free: Floats) -> Ints:
        if not (self and len(free)):
            return np.empty(0, np.int64)
        geometry = self.geometry
        sight, blur = WALLS.sight * geometry.clearance, geometry.blur * geometry.clearance
        rows = self._index.around(free, sight)
        clear, struck = (geometry.index(points, 2 * WALLS.sight).store for points in (free, blocked))
        return rows[seen_through(self._index.store.points[rows], clear, struck, sight, blur)]

    def after(self, blocked: Floats, freed: Floats) -> Self:
        """The same with exactly these points added and removed. A second time changes nothing."""
        index, keys = self._index, self.geometry.keys(blocked)
        gone = index.in_cells(self.geometry.keys(freed))
        gone = gone[np.isin(goal_keys(index.store.points[gone]), goal_keys(as_floats(freed)))]
        new = index.new(blocked, keys)
        later = type(self)(self.geometry, index.changed(blocked[new], keys[new], gone))
        later._base = self._base
        if self._counts is not None:  # the marks move on, and are drawn anew if this one is asked again
            later._counts, later._marked, self._counts = self._counts, self._marked, None
            later._mark(blocked[new], 1)
            later._mark(index.store.points[gone], -1)
        return later

    def warm_up(self) -> None:
        """Compile now what a decision would, since that may have a deadline."""
        none = np.empty((0, self.geometry.axes))
        self._index.near(none, none, 1.0)
        point = np.zeros((1, self.geometry.axes))
        Sensed(self.geometry).after(point, none).changes(point, point + 1)
        if self.geometry.raster:
            meets_marks(np.zeros((1, 1), bool), none, none)
            _count_marks(none, none, 1.0, 1, np.zeros((1, 1), np.int32), np.zeros((1, 1), bool))
        else:
            self._meets(none, none)

    @property
    def marked(self) -> Bools:
        """(H, W) the map's cells that the blocked points reach."""
        if self._counts is None:
            assert self.geometry.raster
            self._counts = np.zeros(self.geometry.raster.shape, np.int32)
            self._marked = np.zeros(self._counts.shape, bool)
            self._mark(self.points, 1)
        return self._marked

    def _mark(self, points: Floats, sign: int) -> None:
        raster, counts = self.geometry.raster, self._counts
        assert raster
        assert counts is not None
        grains = as_floats(self.geometry.cells(points))
        _count_marks(grains, self.geometry.disc, float(raster.grains_per_cell), sign, counts, self._marked)

    def _meets(self, starts: Floats, ends: Floats) -> Bools:
        """(..., W) twice -> (...) whether the straight way between them is too near a blocked point."""
        geometry, shape = self.geometry, ends.shape[:-1]
        starts, ends = (
            np.broadcast_to(each, ends.shape).reshape(-1, geometry.axes) for each in (starts, ends)
        )
        if raster := geometry.raster:
            return meets_marks(self.marked, raster.in_cells(starts), raster.in_cells(ends)).reshape(shape)
        return self._index.meets(starts, ends, geometry.clearance, geometry.grain).reshape(shape)

    def between(self, model: CheckedModel, states: Floats, next_states: Floats) -> Bools:
        """(..., D) twice -> (...) whether the straight way between them is too near a blocked point."""
        return self._meets(*(self.geometry.places(model, each) for each in (states, next_states)))

    def covers(self, model: CheckedModel, states: Floats) -> Bools:
        """(..., D) -> (...) whether the robot's centre is too near a blocked point."""
        places = self.geometry.places(model, states)
        return self._meets(places, places)

    def near(self, model: CheckedModel, states: Floats) -> Bools:
        """(B, D) -> (B,) whether any of the model's own moves is forbidden."""
        if self.geometry.raster:
            return np.asarray(model.crosses(states, self.marked).any(axis=1))
        return np.asarray(self.forbids(model, states, model.successors(states)[0]).any(axis=1))

    def forbids(
        self, model: CheckedModel, states: Floats, next_states: Floats, actions: Ints | None = None
    ) -> Bools:
        """(B, D), (B, A, D) -> (B, A). With `actions` (B,), A is 1.

        A robot that is too near already may make the moves that take it no nearer.
        """
        starts, ends = (self.geometry.places(model, each) for each in (states, next_states))
        crossing, within = self._meets(starts[:, None], ends), self._meets(starts, starts)
        trapped = within
        if raster := self.geometry.raster:
            own = model.crosses(states, self.marked)
            trapped = within | own.all(axis=1)
            chosen = np.indices(own.shape)[1] if actions is None else actions[:, None]
            own = np.take_along_axis(own, chosen, axis=1) | self._meets(ends, ends)
            # The model knows the curves of its own moves. A corrected one is taken to be straight, too.
            if len(rows := np.flatnonzero((crossing & ~own).any(axis=1))):
                predicted = self.geometry.places(model, model.successors(states[rows])[0])
                errors = np.take_along_axis(predicted, chosen[rows, :, None], axis=1) - ends[rows]
                crossing[rows] &= np.abs(errors).max(axis=2) > 1e-3 * raster.cell_size
            crossing |= own
        for row in np.flatnonzero(trapped & crossing.any(axis=1) & bool(self)):
            crossing[row] &= ~self._leaves(starts[row], ends[row], within[row])
        return crossing

    def _leaves(self, start: Floats, ends: Floats, within: bool) -> Bools:
        """(W,), (A, W) -> (A,). The robot's centre is `within` the clearance, or else its outline is."""
        index, clearance, moves = self._index, self.geometry.clearance, ends - start
        while not len(rows := index.near(start[None], start[None], WALLS.beside * clearance)):
            clearance *= 1.5
        leaves = np.ones(len(ends), bool)
        if not within:  # a turn on the spot is safe only for a round robot, whose centre alone counts
            offsets = index.store.points[rows] - start
            nearest = offsets[np.linalg.norm(offsets, axis=1).argmin()]
            clearance = 2 * float(np.linalg.norm(nearest))
            leaves = np.linalg.norm(nearest - moves, axis=1) > (0.5 + WALLS.rounding) * clearance
        rows = index.near(np.broadcast_to(start, ends.shape), ends, WALLS.beside * clearance)
        return leaves & ~approaches(index.store.points[rows] - start, moves, clearance)

    def forbids_route(self, model: CheckedModel, states: Floats, actions: Ints) -> Bools:
        """(N + 1, D), (N or more,) -> (N,)."""
        if not self or len(states) < 2:
            return np.zeros(max(0, len(states) - 1), bool)
        return self.forbids(model, states[:-1], states[1:, None], actions[: len(states) - 1])[:, 0]

    def split(self) -> tuple[tuple[Geometry, Floats], tuple[Floats, Floats]]:
        return self._parts

    @cached_property
    def _parts(self) -> tuple[tuple[Geometry, Floats], tuple[Floats, Floats]]:
        store, base = self._index.store, self._base
        if base and base.edition.store.points is store.points:
            held, size = self._index.held(), base.edition.store.size
            added = store.points[size : store.size][held[size:]]
            removed = store.points[:size][base.edition.held() & ~held[:size]]
            if len(added) + len(removed) <= max(64, len(base.edition) // 8):
                return base.sent, (added, removed)
        self._base = _Base(self._index, (self.geometry, self.points))
        return self._base.sent, (store.points[:0], store.points[:0])

    @classmethod
    def join(cls, base: tuple[Geometry, Floats], additions: tuple[Floats, Floats]) -> Self:
        (geometry, points), (added, removed) = base, additions
        return cls(geometry, geometry.index(points)).after(added[:0], removed).after(added, added[:0])


@lean
def _count_marks(
    grains: Floats, disc: Floats, per_cell: float, sign: int, counts: Array, marked: Bools
) -> None:
    """Add `sign` to the `counts` (H, W) under the `disc` around each of the `grains` (N, 2)."""
    for index in range(len(grains)):
        for offset in range(len(disc)):
            x, y = (
                (grains[index, 0] + disc[offset, 0] + 0.5) / per_cell,
                (grains[index, 1] + disc[offset, 1] + 0.5) / per_cell,
            )
            if 0 <= x < counts.shape[1] and 0 <= y < counts.shape[0]:
                counts[int(y), int(x)] += sign
                marked[int(y), int(x)] = counts[int(y), int(x)] > 0
