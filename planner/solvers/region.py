"""Expected costs in a noisy world: value iteration over the states that searches have expanded."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints, compiled, inlined
from raycmax.common.background import slices
from raycmax.planner.experience.sensed import Sensed
from raycmax.planner.keyed_rows import KeyedRows
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.graphs import cost_to_go
from raycmax.planner.model.space import Space


class _Constants(NamedTuple):
    small: int = 2000
    """Up to this many states the region is flooded."""
    rings: int = 3
    """The least margin of states around what a search expanded, for the noise to stray into."""
    states_per_step: int = 200
    """A larger region is solved less often. In between, only the robot's own state is brought up to date."""
    work: float = 3e7
    """Multiplications that one solve may take, if that allows more than a few sweeps."""
    failure: float = 20.0
    """A fall costs this many times the task."""
    optimism: float = 0.5
    """In standard errors, the bonus for what is known from few tries."""


REGION = _Constants()


class Dynamics(NamedTuple):
    """How the region's N states behave, with P tried pairs of M outcomes each."""

    shares: Floats
    """(A, A + 2), from `Noise`."""
    tries: Floats
    """(A,), likewise."""
    pair_rows: Ints
    """(N, A) or -1"""
    pooled: Floats
    """(P,) the weight of the shares beside the pair's own outcomes."""
    weights: Floats
    """(P, M)"""
    heads: Ints
    """(P, M) each outcome's row in the region; -1 for a fall."""
    costs: Floats
    """(P, M)"""
    pits: Bools
    """(N,) the states in which the robot falls."""
    failure: float
    """The cost of a fall or a dead end."""


class Region(KeyedRows):
    """The states known for one goal: expanded ones, and the rim of their successors."""

    def __init__(self, space: Space) -> None:
        actions = (space.actions,)
        super().__init__(
            [
                ("state", "f8", (space.axes,)),
                ("value", "f8"),
                ("heuristic", "f8"),
                ("at_goal", "?"),
                ("expanded", "?"),
                ("parent", "i8"),  # of a state on the rim
                ("heads", "i8", actions),
                ("model_costs", "f8", actions),
                ("costs", "f8", actions),  # inf through a sensed place
                ("surcharges", "f8", actions),
            ]
        )
        self.route = np.inf
        """The cost of the best one without noise, when the region last grew."""
        self.solved_at = self.sensings = 0
        """The belief's counts when it was last solved, and when it last heeded the sensed places."""

    def include(self, model: CheckedModel, states: Floats, goal: Floats, parents: Ints) -> Ints:
        """The rows of `states` (B, D). New ones join the rim."""
        known, rows = len(self), self.edit(model.space.keys(states))
        new = np.flatnonzero(rows >= known)
        if len(new):
            new = new[np.unique(rows[new], return_index=True)[1]]
            heuristic, at_goal = model.estimate(states[new], np.tile(goal, (len(new), 1)))
            added = self.rows[known:]
            added["state"], added["parent"], added["at_goal"] = states[new], parents[new], at_goal
            added["value"] = added["heuristic"] = heuristic
        return rows

    def expand(
        self,
        model: CheckedModel,
        states: Floats,
        goal: Floats,
        sensed: Sensed | None = None,
        deadline: float | None = None,
    ) -> None:
        rows = np.unique(self.include(model, states, goal, np.full(len(states), -1)))
        rows = rows[~(self["expanded"][rows] | self["at_goal"][rows])]
        if len(rows) and model.fetch(self["state"][rows], None, deadline):
            next_states, costs = model.successors(self["state"][rows], off_goal=True)
            allowed = np.isfinite(costs)
            heads = rows[:, None].repeat(costs.shape[1], axis=1)
            heads[allowed] = self.include(model, next_states[allowed], goal, heads[allowed])
            self["heads"][rows], self["model_costs"][rows], self["expanded"][rows] = heads, costs, True
            self._forbid(model, sensed, rows)

    def heed(self, model: CheckedModel, sensed: Sensed | None, sensings: int) -> None:
        if sensings != self.sensings and len(rows := np.flatnonzero(self["expanded"])):
            self._forbid(model, sensed, rows)
        self.sensings = sensings

    def _forbid(self, model: CheckedModel, sensed: Sensed | None, rows: Ints) -> None:
        met = (
            sensed.forbids(model, self["state"][rows], self["state"][self["heads"][rows]])
            if sensed
            else False
        )
        self["costs"][rows] = np.where(met, np.inf, self["model_costs"][rows])

    def rim(self) -> Ints:
        return np.flatnonzero(~(self["expanded"] | self["at_goal"]))

    def raise_to_routes(self, pairs: KeyedRows, dynamics: Dynamics, space: Space) -> Floats:
        """Lift the values to the cost of the best route without noise, and return those costs (N,).

        From the heuristic alone, value iteration would need a sweep for each step of a detour.
        """
        heads, costs = self["heads"].copy(), self["costs"] + self["surcharges"]
        tried = np.nonzero(dynamics.pair_rows >= 0)
        rows = dynamics.pair_rows[tried]
        wrong = pairs["wrong"][rows] & (dynamics.pooled[rows] < 1) & (costs[tried] < np.inf)
        # One that still works now and then is a way, however slow.
        wrong &= ~(pairs["worked"][rows] & (dynamics.heads[rows] == heads[tried][:, None]).any(axis=1))
        changed, rows = (tried[0][wrong], tried[1][wrong]), rows[wrong]
        heads[changed], costs[changed] = (
            self.find(space.keys(pairs["next_state"][rows])),
            pairs["cost"][rows],
        )
        usable = self["expanded"][:, None] & (costs < np.inf) & (heads >= 0) & ~dynamics.pits[heads]
        ends = np.flatnonzero(self["at_goal"])
        if not len(ends):
            return np.full(len(self), np.inf)
        routes = cost_to_go(len(self), np.nonzero(usable)[0], heads[usable], costs[usable], ends)[0]
        np.maximum(self["value"], routes, out=self["value"], where=routes < np.inf)
        return routes

    def solve(self, dynamics: Dynamics, closed: bool, unit_cost: float, deadline: float | None) -> None:
        """Sweep, nearest to the goal first. If `closed`, the rim is a step out of the way, not a way out."""
        order = np.argsort(self["value"], kind="stable")
        order, self["value"][dynamics.pits] = order[~dynamics.pits[order]], dynamics.failure
        sweeps = int(np.clip(REGION.work / (self["costs"].size * len(dynamics.shares)), 3, 1000))
        for _ in range(sweeps):
            change = 0.0
            for part in slices(len(order), 1024):
                change = max(change, _sweep(self.rows, order[part], dynamics, closed))
                if deadline is not None and time.perf_counter() >= deadline:
                    return
            if change < 1e-3 * unit_cost:
                return

    def action_values(self, row: int, dynamics: Dynamics, allowed: Bools | None) -> tuple[Floats, Floats]:
        """Q (A,), and the same less a bonus for what is known from few tries."""
        values = _action_values(self.rows, row, dynamics)
        if allowed is None:
            self["value"][row] = min(values.min(), dynamics.failure)
        else:
            values[~allowed] = np.inf
        hopeful = values - REGION.optimism * _doubts(self.rows, row, dynamics)
        return values, np.where(values < dynamics.failure, hopeful, values)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"counts": [self.route, self.solved_at, self.sensings]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.route, self.solved_at, self.sensings = state["counts"]


@inlined
def _acting_as(nodes: Array, row: int, action: int, like: int, actions: int) -> tuple[int, float]:
    """Where the model says that an action ends when it acts as `like`, and at what cost."""
    node = nodes[row]
    acts_as = action if like > actions else like  # an outcome like no action's is taken as the model's
    if acts_as == actions or node.costs[acts_as] == np.inf:
        return row, node.costs[action]
    return node.heads[acts_as], node.costs[acts_as]


@compiled
def _doubts(nodes: Array, row: int, dynamics: Dynamics) -> Floats:
    """(A,) the standard error of each Q: that of the pooled shares, and that of the pair's own outcomes."""
    actions = len(dynamics.shares)
    doubts, visits = np.zeros(actions), 0.0
    for pair in dynamics.pair_rows[row]:
        visits += dynamics.weights[pair].sum() if pair >= 0 else 0.0
    confidence = math.sqrt(math.log(3 + visits))
    for action in range(actions):
        if nodes[row].costs[action] == np.inf:
            continue
        pair = dynamics.pair_rows[row, action]
        pooled, results = dynamics.pooled[pair] if pair >= 0 else 1.0, np.empty(actions + 2)
        stay = 0.0
        for like in range(actions + 2):
            head, cost = _acting_as(nodes, row, action, like, actions)
            results[like] = cost + min(nodes[head].value, dynamics.failure)
            stay += pooled * dynamics.shares[action, like] * (head == row)
        shares, tries = dynamics.shares[action], dynamics.tries[action]
        # As in Bernstein's bound: the spread says too little about a good outcome that was never seen.
        unseen = ((shares * results).sum() - results.min()) * confidence / tries
        doubts[action] = pooled * (_spread(results, shares) / np.sqrt(tries) + unseen)
        if pair >= 0:
            weights, results = dynamics.weights[pair], dynamics.costs[pair].copy()
            for slot, head in enumerate(dynamics.heads[pair]):
                results[slot] += min(nodes[head].value, dynamics.failure) if head >= 0 else dynamics.failure
                stay += (1 - pooled) * weights[slot] / weights.sum() * (head == row)
            doubts[action] += (1 - pooled) * _spread(results, weights) / np.sqrt(1 + weights.sum())
        doubts[action] /= max(1 - stay, 1e-12)  # like Q, for all the tries that it takes to leave
    return confidence * doubts


@inlined
def _spread(values: Floats, weights: Floats) -> float:
    total = mean = square = 0.0
    for index in range(len(values)):
        total += weights[index]
        mean += weights[index] * values[index]
        square += weights[index] * values[index] ** 2
    return math.sqrt(max(0.0, square / total - (mean / total) ** 2))


@inlined
def _action_value(nodes: Array, row: int, action: int, dynamics: Dynamics) -> float:
    """Q, with the action repeated until the robot leaves the state."""
    node, actions = nodes[row], len(dynamics.shares)
    if node.costs[action] == np.inf:
        return np.inf
    pair = dynamics.pair_rows[row, action]
    pooled = dynamics.pooled[pair] if pair >= 0 else 1.0
    total = stay = 0.0
    for like in range(actions + 2):
        chance = pooled * dynamics.shares[action, like]
        head, cost = _acting_as(nodes, row, action, like, actions)
        total += chance * (cost if head == row else cost + min(nodes[head].value, dynamics.failure))
        stay += chance * (head == row)
    if pair < 0:
        total += node.surcharges[action]
    else:
        tries = 0.0
        for slot in range(dynamics.weights.shape[1]):
            tries += dynamics.weights[pair, slot]
        for slot in range(dynamics.weights.shape[1]):
            chance, head = (1 - pooled) * dynamics.weights[pair, slot] / tries, dynamics.heads[pair, slot]
            onward = min(nodes[head].value, dynamics.failure) if head >= 0 else dynamics.failure
            total += chance * (dynamics.costs[pair, slot] + (head != row) * onward)
            stay += chance * (head == row)
    return float(total / max(1 - stay, 1e-12))


@compiled
def _action_values(nodes: Array, row: int, dynamics: Dynamics) -> Floats:
    values = np.empty(len(dynamics.shares))
    for action in range(len(values)):
        values[action] = _action_value(nodes, row, action, dynamics)
    return values


@compiled
def _sweep(nodes: Array, order: Ints, dynamics: Dynamics, closed: bool) -> float:
    """Returns the largest change."""
    change = 0.0
    for row in order:
        node = nodes[row]
        if node.at_goal:
            continue
        value = dynamics.failure
        if node.expanded:
            for action in range(len(dynamics.shares)):
                value = min(value, _action_value(nodes, row, action, dynamics))
        elif closed and node.parent >= 0:
            parent, back = nodes[node.parent], 0.0
            for action in range(len(dynamics.shares)):
                if parent.heads[action] == row:
                    back = parent.costs[action]
            value = min(value, max(node.heuristic, parent.value + back))
        else:
            value = min(value, node.heuristic)
        change = max(change, abs(value - node.value))
        node.value = value
    return change
