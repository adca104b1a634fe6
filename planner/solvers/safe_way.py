"""Once a task has a safe way, leaving it near a fall costs more than any shortcut saves."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial import cKDTree

from raycmax.common.arrays import Floats
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.falls import Falls
from raycmax.planner.outcomes.model import Moves
from raycmax.planner.outcomes.table import TableOutcomes


class _Constants(NamedTuple):
    aside: float = 0.1
    """In steps. So far off the way costs one more move, or each trip would creep a little nearer."""
    points: int = 16
    """Along each of the way's moves."""


SAFE_WAY = _Constants()


@dataclass(frozen=True, eq=False)
class SafeWay:
    """A price and no closure, since the way may become blocked. On a lattice, it is all tried pairs."""

    falls: Falls
    price: float
    tree: Any = None
    """Of places along it, where states do not repeat."""

    @classmethod
    def through(cls, model: CheckedModel, falls: Falls, price: float, states: Floats) -> Self:
        places = falls.places(model, states)
        shares = np.linspace(0, 1, SAFE_WAY.points + 1)[:, None, None]
        along = places[:-1] + shares * np.diff(places, axis=0)
        return cls(falls, price, cKDTree(along.reshape(-1, places.shape[1])))

    def charge(self, model: CheckedModel, moves: Moves, outcomes: Any) -> None:
        """For moves with their expected ends."""
        near = moves.costs < np.inf
        near[near] = self.falls.near(model, moves.next_states[near])
        if isinstance(outcomes, TableOutcomes):
            moves.costs[near & ~outcomes.tried(model.space, moves.states)] += self.price
        elif near.any():
            gaps = self.tree.query(self.falls.places(model, moves.next_states[near]))[0]
            moves.costs[near] += np.minimum(model.space.unit_cost * (gaps / SAFE_WAY.aside) ** 2, self.price)
