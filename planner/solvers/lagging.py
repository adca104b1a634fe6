"""Searching for a robot whose moves trail behind its commands.

What is already commanded cannot be changed, so a search starts where that will have led. From there on, each
node carries the motion with which it was reached.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.outcomes.lag import Lag
from raycmax.planner.outcomes.model import NO_DOUBT, Moves
from raycmax.planner.outcomes.smooth import SmoothOutcomes
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits, search
from raycmax.planner.search.lookahead import Edges, Rule, View
from raycmax.planner.snapshot import Snapshot


def reckoned(model: CheckedModel, outcomes: SmoothOutcomes) -> Floats:
    """The node in which the next command will begin to act."""
    assert outcomes.underway
    (state, commands, unseen, seen), lag = outcomes.underway, outcomes.lag
    pending, shares = unseen + lag.delay, np.zeros((1, model.space.actions))
    if seen not in outcomes.failures.steps:  # an obstacle takes the momentum
        np.add.at(shares[0], commands[pending:], lag.weights(len(commands) - unseen)[lag.delay :])
    for action in commands[:pending][::-1]:
        lag.blend(model, moves := Moves.of(model, state[None]), shares)
        outcomes.expect(model, moves)
        end, met = moves.next_states[0, action], outcomes.hazards(model, moves, NO_DOUBT)[1][:, 0, action]
        if moves.costs[0, action] == np.inf or met.any() or model.successors(end[None])[1].min() == np.inf:
            shares[:] = 0
        else:
            state, shares = end, lag.shares_after(shares)[:, action]
    return np.concatenate([state, state, shares[0], [lag.period - pending % lag.period]])


class _Lingering(CheckedModel):
    """A model's moves from the goal may be free. A robot that has yet to see its arrival makes some."""

    def successors(self, states: Floats, off_goal: bool = False) -> tuple[Floats, Floats]:
        next_states, costs = super().successors(states)
        return next_states, np.where(costs > 0, costs, self.space.unit_cost)


@dataclass(eq=False)
class _Blending(Rule):
    rule: Rule
    lag: Lag
    collision: float
    shares: Floats
    """(B, A) of the states that are being expanded."""

    def revise(self, edges: Edges) -> None:
        # The model does not say where a forbidden action leads, only that the robot is carried towards it.
        carried = self.lag.kept * (self.shares * (edges.costs == np.inf)).sum(axis=1, keepdims=True)
        self.lag.blend(edges.view.model, Moves(edges.states, edges.next_states, edges.costs), self.shares)
        self.rule.revise(edges)
        edges.costs += self.collision * carried


class Lagging(View):
    """It has nodes (2 D + A + 1) in the place of states.

    Each holds a state, the state in which the robot would coast to rest, the shares, and the steps until a
    pose is fresh. Only then does an arrival count, or the robot might for ever be seen beside the goal.
    """

    def __init__(
        self, model: Any, snapshot: Snapshot, rule: Rule, collision: float, ahead: Floats | None
    ) -> None:
        """`ahead` is what `reckoned` gives. In any other state, the robot is at rest."""
        super().__init__(model, snapshot, rule)
        frame, self.lag, self.ahead = self.frame, self.parts["outcomes"].lag, ahead
        self.axes, self._blending = frame.space.axes, _Blending(rule, self.lag, collision, np.empty(0))
        self.space = replace(frame.space, scales=np.ones(2 * self.axes + frame.space.actions + 1))
        self._plain, self._blended = View(model, snapshot, rule), View(model, snapshot, self._blending)
        self._blended.model = _Lingering(
            model, frame.space, frame.goal_threshold, frame.integer_goals, frame.tests_validity
        )

    def node(self, state: Floats) -> Floats:
        if self.ahead is not None and np.array_equal(state, self.ahead[: self.axes]):
            return self.ahead
        return np.concatenate([state, state, np.zeros(self.space.actions), [self.lag.period]])

    def _states(self, nodes: Floats) -> Floats:
        return nodes[:, : self.axes].copy()

    def expand(self, states: Floats, goals: Floats) -> tuple[Floats, Floats, Floats]:
        lag, starts, self._blending.shares = self.lag, self._states(states), states[:, 2 * self.axes : -1]
        ends, costs, leaves = self._blended.expand(starts, goals)
        rests = ends + lag.kept / (1 - lag.kept) * self.model.space.difference(ends, starts[:, None])
        waits = np.broadcast_to((states[:, None, -1:] - 1) % lag.period, (*costs.shape, 1))
        return np.dstack([ends, rests, lag.shares_after(self._blending.shares), waits]), costs, leaves

    def evaluate(self, states: Floats, goals: Floats, *bounding: Array) -> tuple[Floats, Bools]:
        """With `bounding`, it is `evaluate_within_bound`."""
        value: Any = self._plain.evaluate_within_bound if bounding else self._plain.evaluate
        values, at_goal = value(self._states(states), goals, *bounding)
        rests = self._states(states[:, self.axes :])
        if self.lag.kept and (valid := self.model.is_valid(rests) & ~at_goal).any():
            # The state alone hardly tells the actions apart, and the rest would never overshoot the goal.
            later = value(rests[valid], goals[valid], *(each[valid] for each in bounding))[0]
            values[valid] = np.where(later < np.inf, (values[valid] + later) / 2, values[valid])
        return values, at_goal & (states[:, -1] == 0)

    def _fetch(self, nodes: Floats, upcoming: Callable[[], Floats], deadline: float | None) -> bool:
        return bool(self.model.fetch(self._states(nodes), lambda: self._states(upcoming()), deadline))

    def search(
        self, states: Floats, goals: Floats, limits: Limits, allowed: Bools | None = None
    ) -> SearchResult:
        """From one state (1, D). Nodes are merged by where they would rest, which keeps them few."""
        assert self.rule.merging_lattice is not None
        unheeded = np.zeros((2, self.axes)), np.zeros((2, self.space.actions))
        cells = np.hstack([unheeded[0], self.rule.merging_lattice, unheeded[1], [[1], [0]]])
        ways = self._fetch if self.model.is_costly else None, self.evaluate if self.rule.bound else None
        found = search(self, self.node(states[0])[None], goals, limits, allowed, cells, *ways)
        expanded, route = self._states(found.expanded_states), self._states(found.route_states)
        return replace(found, expanded_states=expanded, route_states=route)


def node_of(view: View, state: Floats) -> Floats:
    """What `view` expands and evaluates for this state."""
    return view.node(state) if isinstance(view, Lagging) else state
