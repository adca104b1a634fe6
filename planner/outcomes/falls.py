"""The moves that would repeat a fall. Unlike a price, no saving outweighs this. Lengths are in steps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.keys import with_every_action
from raycmax.planner.outcomes.model import Doubt, Moves, Prices
from raycmax.planner.outcomes.places import Workspace


class _Constants(NamedTuple):
    core: float = 0.5
    """Around a fall, what is closed. More would also close the ledge beside a pit."""
    reach: float = 5.0
    """How far a pit may extend from a fall."""
    same_way: float = 0.1
    """A move is as safe as an earlier one if it begins and ends this near to that."""
    nearest: int = 8
    """How many falls a move is compared with."""


FALLS = _Constants()


class Closure(IntEnum):
    SHUT = 0
    IN_QUESTION = 1
    """A slip, in a world that has yet to show that it slips. The robot may go up to it, to find that out."""
    RISKED = 2
    """As a last resort."""
    OPEN = 3


@dataclass(frozen=True, eq=False)
class Falls(ABC):
    """M of them, which nothing has refuted."""

    rows: Array
    """(M,) of the log."""
    workspace: Workspace
    steps: Floats
    tree: Any
    """Of the `places` in which they are taken to have happened."""

    @abstractmethod
    def closures(self, model: CheckedModel, moves: Moves, goals: Floats) -> Ints:
        """(B, A) of `Closure`, for moves with their expected ends."""

    def charge(self, model: CheckedModel, moves: Moves, goals: Floats, prices: Prices, doubt: Doubt) -> None:
        closures = self.closures(model, moves, goals)
        moves.costs[closures < Closure.OPEN] += prices.repeat if doubt.falls else np.inf
        moves.costs[closures == Closure.SHUT] = np.inf

    def places(self, model: CheckedModel, states: Floats) -> Floats:
        """(..., D) -> (..., W)."""
        return (
            self.workspace(model, states) if self.workspace.exists else model.space.embed(states, self.steps)
        )

    def near(self, model: CheckedModel, states: Floats) -> Bools:
        """(..., D) -> (...) whether the same pit may reach there."""
        gaps = self.tree.query(self.places(model, states), distance_upper_bound=FALLS.reach)[0]
        return np.asarray(gaps < np.inf)


@dataclass(frozen=True, eq=False)
class LatticeFalls(Falls):
    closed: KeyedRows
    """The `closure` of the pairs that fell, and of the states in which they did."""

    def of_keys(self, keys: Ints) -> Ints:
        return np.asarray(self._closures[self.closed.find(keys)])

    @cached_property
    def _closures(self) -> Ints:
        return np.append(self.closed["closure"], Closure.OPEN)

    def closures(self, model: CheckedModel, moves: Moves, goals: Floats) -> Ints:
        pairs = with_every_action(model.space.keys(moves.states), model.space.actions)
        return np.asarray(np.minimum(self.of_keys(pairs), self.of_keys(model.space.keys(moves.next_states))))


@dataclass(frozen=True, eq=False)
class SmoothFalls(Falls):
    """Each closes a ball for every heading, but not for every speed: that may have been its cause."""

    others: Bools
    """(D,) the straight axes that move without the workspace."""
    same: Floats
    """(D,) the outcome model's `same_start`."""
    retries: int
    centres: Any = None
    """A KD-tree of the balls."""
    ledges: Any = None
    """And one of the starts and ends (2E) of moves that have cut the edge of a ball unharmed."""

    def points(self, model: CheckedModel, states: Floats) -> Floats:
        """(..., D) -> (..., E) in the space of the balls."""
        others = (states / self.steps)[..., self.others & self.workspace.exists]
        return np.concatenate([self.places(model, states), others], axis=-1)

    def closures(self, model: CheckedModel, moves: Moves, goals: Floats) -> Ints:
        states, next_states, costs = moves
        ends = np.where((costs < np.inf)[..., None], next_states, states[:, None])
        starts = self.points(model, states)
        ways = self.points(model, ends) - starts[:, None]
        reach = np.linalg.norm(ways, axis=2).max(initial=0) + FALLS.core
        near = self.centres.query(starts, FALLS.nearest, distance_upper_bound=reach)[1]
        counts = np.zeros(costs.shape, np.int64)
        if (close := near[:, 0] < len(self.rows)).any():
            counts[close] = self._entered(starts[close], ways[close], near[close])
        if self.ledges and (origins := (entering := np.nonzero(counts))[0]).size:
            both = np.hstack([starts[origins], starts[origins] + ways[entering]])
            counts[entering] *= self.ledges.query(both, p=np.inf)[0] > FALLS.same_way
        # With a noisy pose, an arrival may have passed for a fall.
        if (entering := np.nonzero(counts))[0].size:
            counts[entering] *= ~model.estimate(ends[entering], goals[entering[0]])[1]
        gaps = np.abs(model.space.difference(states[:, None], self.rows["state"]))
        repeated = np.zeros_like(counts)
        origins, falls = np.nonzero((gaps < self.same).all(axis=2))
        np.add.at(repeated, (origins, self.rows["action"][falls]), 1)
        counts = np.maximum(counts, repeated)
        return np.select([counts > self.retries, counts > 0], [Closure.SHUT, Closure.RISKED], Closure.OPEN)

    def _entered(self, starts: Floats, ways: Floats, near: Ints) -> Ints:
        """(B, E), (B, A, E), (B, K) -> (B, A) balls. A move that only draws away may leave one."""
        towards = self.centres.data[near.clip(max=len(self.rows) - 1)] - starts[:, None]
        along, lengths = ways @ towards.swapaxes(1, 2), (ways**2).sum(axis=2, keepdims=True)
        shares = np.clip(along / np.maximum(lengths, 1e-12), 0, 1)
        gaps = (towards**2).sum(axis=2)[:, None] - shares * (2 * along - shares * lengths)
        entered = (along > 1e-9) & (gaps < FALLS.core**2) & (near < len(self.rows))[:, None]
        return np.asarray(entered.sum(axis=2))
