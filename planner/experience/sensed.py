"""Places that a sensor has seen blocked, and the moves that they forbid. W is the workspace's axes."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.common.errors import InputError
from raycmax.planner.keyed_rows import FrozenRows, KeyedRows
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.keys import goal_keys
from raycmax.planner.model.raster import Raster
from raycmax.planner.snapshot import Growing

_MOST_SAMPLES = 32
"""Along a move."""
_CHUNK = 2**20


@dataclass(frozen=True)
class Geometry:
    """How points are binned, and how far they reach."""

    axes: int
    raster: Raster | None = None
    clearance: float = 1e-6
    """Without a map, how near a move may come. The points in a cell of this size count as one."""

    def cells(self, points: Floats) -> Floats:
        """(N, W) -> (N, W) whole numbers."""
        if (raster := self.raster) is None:
            return np.asarray(np.floor(points / self.clearance + 0.5))
        return np.asarray(np.floor(raster.in_cells(points) * raster.grains_per_cell))

    def places(self, model: CheckedModel, states: Floats) -> Floats:
        """(..., D) -> (..., W) the robot's positions, on the axes of the sensed points."""
        places = model.positions(states)
        if (axes := places.shape[-1]) < self.axes or (model.members.workspace and axes > self.axes):
            raise InputError(f"sensed points have {self.axes} axes, but the model's workspace has {axes}")
        return places[..., : self.axes]


class Sensed(Growing):
    """Never modified. It is true while anything is blocked."""

    def __init__(self, geometry: Geometry, table: KeyedRows | None = None) -> None:
        self.geometry = geometry
        fields: list[Any] = [("point", "f8", (geometry.axes,)), ("blocked", "?")]
        self._rows = FrozenRows(KeyedRows(fields) if table is None else table)
        self._blocked = np.count_nonzero(self.table["blocked"])
        self._base: tuple[Geometry, Array] | None = None
        self._tree: Any = None
        self._counts: Array | None = None
        self._marked = np.zeros((0, 0), bool)

    def __bool__(self) -> bool:
        return bool(self._blocked)

    @property
    def table(self) -> KeyedRows:
        return self._rows.table

    @property
    def points(self) -> Floats:
        """(N, W) those that are blocked."""
        return np.asarray(self.table["point"][self.table["blocked"]])

    def changes(self, blocked: Floats, free: Floats) -> tuple[Floats, Floats]:
        """Of a reading, the points that are newly blocked, and the known ones that it frees."""
        table, (keys, free_keys) = self.table, (self._keys(points) for points in (blocked, free))
        rows = np.unique(table.find(free_keys[~np.isin(free_keys, keys)]))
        rows = rows[rows >= 0]
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        held = table.find(keys[firsts])
        new = held < 0
        new[~new] = ~table["blocked"][held[~new]]
        return blocked[firsts[new]], table["point"][rows[table["blocked"][rows]]]

    def after(self, blocked: Floats, freed: Floats) -> Self:
        """The same with what `changes` has given."""
        table = self._rows.thawed()
        for points, is_blocked in ((blocked, True), (freed, False)):
            rows = table.edit(self._keys(points))
            table["point"][rows], table["blocked"][rows] = points, is_blocked
        later = type(self)(self.geometry, table)
        later._base = self._base
        if self._counts is not None:  # the marks move on, and are drawn anew if this one is asked again
            later._counts, later._marked, self._counts = self._counts, self._marked, None
            later._mark(blocked, 1)
            later._mark(freed, -1)
        return later

    def _keys(self, points: Floats) -> Ints:
        return goal_keys(np.ascontiguousarray(self.geometry.cells(points)))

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
        disc, grains = raster.disc(), self.geometry.cells(points)
        for part in np.array_split(grains, 1 + len(grains) * len(disc) // _CHUNK):
            cells = raster.on_map((part[:, None] + disc + 0.5).reshape(-1, 2) / raster.grains_per_cell)[0]
            np.add.at(counts.ravel(), cells, np.int32(sign))
            self._marked.ravel()[cells] = counts.ravel()[cells] > 0

    def _clearances(self, places: Floats, most: float = math.inf) -> Floats:
        """(..., W) -> (...) the distance to the nearest blocked point, or inf if that is over `most`."""
        if self._tree is None:
            from scipy.spatial import cKDTree

            self._tree = cKDTree(self.points, balanced_tree=False)
        return np.asarray(self._tree.query(places, distance_upper_bound=most)[0])

    def covers(self, model: CheckedModel, states: Floats) -> Bools:
        """(..., D) -> (...) whether the robot's centre is too near a blocked point."""
        places, raster = self.geometry.places(model, states), self.geometry.raster
        if raster is None:
            return self._clearances(places, self.geometry.clearance) < self.geometry.clearance
        cells, inside = raster.on_map(raster.in_cells(places.reshape(-1, 2)))
        inside[inside] = self.marked.ravel()[cells]
        return inside.reshape(places.shape[:-1])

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
        clearance, within = self.geometry.clearance, self.covers(model, states)
        if self.geometry.raster:
            crossing = model.crosses(states, self.marked)
            trapped = crossing.all(axis=1) | within
            if actions is not None:
                crossing = crossing[np.arange(len(states)), actions][:, None]
            crossing |= self.covers(model, next_states)
        else:
            along = self._clearances(self._along(model, states, next_states, clearance / 2), clearance)
            crossing, trapped = np.asarray((along < clearance).any(axis=2)), within
        if trapped.any():
            along = self._clearances(self._along(model, states[trapped], next_states[trapped], 0.0))
            gains = np.diff(along, axis=2)
            # A turn on the spot is safe only for a round robot, whose centre alone counts.
            leaves = (gains >= -1e-9).all(axis=2) & (within[trapped, None] | (gains.sum(axis=2) > 1e-9))
            crossing[trapped] &= ~leaves
        return np.asarray(crossing)

    def forbids_route(self, model: CheckedModel, states: Floats, actions: Ints) -> Bools:
        """(N + 1, D), (N or more,) -> (N,)."""
        if not self or len(states) < 2:
            return np.zeros(max(0, len(states) - 1), bool)
        return self.forbids(model, states[:-1], states[1:, None], actions[: len(states) - 1])[:, 0]

    def _along(self, model: CheckedModel, states: Floats, next_states: Floats, spacing: float) -> Floats:
        """(B, A, T, W) places on the straight way of each move, from its start to its end."""
        starts, ends = (self.geometry.places(model, part) for part in (states[:, None], next_states))
        longest = np.linalg.norm(ends - starts, axis=2).max(initial=0)
        samples = min(_MOST_SAMPLES, 2 + int(longest / spacing)) if spacing else _MOST_SAMPLES // 4
        return np.asarray(
            starts[:, :, None] + (ends - starts)[:, :, None] * np.linspace(0, 1, samples)[:, None]
        )

    def split(self) -> tuple[tuple[Geometry, Array], Array]:
        base, additions = self._rows.base, self._rows.additions
        if self._base is None or self._base[1] is not base:
            self._base = self.geometry, base
        return self._base, additions

    @classmethod
    def join(cls, base: tuple[Geometry, Array], additions: Array) -> Self:
        return cls(base[0], KeyedRows.join(base[1], additions))
