"""How far the expected motion may be off: by what it was when driven alike, and by more away from all that.

A step's *manner* (Z,) is how it is driven, wherever that is: its speed, its acceleration, its turn and its
command.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints, compiled, lean, unsigned
from raycmax.planner.model.body import Body
from raycmax.planner.outcomes.motion_inputs import MOTION


class _Constants(NamedTuple):
    reaction: int = 10
    """Errors add up for so many steps. Beyond that, later decisions are counted on to correct them."""
    idle: float = 0.15
    """In typical moves, the speed that a robot at rest is taken to have."""
    extrapolation: float = 0.5
    """The share of its way by which the robot may stray, at a distance of 1 from every manner that was
    tried."""
    familiar: float = 0.1
    """The distance that does not count."""
    surprise_radius: float = 10.0
    """In typical moves: about the way over which errors add up."""
    acceleration_weight: float = 0.6
    command_weight: float = 0.25
    """What the most of each counts for in a manner, in typical moves."""


TRUST = _Constants()
_IDLE = TRUST.idle


def manner(body: Body, commands: Floats, moves: Array, earlier: Array) -> Array:
    """(..., U), and (..., D) the moves and those of `MOTION.lags` steps before -> (..., Z)."""
    axes, weights = _parts(body)
    found = np.empty((*moves.shape[:-1], len(weights)), np.float32)
    rows = [
        np.ascontiguousarray(each, np.float64).reshape(-1, each.shape[-1])
        for each in (commands, moves, earlier)
    ]
    _gather(rows[0], rows[1], rows[2], axes, weights, found.reshape(-1, len(weights)))
    return found


@lru_cache(maxsize=64)
def _parts(body: Body) -> tuple[Ints, Floats]:
    """The speeds, the accelerations, the turn and the commands: the axes of the first three, and (Z, 2) the
    weights of the present and of the earlier step."""
    places, turns = body.places if len(body.places) else body.inner, [body.heading] * bool(body.turned)
    gain = TRUST.acceleration_weight / body.acceleration / MOTION.lags
    weights = [(1, 0), (gain, -gain), (1, 0), (TRUST.command_weight, 0)]
    counts = len(places), len(body.places), len(turns), len(body.trim)
    return np.array([*places, *body.places, *turns], np.int64), np.repeat(weights, counts, axis=0)


@lean
def _gather(
    commands: Floats, moves: Floats, earlier: Floats, axes: Ints, weights: Floats, found: Array
) -> None:
    for column in range(len(weights)):
        now, then = weights[column, 0], weights[column, 1]
        if column < len(axes):
            axis = unsigned(axes[column])
            for row in range(len(found)):
                found[row, column] = now * moves[row, axis] + then * earlier[row, axis]
        else:
            for row in range(len(found)):
                found[row, column] = now * commands[row, unsigned(column - len(axes))]


def swerves(body: Body, manners: Array) -> Array:
    """(..., Z) -> (...) the speed times the turn, which is what takes grip. It is 0 without a heading."""
    if not body.turned:
        return np.zeros(manners.shape[:-1], np.float32)
    places = len(body.places)
    speeds = np.sqrt(np.square(manners[..., :places]) @ np.ones(places, np.float32))
    return np.asarray(np.abs(manners[..., 2 * places]) * speeds)


def with_mirror_images(body: Body, manners: Array) -> Array:
    """(N, Z) -> (N or 2 N, Z)"""
    if body.mirror is None:
        return manners
    commands, moves = np.split(body.mirror, [len(body.trim)])
    return np.vstack([manners, manners * np.sign(manner(body, commands, moves, 0 * moves))])


def strains(body: Body, manners: Array) -> Array:
    """(..., Z) -> (..., Q) what errors may grow with: each axis either way, and the same at speed."""
    speeds = np.linalg.norm(manners[..., : len(body.places)], axis=-1, keepdims=True) + np.float32(TRUST.idle)
    sides = np.concatenate([np.maximum(manners, 0), np.maximum(-manners, 0)], axis=-1)
    return np.concatenate([np.ones_like(speeds), speeds, speeds * sides, np.square(speeds * sides)], axis=-1)


class Spreads(NamedTuple):
    """Each is (T, B), over the steps for which errors add up."""

    speeds: Floats
    unrest: Floats
    """The means. `Trust.errors` are in units of the second."""
    strays: Floats
    """By how many typical moves the place may be off for novelty."""


@dataclass(frozen=True, eq=False)
class Trust:
    body: Body
    weights: Array
    """(Q,) from `strains` to a step's *unrest*."""
    errors: Floats
    """(K, D) in typical moves at an unrest of 1: what the errors after 1 to K steps have nearly always been
    below."""
    surprises: Floats
    """(S, W + 1) places, in typical moves, where it was off by far more than that; and by how many times."""
    tried: Array | None = None
    """(M, Z + 1) manners that cover those of the real steps, and their own novelty. None takes all for
    tried."""
    grip: float = np.inf
    """The most of `swerves` that plans may count on."""

    @cached_property
    def _columns(self) -> Array:
        assert self.tried is not None
        return np.ascontiguousarray(self.tried.T)

    def warm_up(self) -> None:
        """Compile what only a surprise would reach."""
        _distrust(np.zeros((2, 2)), np.ones((2, 3)), TRUST.surprise_radius)

    def widths(self, spreads: Spreads) -> Floats:
        """(T, B) by how many typical moves the place may be off."""
        return np.asarray(spreads.unrest * self.errors[-1, self.body.places[:1]].sum() + spreads.strays)

    def spreads(self, manners: Array, states: Floats) -> Spreads:
        """(T, B, Z), and (T, B, D) the states that the steps end in."""
        body, steps = self.body, TRUST.reaction
        flat, shape = np.ascontiguousarray(manners.reshape(-1, manners.shape[-1]).T), manners.shape[:2]
        speeds, unrest = _unrest(flat, len(body.places), self.weights).reshape(2, *shape)
        novelty = 0.0 if self.tried is None else _nearest(flat, self._columns).reshape(shape)
        # A slow robot has time to correct what it did not foresee.
        strays = (
            TRUST.extrapolation * np.maximum(novelty - TRUST.familiar, 0) * speeds * np.minimum(speeds, 1)
        )
        if len(self.surprises):
            places = states[..., body.places].reshape(unrest.size, -1) / body.unit
            low, high = places.min(axis=0) - TRUST.surprise_radius, places.max(axis=0) + TRUST.surprise_radius
            near = self.surprises[
                ((self.surprises[:, :-1] > low) & (self.surprises[:, :-1] < high)).all(axis=1)
            ]
            unrest *= _distrust(places, near, TRUST.surprise_radius).reshape(shape)
        return Spreads(
            _trailing(speeds, steps, True), _trailing(unrest, steps, True), _trailing(strays, steps, False)
        )


@compiled
def _distrust(places: Floats, surprises: Floats, radius: float) -> Floats:
    factors = np.ones(len(places))
    for index in range(len(surprises)):
        for row in range(len(places)):
            squared = 0.0
            for axis in range(places.shape[1]):
                squared += (places[row, axis] - surprises[index, axis]) ** 2
            factors[row] = max(factors[row], surprises[index, -1] * (1 - squared / radius**2))
    return factors


@compiled
def _unrest(manners: Array, places: int, weights: Array) -> Floats:
    """(Z, N) -> (2, N) the speeds, and `strains` times the weights without making them."""
    axes, found = len(manners), np.zeros((2, manners.shape[1]))
    speeds, unrest = found[0], found[1]
    for column in range(len(speeds)):
        for axis in range(places):
            speeds[column] += manners[axis, column] ** 2
        speeds[column] = np.sqrt(speeds[column]) + _IDLE
        unrest[column] = weights[0] + weights[1] * speeds[column]
    for side in range(2 * axes):
        plain, squared, sign = weights[2 + side], weights[2 + 2 * axes + side], 1 - 2 * (side // axes)
        if plain or squared:
            row = manners[side % axes]
            for column in range(len(row)):
                strain = max(sign * row[column], 0.0) * speeds[column]
                unrest[column] += (plain + squared * strain) * strain
    return found


@compiled
def _nearest(points: Array, known: Array) -> Floats:
    """(Z, N), (Z + 1, M) -> (N,). The inner loops run along N, which vector instructions need."""
    least, squares = np.ones(points.shape[1], np.float32), np.empty(points.shape[1], np.float32)
    least *= 4 if known.size else 1
    for index in range(known.shape[1]):
        squares[:] = known[-1, index] ** 2
        for axis in range(len(points)):
            row, centre = points[axis], known[axis, index]
            for column in range(len(row)):
                squares[column] += (row[column] - centre) * (row[column] - centre)
        for column in range(len(squares)):
            least[column] = squares[column] if squares[column] < least[column] else least[column]
    return np.sqrt(least).astype(np.float64)


@compiled
def _trailing(values: Floats, steps: int, mean: bool) -> Floats:
    """(T, B) -> (T, B) the sum, or the mean, of each with up to `steps` − 1 before it."""
    result, total = np.empty_like(values), np.zeros(values.shape[1])
    for step in range(len(values)):
        for column in range(values.shape[1]):
            total[column] += values[step, column] - (values[step - steps, column] if step >= steps else 0.0)
            result[step, column] = total[column] / min(step + 1, steps) if mean else total[column]
    return result
