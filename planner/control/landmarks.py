"""Costs to go along ways that have reached the goal, for where the heuristic has proved to be far too low."""

from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Array, Floats, compiled
from raycmax.planner.model.body import Body


class _Constants(NamedTuple):
    slope: float = 1.5
    """In typical steps, for each typical move by which a state is off them."""
    most: int = 400
    """Of one way. Every state of every rollout is compared with each."""


LANDMARKS = _Constants()


class Landmarks(NamedTuple):
    states: Floats
    values: Floats

    @classmethod
    def between(cls, body: Body, nodes: Floats, values: Floats, steps: int) -> Self:
        """A search's way, whose nodes (N, D) lie so many steps apart."""
        shares = np.arange(steps)[:, None] / steps
        states = nodes[:-1] + shares[..., None] * body.space.difference(nodes[1:], nodes[:-1])
        some = slice(None, None, 1 + steps * len(nodes) // LANDMARKS.most)
        along = (values[:-1] + shares * np.diff(values)).ravel()
        return cls(
            np.vstack([states.reshape(len(along), -1)[some], nodes[-1]]), np.append(along[some], values[-1])
        )

    def joined(self, rows: Array) -> Self:
        """With a real trip that has arrived, and what it really cost from each of its logged steps."""
        values = np.cumsum(rows["cost"][::-1])[::-1]
        states = np.vstack(
            [self.states[-LANDMARKS.most :], rows["state"][-LANDMARKS.most :], rows["next_state"][-1]]
        )
        return type(self)(states, np.hstack([self.values[-LANDMARKS.most :], values[-LANDMARKS.most :], 0.0]))

    def __call__(self, body: Body, states: Floats) -> Floats:
        """(..., D) -> (...) the least cost by way of any."""
        ours, theirs = (
            body.space.embed(each.reshape(-1, each.shape[-1]), body.units) for each in (states, self.states)
        )
        slope = LANDMARKS.slope * body.space.unit_cost
        return _least(np.ascontiguousarray(ours.T), np.ascontiguousarray(theirs), self.values, slope).reshape(
            states.shape[:-1]
        )


@compiled
def _least(points: Floats, known: Floats, values: Floats, slope: float) -> Floats:
    """(E, N), (M, E), (M,) -> (N,)"""
    least, squares = np.full(points.shape[1], np.inf), np.empty(points.shape[1])
    for index in range(len(known)):
        squares[:] = 0
        for axis in range(len(points)):
            for column in range(len(squares)):
                squares[column] += (points[axis, column] - known[index, axis]) ** 2
        for column in range(len(squares)):
            least[column] = min(least[column], values[index] + slope * np.sqrt(squares[column]))
    return least
