"""A search that an earlier route guides, which is far cheaper than planning to the goal again."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.planner.model.space import Space
from raycmax.planner.outcomes.point_tree import PointTree
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.search.plan import Plan


class _Constants(NamedTuple):
    pull: float = 1.5
    """What a step away from the route is taken to cost, in the route's own moves."""
    weight: float = 1.3
    """It makes the search dive."""
    expansions: int = 30
    """For each of the route's moves. With more, a search of its own would do as well."""
    width: int = 16
    points: int = 4
    """Along each move, among which the nearest is looked for."""


CORRIDOR = _Constants()


@dataclass(frozen=True, eq=False)
class Alongside(Rule):
    """A state is worth the route's nearest point, plus the way there."""

    rule: Rule
    steps: Floats
    tree: PointTree
    values: Floats
    pull: float
    merging_lattice: Floats | None = None

    @classmethod
    def of(cls, rule: Rule, space: Space, steps: Floats, route: Plan) -> Self:
        moves = len(route.states) - 1
        places = np.linspace(0, moves, moves * CORRIDOR.points + 1)
        columns = (*space.embed(route.states, steps).T, route.values)
        *points, values = (np.interp(places, np.arange(moves + 1), column) for column in columns)
        pull = CORRIDOR.pull * (float(np.median(-np.diff(route.values))) if moves else space.unit_cost)
        return cls(rule, steps, PointTree.of(np.transpose(points)), values, pull, rule.merging_lattice)

    def revise(self, edges: Edges) -> None:
        self.rule.revise(edges)

    def state_values(self, view: View, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        squares, nearest = self.tree.nearest(view.space.embed(states, self.steps), 1)
        joining = self.values[nearest[:, 0]] + self.pull * np.sqrt(squares[:, 0])
        return np.asarray(CORRIDOR.weight * np.maximum(heuristic, joining))
