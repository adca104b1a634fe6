"""For each tried pair, the one outcome that a search should count on."""

from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.graphs import cost_to_go
from raycmax.planner.model.keys import with_every_action
from raycmax.planner.model.space import Space

_FALLS_RISKED = 3
"""How often a move that has only ever ended in a fall is made, if there is no other way."""


class Doubt(NamedTuple):
    """Ways that last failed at or before these steps are searched as the model has them."""

    once_worked: int = 0
    blocked: int = 0
    falls: int = 0

    def covers(self, steps: Ints, worked: Bools | bool, fell: Bools) -> Bools:
        due = np.where(fell, self.falls, np.maximum(self.once_worked * worked, self.blocked))
        return np.asarray(steps <= due)


NO_DOUBT = Doubt()


class Beliefs(KeyedRows):
    """Has the keys and the order of `Experience.pairs`. A fall has an infinite cost."""

    def __init__(self, axes: int) -> None:
        super().__init__(
            [
                ("next_state", "f8", (axes,)),
                ("cost", "f8"),
                ("wrong", "?"),  # it differs from the model's
                ("worked", "?"),  # the model's outcome has been seen at some time
                ("step", "i8"),
                ("tries", "i8"),  # 0 once it has expired
            ]
        )

    def follow(self, experience: Experience, rows: Ints, trust_model: Bools | None = None) -> bool:
        """Take the latest outcome of these rows of the experience. Returns whether that is news.

        With `trust_model` (N,), the world is noisy: the model's outcome is kept where it says so, and the
        most frequent one taken elsewhere.
        """
        if len(self) > len(experience.pairs):  # the experience has made room
            self.keep(np.zeros(0, np.int64))
            self.follow(experience, np.arange(len(experience.pairs)))
        pairs, each = experience.pairs.rows[rows], np.arange(len(rows))
        slots = pairs["latest"] if trust_model is None else pairs["weights"].argmax(axis=1)
        wrong = ~pairs["resembles"][each, slots, pairs["action"]]
        if trust_model is not None:
            wrong &= ~trust_model
        next_states = np.where(wrong[:, None], pairs["next_states"][each, slots], pairs["predicted"])
        costs = np.where(pairs["falls"][each, slots], np.inf, pairs["costs"][each, slots])
        costs = np.where(wrong & (pairs["predicted_cost"] < np.inf), costs, pairs["predicted_cost"])

        own = self.edit(pairs["key"].copy())
        news = self["wrong"][own] != wrong
        if wrong.any():
            moved = (self["next_state"][own] != next_states).any(axis=1)
            news |= wrong & (moved | ~np.isclose(self["cost"][own], costs, 0.01, 0))
        self["next_state"][own], self["cost"][own], self["wrong"][own] = next_states, costs, wrong
        self["worked"][own], self["step"][own] = pairs["discrepancies"] < pairs["tries"], pairs["step"]
        self["tries"][own] = pairs["tries"]
        return bool(news.any())

    def expire(self, old: Bools) -> None:
        """These rows count as untried again."""
        rows = self.edit(self["key"][old & (self["tries"] > 0)])
        self["wrong"][rows], self["tries"][rows] = False, 0

    def correct(
        self, space: Space, states: Floats, next_states: Floats, costs: Floats, doubt: Doubt = NO_DOUBT
    ) -> Bools:
        """Put the believed outcomes in place of the model's. Returns which pairs (B, A) have been tried."""
        rows = self.find(with_every_action(space.keys(states), space.actions))
        tried = rows >= 0
        if tried.any():
            origins, actions = np.nonzero(tried)
            held = rows[origins, actions]
            tried[origins, actions] = self["tries"][held] > 0
            wrong = self["wrong"][held] & ~self.doubted(held, doubt)
            origins, actions, held = origins[wrong], actions[wrong], held[wrong]
            next_states[origins, actions], costs[origins, actions] = (
                self["next_state"][held],
                self["cost"][held],
            )
        return tried

    def doubted(self, rows: Ints, doubt: Doubt) -> Bools:
        """Which of these rows are due for another try."""
        worked, fell = self["worked"][rows], self["cost"][rows] == np.inf
        hopeless = fell & ~worked & (self["tries"][rows] >= _FALLS_RISKED)
        return np.asarray(doubt.covers(self["step"][rows], worked, fell) & ~hopeless)

    def known_route(
        self, experience: Experience, model: CheckedModel, state: Floats, goal: Floats
    ) -> tuple[Floats, Ints, Floats] | None:
        """The cheapest way to the goal that uses tried pairs only: states, actions and costs to go."""
        usable = np.flatnonzero((self["cost"] < np.inf) & (self["tries"] > 0))
        if not len(usable):
            return None
        space, costs = model.space, self["cost"][usable]
        states = np.concatenate([state[None], experience.pairs["state"][usable], self["next_state"][usable]])
        _, firsts, nodes = np.unique(space.keys(states), return_index=True, return_inverse=True)
        tails, heads = np.split(nodes[1:], 2)
        if nodes[0] not in tails:
            return None
        ends = np.flatnonzero(model.estimate(states[firsts], np.tile(goal, (len(firsts), 1)))[1])
        if not len(ends):
            return None
        values, onward = cost_to_go(len(firsts), tails, heads, costs, ends)
        if values[nodes[0]] == np.inf:
            return None
        actions = np.full(len(firsts), -1)
        best = np.flatnonzero(heads == onward[tails])
        best = best[
            np.argsort(-costs[best], kind="stable")
        ]  # of parallel edges, the cheapest is written last
        actions[tails[best]] = experience.pairs["action"][usable[best]]
        path = [int(nodes[0])]
        while onward[path[-1]] >= 0:
            path.append(int(onward[path[-1]]))
        return states[firsts[path]], actions[path], values[path]
