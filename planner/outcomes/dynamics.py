"""The dynamics residual: the part of the model's error that holds everywhere, such as a gain or a bias.

It is linear in F features. Lengths are in typical steps, and K is the number of outputs.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.model.space import Space


class _Constants(NamedTuple):
    extrapolation: float = 2.0
    """A move unlike any so far, such as a first push, errs by at most this many times the largest error."""
    most_products: int = 100
    """Features that are products with angles are left out beyond this many."""
    lever: float = 3.0
    """The scale of the distance between a pivot and the point that is measured."""


DYNAMICS = _Constants()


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
    steps: Floats | float = 1.0
    """(D,) the unit of the moves."""

    @classmethod
    def logged(cls, space: Space, rows: Array, steps: Floats) -> Self:
        return cls(
            space, rows["state"], rows["action"], rows["model_move"] / steps, rows["drift"] / steps, steps
        )

    def __getitem__(self, rows: slice | Bools) -> Self:
        columns = {name: getattr(self, name)[rows] for name in ("states", "actions", "moves", "drifts")}
        return replace(self, **columns)

    @property
    def idle(self) -> Bools:
        """(N, K) the axes that the model leaves as they are. Those are fitted apart, since what is learned of
        a block that is pushed says nothing of one that is not."""
        return np.column_stack([np.abs(self.moves) < 1e-6, np.zeros(len(self.moves), bool)])

    @property
    def directions(self) -> Floats:
        """(N, V), whose inner products say how alike two moves are."""
        return np.hstack([self.moves, self.moves - self.drifts, np.full((len(self.moves), 1), 0.5)])

    def feature_groups(self) -> list[Floats]:
        """The first three have a column for each axis."""
        effects, chosen, space = (
            self.moves - self.drifts,
            np.eye(self.space.actions)[self.actions],
            self.space,
        )
        groups = [self.moves, effects, self.drifts, np.ones((len(chosen), 1)), chosen]
        if not space.wraps:
            return groups
        moves, wraps = self.moves * self.steps, space.periods > 0
        before, halfway, after = (space.on_circle(self.states + share * moves) for share in (0, 0.5, 1))
        # The point that is measured may lie off the pivot, and a move may bend more than the model says.
        groups.append(DYNAMICS.lever * (after - before))
        turned = 2 * np.pi * moves[:, wraps] / space.periods[wraps]
        for left, right in (
            (chosen, halfway),
            (effects, halfway),
            (self.drifts, halfway),
            (self.moves, turned),
        ):
            if (width := left.shape[1] * right.shape[1]) <= DYNAMICS.most_products:
                groups.append((left[:, :, None] * right[:, None]).reshape(-1, width))
        return groups


@dataclass(frozen=True)
class DynamicsResidual:
    """It is true if it corrects anything."""

    weights: Floats
    """(2, F, K) for axes that move, and for idle ones."""
    columns: Ints
    """(2, K, S) the features that each output was fitted to."""
    covariances: Floats
    """(2, K, S, S) those of their weights' posterior."""
    largest: Floats
    """(K,) the largest errors that it was fitted to."""

    def __bool__(self) -> bool:
        return bool(self.weights.any())

    def __call__(self, pairs: Pairs) -> Floats:
        """(N, K)"""
        moving, idle = np.hstack(pairs.feature_groups()) @ self.weights
        limits = np.tile(DYNAMICS.extrapolation * self.largest, (len(moving), 1))
        np.maximum(limits[:, :-1], np.abs(pairs.moves), out=limits[:, :-1])
        return np.asarray(np.clip(np.where(pairs.idle, idle, moving), -limits, limits))

    def on_top_of(self, first: Self) -> Self:
        """The sum of the two, if this one was fitted to what the `first` leaves."""
        return replace(self, weights=self.weights + first.weights, largest=self.largest + first.largest)

    def variances(self, pairs: Pairs) -> Floats:
        """(N, K) of the predictions."""
        features = np.moveaxis(np.hstack(pairs.feature_groups())[:, self.columns], 0, 2)
        moving, idle = ((features @ self.covariances) * features).sum(axis=-1)
        return np.asarray(np.where(pairs.idle, idle.T, moving.T))
