"""How much longer than the straight one the way to the goal is, from every place around the robot.

Added to the heuristic, that leads trajectories round walls which reach beyond their horizon. Places are in
typical moves, on a grid of W axes.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints, compiled
from raycmax.common.background import pause, slices
from raycmax.planner.experience.sensed import Sensed
from raycmax.planner.model.body import Body
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.patches import Patches


class _Constants(NamedTuple):
    cells: dict[int, int] = {2: 14_000, 3: 40_000}  # noqa: RUF012
    """By the number of axes. With more, no grid is fine enough."""
    padding: float = 0.8
    least_padding: float = 20.0
    """Around the robot and the goal: that share of their distance, and at least so many moves."""
    growth: float = 3.0
    """By which that is multiplied for a grid that has held no way."""
    headings: int = 4
    """Under which the robot is tried in each place."""
    wall: float = 1e4
    """The length that a cell's way through a wall counts for."""
    beside_wall: float = 1.5
    """And a way beside one, in cells."""


DETOURS = _Constants()
_WALL = DETOURS.wall
Validity = Callable[[Floats], Bools]


@dataclass(frozen=True, eq=False)
class Grid:
    corner: Floats
    cell: float
    shape: tuple[int, ...]

    @classmethod
    def over(cls, low: Floats, high: Floats) -> Self:
        cell = float((np.prod(high - low) / DETOURS.cells[len(low)]) ** (1 / len(low)))
        return cls(low, cell, tuple(int(size) + 2 for size in (high - low) / cell))

    @cached_property
    def points(self) -> Floats:
        """(N, W)"""
        return self.corner + self.cell * np.indices(self.shape).reshape(len(self.shape), -1).T

    def index(self, place: Floats) -> int:
        cell = np.rint((place - self.corner) / self.cell).astype(int)
        return int(np.ravel_multi_index(tuple(cell), self.shape, mode="clip"))

    def covers(self, place: Floats) -> bool:
        cell = (place - self.corner) / self.cell
        return bool(((cell >= 0) & (cell <= np.array(self.shape) - 1)).all())


@dataclass(frozen=True, eq=False)
class Detours:
    grid: Grid
    target: Floats
    walls: Floats
    """(W, N) the length, in cells, of the way from each point to the next along each axis, by the model
    alone."""
    lengths: Floats
    """(N,) of the ways to the target."""
    enclosed: bool
    """The model has walls all round, so a larger grid would hold no further way."""

    def __call__(self, places: Floats) -> Floats:
        """(B, W) -> (2, B) the lengths of the straight ways, and how much longer the real ones are."""
        grid = self.grid
        return _detours(
            np.ascontiguousarray(places),
            self.target,
            grid.corner,
            grid.cell,
            np.array(grid.shape),
            self.lengths,
        )

    def is_walled_in(self, place: Floats) -> bool:
        return bool(self.lengths[self.grid.index(place)] > DETOURS.wall * self.grid.cell / 2)

    def heeding(
        self,
        model: CheckedModel,
        body: Body,
        patches: Patches | None,
        sensed: Sensed | None,
        collision: float,
    ) -> Self:
        """With the obstacles that the model lacks."""
        grid, ways = self.grid, self.walls.copy()
        starts = grid.points
        for axis, step in enumerate(grid.cell * np.eye(len(grid.shape))):
            pause()
            if patches:
                chances = patches.chances(starts, starts + step) + patches.chances(starts + step, starts)
                ways[axis] += collision * chances / grid.cell
            if sensed:
                ways[axis, sensed.between(model, _at(body, starts), _at(body, starts + step))] = DETOURS.wall
        return replace(self, lengths=_spread(grid, self.target, ways))


def _at(body: Body, places: Floats) -> Floats:
    """(N, W) -> (N, D) a robot at rest there."""
    states = np.tile(body.rest, (len(places), 1))
    states[:, body.places] = places * body.unit
    return states


def survey(body: Body, is_valid: Validity, place: Floats, target: Floats, growths: int) -> Detours:
    """The model's own walls around two places. In a small room, the grid is made to fit."""
    ends = np.array([place, target])
    padding = max(DETOURS.padding * float(np.linalg.norm(place - target)), DETOURS.least_padding)
    low, high = (
        ends.min(axis=0) - padding * DETOURS.growth**growths,
        ends.max(axis=0) + padding * DETOURS.growth**growths,
    )
    grid = Grid.over(low, high)
    room = np.vstack([grid.points[free := _are_free(body, is_valid, grid.points)], ends])
    least, most = room.min(axis=0) - grid.cell, room.max(axis=0) + grid.cell
    if np.prod(most - least) < np.prod(high - low) / 2:
        grid = Grid.over(least, most)
        free = _are_free(body, is_valid, grid.points)
    enclosed = bool((least > low).all() and (most < high).all())
    return Detours(grid, target, _walls(body, is_valid, grid, free), np.empty(0), enclosed)


def _are_free(body: Body, is_valid: Validity, places: Floats) -> Bools:
    """(N, W) -> (N,) under any heading."""
    free = np.zeros(len(places), bool)
    for part in slices(len(places), 4096):
        valid, states = free[part], _at(body, places[part])
        for _ in range(DETOURS.headings if body.turned else 1):
            if not valid.all():
                valid[~valid] = is_valid(states[~valid])
            states[:, body.heading] += np.pi / DETOURS.headings
    return free


def _walls(body: Body, is_valid: Validity, grid: Grid, free: Bools) -> Floats:
    points, axes = grid.points, len(grid.shape)
    # A wall may be thinner than a cell, but hardly than half a move.
    looks, passable = int(np.clip(2 * grid.cell, 1, 3)), np.zeros((axes, len(points)), bool)
    for axis, step in enumerate(grid.cell * np.eye(axes)):
        passable[axis] = free & np.roll(free.reshape(grid.shape), -1, axis).ravel()
        for share in np.arange(1, looks + 1) / (looks + 1):
            pause()
            passable[axis, passable[axis]] = _are_free(body, is_valid, points[passable[axis]] + share * step)
    beside = ~passable.all(axis=0)
    for axis in range(axes):
        beside |= ~np.roll(passable[axis].reshape(grid.shape), 1, axis).ravel()
    return np.where(passable, np.where(beside, DETOURS.beside_wall, 1.0), DETOURS.wall)


def _spread(grid: Grid, target: Floats, ways: Floats) -> Floats:
    pause()
    gaps = np.linalg.norm(grid.points - target, axis=1) / grid.cell
    # The goal itself may touch a wall, as a landing pad does.
    least = gaps[(ways < DETOURS.wall).any(axis=0)].min(initial=np.inf)
    seeds = np.flatnonzero(gaps <= (least + 0.5 if least < np.inf else gaps.min()))
    return grid.cell * _march(np.array(grid.shape), ways, seeds, gaps[seeds])


@compiled
def _march(shape: Ints, ways: Floats, seeds: Ints, starts: Floats) -> Floats:
    """Fast marching (Sethian, 1996): Dijkstra's order, with a front that need not follow the grid's axes."""
    axes, count = ways.shape
    strides = np.array([np.prod(shape[axis + 1 :]) for axis in range(axes)])
    lengths, done = np.full(count, np.inf), np.zeros(count, np.bool_)
    lengths[seeds] = starts
    heap = [(starts[index], seeds[index]) for index in range(len(seeds))]
    heapq.heapify(heap)
    behind, steps = np.empty(axes), np.empty(axes)
    while heap:
        point = heapq.heappop(heap)[1]
        if done[point]:
            continue
        done[point] = True
        for side in range(2 * axes):
            way = 2 * (side % 2) - 1
            near = point + way * strides[side // 2]
            if not 0 <= point // strides[side // 2] % shape[side // 2] + way < shape[side // 2] or done[near]:
                continue
            length = np.inf
            for axis in range(axes):
                at, stride, behind[axis], steps[axis] = (
                    near // strides[axis] % shape[axis],
                    strides[axis],
                    np.inf,
                    1.0,
                )
                if at > 0 and done[near - stride]:
                    behind[axis], steps[axis] = lengths[near - stride], ways[axis, near - stride]
                if (
                    at < shape[axis] - 1
                    and done[near + stride]
                    and lengths[near + stride] + ways[axis, near] < behind[axis] + steps[axis]
                ):
                    behind[axis], steps[axis] = lengths[near + stride], ways[axis, near]
                length = min(length, behind[axis] + steps[axis])
            for _ in range(axes - 1):  # an axis counts only if the front came along it too
                weight = mean = square = 0.0
                for axis in range(axes):
                    if behind[axis] < length:
                        share, gap = 1 / steps[axis] ** 2, behind[axis] - length
                        weight, mean, square = weight + share, mean + share * gap, square + share * gap * gap
                length += min((mean + np.sqrt(max(mean * mean - weight * (square - 1), 0.0))) / weight, 0.0)
            if length < lengths[near]:
                lengths[near] = length
                heapq.heappush(heap, (length, near))
    return lengths


@compiled
def _detours(
    places: Floats, target: Floats, corner: Floats, cell: float, shape: Ints, lengths: Floats
) -> Floats:
    """Between the corners of each place's cell. Those in a wall do not count, and those behind one draw no
    one in."""
    axes, found = len(shape), np.zeros((2, len(places)))
    values, weights, wall = np.empty(2**axes), np.empty(2**axes), _WALL * cell / 2
    for row in range(len(places)):
        straight = 0.0
        for index in range(2**axes):
            point, weight, straight = 0, 1.0, 0.0
            for axis in range(axes):
                at = min(max((places[row, axis] - corner[axis]) / cell, 0.0), shape[axis] - 1.000001)
                upper = index >> axis & 1
                point, weight = (
                    point * shape[axis] + int(at) + upper,
                    weight * (at % 1 if upper else 1 - at % 1),
                )
                straight += (corner[axis] + cell * at - target[axis]) ** 2
            values[index], weights[index] = lengths[point], weight + 1e-9
        least, most, total, weight = values.min(), 0.0, 0.0, 0.0
        for value in values:
            most = max(most, value) if value < least + wall else most
        for index, value in enumerate(values):
            if value < least + wall:
                total, weight = total + weights[index] * max(value, most - 8 * cell), weight + weights[index]
        found[1, row] = total / weight - np.sqrt(straight)
        for axis in range(axes):
            found[0, row] += (places[row, axis] - target[axis]) ** 2
        found[0, row] = np.sqrt(found[0, row])
    return found
