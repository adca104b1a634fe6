"""The jobs that make training data from a snapshot. They need no PyTorch and return arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats, Ints
from raycmax.planner.agents.papers import HEADROOM
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits, search
from raycmax.planner.search.lookahead import Rule, View
from raycmax.planner.snapshot import Snapshot

Task = Callable[[Any, Snapshot], Any]
_GOALS_PER_SEARCH = 64


def perform(model: Any, snapshot: Snapshot, task: Task) -> Any:
    """The pool job that runs any task."""
    return task(model, snapshot)


def clip_of(view: View) -> float:
    return view.frame.clip * float(view.parts.get(HEADROOM, 1.0))


def clipped_residuals(targets: Floats, heuristic: Floats, clip: float) -> Floats:
    """What a residual is fitted to. Where both are infinite, the heuristic has said it all."""
    residuals = np.subtract(targets, heuristic, out=np.zeros(len(targets)), where=heuristic < np.inf)
    return np.asarray(np.minimum(np.maximum(residuals, 0.0), clip))


@dataclass(frozen=True)
class Samples:
    features: Array
    """(N, F)"""
    residuals: Floats
    """(N,)"""
    outputs: Ints
    """(N,) the network output that each is for: an action for Q, 0 for V."""


@dataclass(frozen=True)
class Goals:
    """The goals of B samples, with the later states that replace some of them."""

    original: Floats
    """(B, G)"""
    later_states: Floats
    """(B, D)"""
    relabel: Bools
    """(B,)"""

    def resolve(self, model: CheckedModel) -> Floats:
        """(B, G)"""
        if not self.relabel.any():
            return self.original.copy()
        achieved, usable = achieved_goals(model, self.later_states, self.original.shape[1])
        return np.where((self.relabel & usable)[:, None], achieved, self.original)


def achieved_goals(model: CheckedModel, states: Floats, goal_axes: int) -> tuple[Floats, Bools]:
    """The goal (B, G) that each state stands for, and whether the model agrees that it satisfies it."""
    if not len(states):
        return np.empty((0, goal_axes)), np.empty(0, bool)
    achieved = model.achieved_goal(states, goal_axes)
    return achieved, model.are_goals(states, achieved)


def _samples(view: View, states: Floats, goals: Floats, targets: Floats, outputs: Ints) -> Samples | None:
    if not len(states):
        return None
    heuristic, at_goal = view.model.estimate(states, goals)
    features, residuals = (
        view.model.features(states, goals),
        clipped_residuals(targets, heuristic, clip_of(view)),
    )
    wanted = (~at_goal).nonzero()[0]  # values there are 0 by definition
    return Samples(features.take(wanted, axis=0), residuals[wanted], outputs[wanted])


def value_samples(view: View, found: SearchResult, goals: Floats) -> Samples | None:
    """One for each state that the searches to `goals` (B, G) expanded."""
    goals = goals.repeat(found.expanded_counts, axis=0)
    return _samples(view, found.expanded_states, goals, found.targets, np.zeros(len(goals), np.int64))


@dataclass(frozen=True)
class ValueTargets:
    """Look ahead with the target networks. Every expanded state is a sample for V."""

    rule: Rule
    limits: Limits
    states: Floats
    goals: Goals

    def __call__(self, model: Any, snapshot: Snapshot) -> Samples | None:
        view = View(model, snapshot, self.rule, use_targets=True)
        goals = self.goals.resolve(view.model)
        return value_samples(view, view.search(self.states.copy(), goals, self.limits), goals)


@dataclass(frozen=True)
class RouteTargets:
    """Samples for V that no network has had a part in.

    A search by the heuristic alone finds the best route to every state that it expands. So each of those,
    taken as a hindsight goal, gives an exact target for the root; and so does each state on a route to
    the goal itself.
    """

    rule: Rule
    limits: Limits
    states: Floats
    goals: Goals

    def __call__(self, model: Any, snapshot: Snapshot) -> Samples | None:
        view = View(model, snapshot, self.rule)
        goals = self.goals.resolve(view.model)
        found = view.search(self.states.copy(), goals, self.limits)
        searches = np.arange(len(goals))
        owners, on_route = searches.repeat(found.expanded_counts), searches.repeat(found.route_lengths)
        rows = np.flatnonzero(found.values[owners] < np.inf)
        rows = rows[:: 1 + len(rows) // (_GOALS_PER_SEARCH * len(goals))]
        achieved, usable = achieved_goals(view.model, found.expanded_states[rows], goals.shape[1])
        rows, arrived = rows[usable], found.reached_goal[on_route]
        targets = np.concatenate(
            [found.values[owners[rows]] - found.targets[rows], found.route_values[arrived]]
        )
        return _samples(
            view,
            np.concatenate([self.states[owners[rows]], found.route_states[arrived]]),
            np.concatenate([achieved[usable], goals[on_route[arrived]]]),
            targets,
            np.zeros(len(targets), np.int64),
        )


@dataclass(frozen=True)
class ActionValueTargets:
    """Samples for Q from real transitions: the cost plus V̄ of the next state, or the f of a lookahead."""

    rule: Rule
    limits: Limits | None
    states: Floats
    actions: Ints
    costs: Floats
    next_states: Floats
    falls: Bools
    goals: Goals

    def __call__(self, model: Any, snapshot: Snapshot) -> Samples | None:
        view = View(model, snapshot, self.rule, use_targets=True)
        goals, next_states = self.goals.resolve(view.model), self.next_states.copy()
        if self.limits is None:
            onward = view.evaluate(next_states, goals)[0]
        else:
            onward = view.search(next_states, goals, self.limits).values
        targets = self.costs + np.where(self.falls, np.inf, onward)
        return _samples(view, self.states, goals, targets, self.actions)


@dataclass(frozen=True)
class Rollout:
    """The states (N, D) met by following the planner through the model, to a goal or an experience leaf."""

    rule: Rule
    limits: Limits
    state: Floats
    goal: Floats
    steps: int

    def __call__(self, model: Any, snapshot: Snapshot) -> Floats:
        view = View(model, snapshot, self.rule)
        states, goals = [self.state.copy()], self.goal[None].copy()
        limits, fetch = (
            replace(self.limits, targets=False),
            view.model.fetch if view.model.is_costly else None,
        )
        while len(states) <= self.steps:
            found = search(view, states[-1][None], goals, limits, None, self.rule.merging_lattice, fetch)
            if found.reached_goal[0]:
                states.extend(found.route_states[1:])
                break
            if len(found.route_states) < 2:
                break
            states.append(found.route_states[1])
        return np.array(states[: self.steps + 1])
