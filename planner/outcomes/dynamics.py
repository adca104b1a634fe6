"""The dynamics residual: the part of the model's error that holds everywhere, such as a gain or a bias.

It is linear in F features. Lengths are in typical steps, and K is the number of outputs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, inlined, lean
from raycmax.planner.model.space import Space
from raycmax.planner.outcomes.model import Moves


class _Constants(NamedTuple):
    extrapolation: float = 2.0
    """A move unlike any so far, such as a first push, errs by at most this many times the largest error."""
    most_products: int = 100
    """Features that are products with angles are left out beyond this many."""
    lever: float = 3.0
    """The scale of the distance between a pivot and the point that is measured."""


DYNAMICS = _Constants()
IDLE = 1e-6
"""A move along an axis that is less than this is none."""
_EXTRAPOLATION, _LEVER, _MOST_PRODUCTS = DYNAMICS.extrapolation, DYNAMICS.lever, DYNAMICS.most_products


@dataclass(frozen=True)
class Pairs:
    """What the model says of N state-action pairs."""

    space: Space
    states: Floats
    """(N, D), in the state's own units."""
    actions: Ints
    moves: Floats
    """(N, D)"""
    drifts: Floats
    """(N, D) the part of the move that all actions share."""
    steps: Floats
    """(D,) the unit of the moves."""

    @classmethod
    def logged(cls, space: Space, rows: Array, steps: Floats) -> Self:
        states, actions = rows["state"].copy(), rows["action"].astype(np.int64)
        return cls(space, states, actions, rows["model_move"] / steps, rows["drift"] / steps, steps)

    @classmethod
    def of(cls, space: Space, moves: Moves, steps: Floats) -> Self:
        """All B A of them."""
        (states, ways, drifts), actions = (
            np.empty((3, moves.costs.size, len(steps))),
            np.empty(moves.costs.size, np.int64),
        )
        _list(
            np.ascontiguousarray(moves.states),
            moves.next_states,
            moves.costs,
            space.periods,
            steps,
            states,
            actions,
            ways,
            drifts,
        )
        return cls(space, states, actions, ways, drifts, steps)

    def __getitem__(self, rows: slice | Bools) -> Self:
        columns = {name: getattr(self, name)[rows] for name in ("states", "actions", "moves", "drifts")}
        return replace(self, **columns)

    @property
    def idle(self) -> Bools:
        """(N, K) the axes that the model leaves as they are. Those are fitted apart, since what is learned of
        a block that is pushed says nothing of one that is not."""
        return np.column_stack([np.abs(self.moves) < IDLE, np.zeros(len(self.moves), bool)])

    @property
    def directions(self) -> Floats:
        """(N, V), whose inner products say how alike two moves are."""
        return np.hstack([self.moves, self.moves - self.drifts, np.full((len(self.moves), 1), 0.5)])

    @property
    def groups(self) -> list[int]:
        """The sizes of the groups of features. The first three have one for each axis."""
        axes, actions, angles = self.space.axes, self.space.actions, int(np.count_nonzero(self.space.periods))
        products = 2 * angles * actions, 2 * angles * axes, 2 * angles * axes, angles * axes
        sizes = (
            axes,
            axes,
            axes,
            1,
            actions,
            2 * angles,
            *[size * (size <= _MOST_PRODUCTS) for size in products],
        )
        return [size for size in sizes if size]

    def features(self, count: int) -> Floats:
        """(N, F), given F."""
        features, space = np.zeros((len(self.actions), count)), self.space
        angles, pairs = space.periods.nonzero()[0], (self.states, self.actions, self.moves, self.drifts)
        _describe(*pairs, self.steps, space.periods, angles, space.actions, features)
        return features


@lean
def _list(
    starts: Floats,
    ends: Floats,
    costs: Floats,
    periods: Floats,
    steps: Floats,
    states: Floats,
    actions: Ints,
    moves: Floats,
    drifts: Floats,
) -> None:
    """As `Space.moves`, in steps, and with a row for each pair."""
    count = costs.shape[1]
    for row in range(len(starts)):
        for axis in range(len(steps)):
            total, allowed, period = 0.0, 0, periods[axis]
            for action in range(count):
                move = ends[row, action, axis] - starts[row, axis] if costs[row, action] < np.inf else 0.0
                move = (move - period * np.rint(move / period) if period else move) / steps[axis]
                moves[row * count + action, axis] = move
                total, allowed = total + move, allowed + (costs[row, action] < np.inf)
            for action in range(count):
                pair = row * count + action
                states[pair, axis], drifts[pair, axis] = starts[row, axis], total / max(allowed, 1)
                actions[pair] = action


@lean
def _describe(
    states: Floats,
    actions: Ints,
    moves: Floats,
    drifts: Floats,
    steps: Floats,
    periods: Floats,
    angles: Ints,
    count: int,
    features: Floats,
) -> None:
    """The move, the action's effect, the drift, 1 and the action. With angles, their products too."""
    axes, circle = len(steps), 2 * len(angles)
    levers = 3 * axes + 1 + count
    by_action = levers + circle
    by_effect = by_action + count * circle * (count * circle <= _MOST_PRODUCTS)
    by_move = by_effect + 2 * axes * circle * (axes * circle <= _MOST_PRODUCTS)
    for pair in range(len(actions)):
        row = features[pair]
        for axis in range(axes):
            row[axis], row[2 * axes + axis] = moves[pair, axis], drifts[pair, axis]
            row[axes + axis] = moves[pair, axis] - drifts[pair, axis]
        row[3 * axes] = row[3 * axes + 1 + actions[pair]] = 1.0
        for index in range(len(angles)):
            axis = angles[index]
            turn = 2 * np.pi * moves[pair, axis] * steps[axis] / periods[axis]
            halfway = 2 * np.pi * states[pair, axis] / periods[axis] + turn / 2
            sine, cosine, chord = np.sin(halfway), np.cos(halfway), 2 * _LEVER * np.sin(turn / 2)
            # The point that is measured may lie off the pivot, and a move may bend more than the model says.
            for column, along, change in ((index, sine, cosine), (len(angles) + index, cosine, -sine)):
                row[levers + column] = chord * change
                if by_effect > by_action:
                    row[by_action + actions[pair] * circle + column] = along
                for other in range(2 * axes if by_move > by_effect else 0):
                    row[by_effect + other * circle + column] = row[axes + other] * along
            for other in range(axes if by_move < len(row) else 0):
                row[by_move + other * len(angles) + index] = row[other] * turn


@dataclass(frozen=True)
class DynamicsResidual:
    """It is true if it corrects anything."""

    weights: Floats
    """(2, F, K) for axes that move, and for idle ones."""
    largest: Floats
    """(K,) the largest errors that it was fitted to."""

    def __bool__(self) -> bool:
        return self._corrects

    @cached_property
    def _corrects(self) -> bool:
        return bool(self.weights.any())

    def __call__(self, pairs: Pairs) -> Floats:
        """(N, K)"""
        both = pairs.features(self.weights.shape[1]) @ self.weights
        _choose(both, pairs.moves, self.largest)
        return np.asarray(both[0])

    def on_top_of(self, first: Self) -> Self:
        """The sum of the two, if this one was fitted to what the `first` leaves."""
        return replace(self, weights=self.weights + first.weights, largest=self.largest + first.largest)


@lean
def _choose(both: Floats, moves: Floats, largest: Floats) -> None:
    """Leave in the first of `both` (2, N, K) the one that applies, within its limit."""
    for pair in range(len(moves)):
        for output in range(len(largest)):
            move = abs(moves[pair, output]) if output < moves.shape[1] else -1.0
            both[0, pair, output] = limited(both[int(0 <= move < IDLE), pair, output], largest[output], move)


@inlined
def limited(correction: float, largest: float, move: float) -> float:
    """Within what the `largest` error so far makes credible, or the length of the `move` along that axis."""
    limit = max(_EXTRAPOLATION * largest, move)
    return min(max(correction, -limit), limit)
