"""Values as searches read them: exact tables, or a residual network over the heuristic."""

from dataclasses import dataclass

import numpy as np

from raycmax.common.arrays import Array, Floats, Ints
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.keys import combine, keys_with_goals, with_every_action
from raycmax.planner.search.network import Network


def one_step_values(model: CheckedModel, goals: Floats, next_states: Floats, costs: Floats) -> Floats:
    """(B, A) the model's cost plus h of its next state."""
    allowed, values = np.isfinite(costs), costs.copy()
    if np.count_nonzero(allowed):
        values[allowed] += model.estimate(next_states[allowed], goals[np.nonzero(allowed)[0]])[0]
    return values


class ValueTable(KeyedRows):
    """V for each state and goal, starting at h; or Q, starting at the model's cost plus h."""

    def __init__(self) -> None:
        super().__init__([("value", "f8")])

    @staticmethod
    def keys(model: CheckedModel, states: Floats, goals: Floats, actions: Ints | None = None) -> Ints:
        keys = keys_with_goals(states, model.space.lattice, goals)
        return keys if actions is None else combine(keys, actions)

    def assign(self, keys: Ints, values: Floats) -> None:
        rows = self.edit(keys)
        self["value"][rows] = values

    def raise_to(self, keys: Ints, values: Floats) -> None:
        rows = self.edit(keys)
        np.maximum.at(self["value"], rows, values)

    def state_values(self, model: CheckedModel, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        if not len(self):
            return heuristic
        rows = self.find(self.keys(model, states, goals))
        return np.where(rows >= 0, self["value"][rows], heuristic)

    def action_values(
        self, model: CheckedModel, states: Floats, goals: Floats, next_states: Floats, costs: Floats
    ) -> Floats:
        values = one_step_values(model, goals, next_states, costs)
        if len(self):
            rows = self.find(with_every_action(self.keys(model, states, goals), costs.shape[1]))
            np.maximum(values, self["value"][rows], out=values, where=rows >= 0)
        return values


@dataclass(frozen=True)
class Residual:
    """V = h + r(features), or with one output for each action, Q = h + r_a(features)."""

    network: Network
    cost_scale: float
    """The cost that an output of 1 stands for."""

    def residuals(self, model: CheckedModel, states: Floats, goals: Floats) -> Array:
        """(B, outputs)"""
        return self.cost_scale * self.network(model.features(states, goals))

    def state_values(self, model: CheckedModel, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        heuristic += self.residuals(model, states, goals)[:, 0]
        return heuristic

    def action_values(
        self, model: CheckedModel, states: Floats, goals: Floats, next_states: Floats, costs: Floats
    ) -> Floats:
        return np.asarray(model.estimate(states, goals)[0][:, None] + self.residuals(model, states, goals))
