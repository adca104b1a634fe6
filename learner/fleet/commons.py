"""Decides which of the robots' steps and sensed points become the fleet's. Places are (3,), in typical moves.

What is known already is not passed on, so the news grows with the ground that is covered and not with time.
An obstacle where others have driven needs a second witness. One where another robot stands is that robot.
"""

import math
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.learner.fleet.messages import Kind, Points
from raycmax.learner.fleet.store import Store


class _Constants(NamedTuple):
    depth: float = 0.7
    """How far ahead of a contact the obstacle is taken to be, if the move was no longer than that."""
    through: float = 0.45
    """A move that came this near a place has passed it. One to a lattice's next cell has not."""
    same: float = 1.5
    """Two robots' findings this near each other bear each other out."""
    beside: float = 1.0
    fine: float = 8.0
    """Within the first of a finding, passes are news in so many cells a move. They show where it ends."""
    slack: float = 0.5
    """How far another robot may be from where it was last heard of,"""
    ahead: float = 0.5
    """and the least cosine between the way to it and a move that it has stopped."""
    fresh: int = 5
    """A robot's steps that are older than so many were made while the others were elsewhere."""
    covered: float = 0.7
    """Of a robot's radius, within which it has surely driven over a point."""


COMMONS = _Constants()


class Standing(IntEnum):
    """Of a mark. The values are part of the stored format."""

    COMMON = 0
    DISPUTED = 1
    ROBOT = 2


class Neighbour(NamedTuple):
    """A robot that is in the fleet now."""

    robot: int
    name: str
    places: Floats
    """(2, 3) where it is, and where it was before."""
    radius: float


class Mark(NamedTuple):
    """Where a robot has found the model wrong."""

    cell: int
    name: str
    robot: int
    step: int
    place: bytes
    fell: bool
    standing: int
    data: bytes


class Commons:
    def __init__(self, store: Store) -> None:
        self._store = store

    def take_steps(self, own: Neighbour, others: Mapping[int, Neighbour], rows: Array, latest: int) -> None:
        """Rows of `told_step`. `latest` is the index of the last step that the robot has made."""
        assert self._store.ground
        for row, (start, end, meant) in zip(rows, rows["places"] / self._store.ground.step, strict=True):
            if not row["telling"]:
                continue
            if row["contact"] or row["fell"] or row["wrong"]:
                fresh = row["index"] > latest - COMMONS.fresh
                self._take_finding(own, others if fresh else {}, row, start, end, meant)
            else:
                self._take_pass(own, row, start, end)

    def _take_pass(self, own: Neighbour, row: Any, start: Floats, end: Floats) -> None:
        middle, key = (start + end) / 2, int(row["key"])
        for mark in self._marks(False, middle, COMMONS.beside + _length(end - start) / 2):
            gap = _gap(np.frombuffer(mark.place), start, end)
            if gap < COMMONS.through and mark.name != own.name:
                if mark.fell:  # a robot that is lost would open it to all
                    return
                if mark.standing == Standing.DISPUTED:
                    self._unmark(False, mark)
            if gap < COMMONS.beside and not row["exact"]:
                key = hash((mark.robot, mark.step, *_cell(COMMONS.fine * end)))
        self._store(
            """INSERT INTO tracks VALUES (?, ?, ?, ?, NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            other = iif(name = ?4, other, name), name = ?4,
            x0 = ?5, y0 = ?6, z0 = ?7, x1 = ?8, y1 = ?9, z1 = ?10""",
            *(*_cell(middle)[:2], hash(_cell(2 * middle)), own.name, *start.tolist(), *end.tolist()),
        )
        known = self._store("SELECT outcome FROM news WHERE kind = ? AND key = ?", int(Kind.STEP), key)
        if known != [(row["outcome"],)]:
            self._store.publish(Kind.STEP, key, own.robot, row.tobytes(), int(row["outcome"]))

    def _take_finding(
        self,
        own: Neighbour,
        others: Mapping[int, Neighbour],
        row: Any,
        start: Floats,
        end: Floats,
        meant: Floats,
    ) -> None:
        site, index, standing = _site(row, start, end, meant), int(row["index"]), Standing.COMMON
        cell = int(row["key"]) if row["exact"] else hash(_cell(COMMONS.fine / 2 * site))
        bumped = row["contact"] and not row["fell"]
        if bumped and (other := _in_the_way(own, others, end, site)):
            self._meet(other, Kind.EXCUSED, own.robot, index, np.int64(index).tobytes())
            standing = Standing.ROBOT
        # Nobody is sent to see whether a fall was real.
        elif not row["fell"] and self._is_contradicted(own, row, site):
            standing = self._witnessed(False, own, site, COMMONS.same)
        mark = Mark(
            cell, own.name, own.robot, index, site.tobytes(), bool(row["fell"]), standing, row.tobytes()
        )
        self._mark(False, mark)

    def _is_contradicted(self, own: Neighbour, row: Any, site: Floats) -> bool:
        if row["contact"] and self._driven_over(own.name, site[None], COMMONS.through)[0]:
            return True
        query = """SELECT 1 FROM news JOIN robots USING (robot)
            WHERE kind = ? AND key = ? AND name != ? AND outcome = 0"""
        return bool(row["exact"] and self._store(query, int(Kind.STEP), int(row["key"]), own.name))

    def take_points(
        self, own: Neighbour, others: Mapping[int, Neighbour], blocked: Points, freed: Points
    ) -> None:
        for key, data in freed.items():
            self._store("DELETE FROM marks WHERE sensed AND cell = ?", key)
            self._free(key, own.robot, data)
        if not blocked:
            return
        points = np.array([np.frombuffer(data)[:3] for data in blocked.values()])
        axes, ground = points.shape[1], self._store.ground
        places = np.pad(points, ((0, 0), (0, 3 - axes))) / (ground.step if ground else 1.0)
        disputed = self._driven_over(own.name, places[:, :axes], COMMONS.covered * own.radius)
        seen: dict[int, Neighbour] = {}
        for other in others.values():
            gaps = np.linalg.norm(places[:, None, :axes] - other.places[:, :axes], axis=2).min(axis=1)
            seen |= dict.fromkeys(np.flatnonzero(gaps < other.radius + COMMONS.slack / 2).tolist(), other)
        for index, ((key, data), place) in enumerate(zip(blocked.items(), places, strict=True)):
            if index in seen:
                self._meet(seen[index], Kind.UNSEEN, own.robot, key, data)
                continue
            standing = (
                self._witnessed(True, own, place, COMMONS.slack) if disputed[index] else Standing.COMMON
            )
            self._mark(True, Mark(key, own.name, own.robot, 0, place.tobytes(), False, standing, data))

    def _free(self, key: int, robot: int, data: bytes) -> None:
        self._store.retract(Kind.BLOCKED, key)
        self._store.publish(Kind.FREED, key, robot, data)

    def _witnessed(self, sensed: bool, own: Neighbour, place: Floats, reach: float) -> Standing:
        """Whether another robot has found the same. If so, that is no longer in dispute either."""
        standing = Standing.DISPUTED
        for mark in self._marks(sensed, place, reach):
            if mark.name != own.name and mark.standing != Standing.ROBOT:
                standing = Standing.COMMON
                if mark.standing == Standing.DISPUTED:
                    self._mark(sensed, mark._replace(standing=standing))
        return standing

    def _mark(self, sensed: bool, mark: Mark) -> None:
        values = sensed, *_cell(np.frombuffer(mark.place))[:2], *mark._replace(standing=int(mark.standing))
        self._store(f"REPLACE INTO marks VALUES ({', '.join('?' * len(values))})", *values)
        if mark.standing == Standing.COMMON:
            self._announce(sensed, mark)

    def _announce(self, sensed: bool, mark: Mark) -> None:
        if sensed:
            self._store.retract(Kind.FREED, mark.cell)
            self._store.publish(Kind.BLOCKED, mark.cell, mark.robot, mark.data)
            return
        assert self._store.ground
        row = np.frombuffer(mark.data, self._store.ground.row)[0]
        key = mark.cell if row["exact"] else hash((mark.robot, mark.step))
        self._store.publish(Kind.STEP, key, mark.robot, mark.data, int(row["outcome"]))

    def _unmark(self, sensed: bool, mark: Mark) -> None:
        self._store(
            "DELETE FROM marks WHERE sensed = ? AND cell = ? AND name = ?", sensed, mark.cell, mark.name
        )

    def _marks(self, sensed: bool, place: Floats, reach: float) -> Iterator[Mark]:
        (west, south, _), (east, north, _) = _cell(place - reach), _cell(place + reach)
        columns = ", ".join(map(str, range(west, east + 1)))
        query = (
            f"SELECT {_MARK} FROM marks WHERE sensed = ? AND east IN ({columns}) AND north BETWEEN ? AND ?"
        )
        for mark in map(Mark._make, self._store(query, sensed, south, north)):
            if _length(np.frombuffer(mark.place) - place) <= reach:
                yield mark

    def _driven_over(self, name: str, places: Floats, reach: float) -> Bools:
        """(N, W) -> (N,) whether any other robot has come so near."""
        (west, south, *_), (east, north, *_) = (
            _cell(np.pad(corner, (0, 1))) for corner in (places.min(axis=0) - 2, places.max(axis=0) + 2)
        )
        query = """SELECT x0, y0, z0, x1, y1, z1 FROM tracks
            WHERE east BETWEEN ? AND ? AND north BETWEEN ? AND ? AND (name != ? OR other IS NOT NULL)"""
        if not (moves := self._store(query, west, east, south, north, name)):
            return np.zeros(len(places), bool)
        starts, ends = np.reshape(moves, (-1, 2, 3)).swapaxes(0, 1)[..., : places.shape[1]]
        return np.asarray(cKDTree(np.vstack(list(np.linspace(starts, ends, 7)))).query(places)[0] < reach)

    def _meet(self, other: Neighbour, kind: Kind, robot: int, key: int, data: bytes) -> None:
        values = other.robot, int(kind), robot, key, *other.places[0].tolist(), data
        self._store("REPLACE INTO meetings VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *values)

    def moved(self, robot: int, place: Floats) -> None:
        """Those that met it elsewhere are told that the way is free again."""
        away = "FROM meetings WHERE other = ? AND max(abs(x - ?), abs(y - ?), abs(z - ?)) > ?"
        values = robot, *place.tolist(), COMMONS.slack
        if met := self._store(f"SELECT kind, robot, key, data {away}", *values):
            for kind, witness, key, data in met:
                self._store.publish(kind, hash((witness, key)), witness, data)
            self._store(f"DELETE {away}", *values)

    def withdraw(self, name: str, robots: list[int]) -> None:
        """All that the robots of this name have taught. What it had replaced stands again."""
        store = self._store
        store("DELETE FROM marks WHERE name = ?", name)
        store("UPDATE tracks SET other = NULL WHERE other = ?", name)
        store("DELETE FROM tracks WHERE name = ? AND other IS NULL", name)
        store("UPDATE tracks SET name = other, other = NULL WHERE name = ?", name)
        for robot in robots:
            taught = store(
                "SELECT kind, key, data FROM news WHERE robot = ? AND kind <= ?", robot, int(Kind.TERRAIN)
            )
            store.publish(Kind.FORGOTTEN, robot, robot)
            for kind, key, data in taught:
                if kind == Kind.BLOCKED:
                    self._free(key, robot, data)
                elif kind != Kind.FREED:
                    store.retract(kind, key)
                if kind in (Kind.STEP, Kind.BLOCKED):
                    query = (
                        f"SELECT {_MARK} FROM marks WHERE sensed = ? AND cell = ? AND standing = 0 LIMIT 1"
                    )
                    for mark in store(query, kind == Kind.BLOCKED, key):
                        self._announce(kind == Kind.BLOCKED, Mark._make(mark))


_MARK = ", ".join(Mark._fields)


def _cell(place: Floats) -> tuple[int, ...]:
    return tuple(np.floor(place + 0.25).astype(np.int64).tolist())  # a lattice's states lie on no edge


def _length(vector: Floats) -> float:
    return math.sqrt(vector @ vector)


def _gap(place: Floats, start: Floats, end: Floats) -> float:
    """From a place to the nearest one of a move."""
    way = end - start
    return _length(
        start + min(max(float((place - start) @ way) / (_length(way) ** 2 + 1e-12), 0), 1) * way - place
    )


def _site(row: Any, start: Floats, end: Floats, meant: Floats) -> Floats:
    """Where the cause lies. Some worlds report a fall where the move began, or back at the start."""
    lack, meant_way = _length(meant - end), _length(meant - start)
    if row["fell"]:
        return meant if _length(end - start) < meant_way / 4 or lack > 2 * max(meant_way, 1) else end
    if not row["contact"]:
        return start
    way = meant - end if lack > meant_way / 4 else meant - start
    return end + way / max(_length(way), 1e-12) * min(max(lack, COMMONS.depth), 1.5)


def _in_the_way(
    own: Neighbour, others: Mapping[int, Neighbour], end: Floats, site: Floats
) -> Neighbour | None:
    """The robot that a move which was stopped at `end` has met, if any. None can stand within another."""
    for other in others.values():
        gaps = np.linalg.norm(ways := other.places - end, axis=1)
        touching = (gaps > own.radius) & (gaps <= own.radius + other.radius + COMMONS.slack)
        if (touching & (ways @ (site - end) > COMMONS.ahead * gaps * _length(site - end))).any():
            return other
    return None
