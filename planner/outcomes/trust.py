"""How far the expected motion may be off: by what it lately was, and by more away from what has been tried."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Floats, compiled
from raycmax.planner.model.body import Body
from raycmax.planner.outcomes.motion import Rollouts


class _Constants(NamedTuple):
    reaction: int = 8
    """Errors add up for so many steps. Beyond that, later decisions are counted on to correct them."""
    idle: float = 0.15
    """Errors grow with the speed, from what they would be at this one, in typical moves."""
    extrapolation: float = 0.3
    """The share of its way by which the robot may stray, one typical move away from all that it has tried."""
    command_weight: float = 0.35
    """A whole range of a command counts as this many typical moves, twice."""
    first_novelty: float = 1.0


TRUST = _Constants()


def manner(body: Body, commands: Floats, moves: Floats) -> Array:
    """(..., U), (..., D) -> (..., Z) how a step is driven, wherever that is: its speed, its turn, its command."""
    axes = [*body.places, *([body.heading] if body.turned else [])] or list(body.inner)
    return np.concatenate([moves[..., axes], TRUST.command_weight * commands], axis=-1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Trust:
    body: Body
    errors: Floats
    """(K, D) in typical moves at a speed of 1: what the errors after 1 to K steps have nearly always been below."""
    tried: Array
    """(M, Z) manners that cover those of the real steps."""

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self.tried.T)

    def novelty(self, manners: Array) -> Floats:
        """(..., Z) -> (...) the distance to the nearest that was tried."""
        if not len(self.tried):
            return np.full(manners.shape[:-1], TRUST.first_novelty)
        flat = np.ascontiguousarray(manners.reshape(-1, manners.shape[-1]).T)
        return _nearest(flat, self._columns).reshape(manners.shape[:-1])

    def tubes(self, rollouts: Rollouts, manners: Array) -> tuple[Floats, Floats]:
        """(T, B) twice: the recent speed, by which `errors` scale; and how far the place may stray by novelty."""
        speeds = self.body.speed(rollouts.moves) + TRUST.idle
        strays = TRUST.extrapolation * self.novelty(manners) * speeds
        return _trailing(speeds, TRUST.reaction, True), _trailing(strays, TRUST.reaction, False)


@compiled
def _nearest(points: Array, known: Array) -> Floats:
    """(Z, N), (Z, M) -> (N,). The inner loops run along N, which vector instructions need."""
    least, squares = np.full(points.shape[1], np.inf, np.float32), np.empty(points.shape[1], np.float32)
    for index in range(known.shape[1]):
        squares[:] = 0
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
