"""Values as searches read them: exact tables, or a residual network over the heuristic."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from raycmax.planner.arrays import Array, Floats, Ints
from raycmax.planner.checked_model import CheckedModel
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.keys import combine, goal_keys, with_every_action


class StateValues(Protocol):
    def state_values(self, model: CheckedModel, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        """V (B,) of states off the goal. May overwrite `heuristic` (B,)."""


class ActionValues(Protocol):
    def action_values(
        self, model: CheckedModel, states: Floats, goals: Floats, next_states: Floats, costs: Floats
    ) -> Floats:
        """Q (B, A), given the model's next states (B, A, D) and costs (B, A)."""


class ValueTable(KeyedRows):
    """V for each state and goal, starting at h; or Q, starting at the model's cost plus h."""

    def __init__(self) -> None:
        super().__init__([("value", "f8")])

    @staticmethod
    def keys(model: CheckedModel, states: Floats, goals: Floats, actions: Ints | None = None) -> Ints:
        keys = combine(model.space.keys(states), goal_keys(goals))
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
        actions, allowed = costs.shape[1], np.isfinite(costs)
        values = costs.copy()
        values[allowed] += model.estimate(next_states[allowed], goals[np.nonzero(allowed)[0]])[0]
        if len(self):
            rows = self.find(with_every_action(self.keys(model, states, goals), actions))
            np.maximum(values, self["value"][rows], out=values, where=rows >= 0)
        return values


@dataclass(frozen=True)
class Network:
    """A ReLU network with its input normaliser, as float32 arrays. NumPy beats PyTorch at this size."""

    mean: Array
    inverse_spread: Array
    layers: tuple[tuple[Array, Array], ...]
    """Each layer's weights (inputs, outputs) and bias."""
    input_limit: float

    def __call__(self, features: Array) -> Array:
        """(B, F) -> (B, outputs)."""
        hidden = features - self.mean
        hidden *= self.inverse_spread
        np.minimum(hidden, self.input_limit, out=hidden)
        np.maximum(hidden, -self.input_limit, out=hidden)
        for index, (weights, bias) in enumerate(self.layers):
            if index:
                np.maximum(hidden, 0, out=hidden)
            hidden = hidden @ weights
            hidden += bias
        return np.asarray(hidden)


@dataclass(frozen=True)
class Residual:
    """V = h + r(features), or with one output for each action, Q = h + r_a(features)."""

    network: Network
    cost_scale: float
    """The cost that an output of 1 stands for."""

    def state_values(self, model: CheckedModel, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        heuristic += self.cost_scale * self.network(model.features(states, goals))[:, 0]
        return heuristic

    def action_values(
        self, model: CheckedModel, states: Floats, goals: Floats, next_states: Floats, costs: Floats
    ) -> Floats:
        residuals = self.cost_scale * self.network(model.features(states, goals))
        return np.asarray(model.estimate(states, goals)[0][:, None] + residuals)
