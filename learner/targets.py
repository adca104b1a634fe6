"""The jobs that make training data from a snapshot. They need no PyTorch and return arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from raycmax.planner.arrays import Array, Bools, Floats, Ints
from raycmax.planner.checked_model import CheckedModel
from raycmax.planner.lockstep import Limits
from raycmax.planner.lookahead import Rule, View
from raycmax.planner.snapshot import Snapshot

Task = Callable[[Any, Snapshot], Any]


def perform(model: Any, snapshot: Snapshot, task: Task) -> Any:
    """The pool job that runs any task."""
    return task(model, snapshot)


def clipped_residuals(targets: Floats, heuristic: Floats, clip: float) -> Floats:
    """What a residual is fitted to. Where both are infinite, the heuristic has said it all."""
    residuals = np.subtract(targets, heuristic, out=np.zeros_like(targets), where=np.isfinite(heuristic))
    return np.clip(residuals, 0.0, clip)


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
        """(B, G). A hindsight goal is used only if the model agrees that its state satisfies it."""
        if not self.relabel.any():
            return self.original.copy()
        achieved = model.achieved_goal(self.later_states, self.original.shape[1])
        usable = self.relabel & model.estimate(self.later_states, achieved)[1]
        return np.where(usable[:, None], achieved, self.original)


def _samples(view: View, states: Floats, goals: Floats, targets: Floats, outputs: Ints) -> Samples | None:
    if not len(states):
        return None
    heuristic, at_goal = view.model.estimate(states, goals)
    residuals = clipped_residuals(targets, heuristic, view.frame.clip)
    wanted = ~at_goal  # values there are 0 by definition
    return Samples(view.model.features(states, goals)[wanted], residuals[wanted], outputs[wanted])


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
        found = view.search(self.states.copy(), goals, self.limits)
        goals = goals.repeat(found.expanded_counts, axis=0)
        return _samples(view, found.expanded_states, goals, found.targets, np.zeros(len(goals), np.int64))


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
        while len(states) <= self.steps:
            found = view.search(states[-1][None], goals, self.limits)
            if found.reached_goal[0]:
                states.extend(found.route_states[1:])
                break
            if len(found.route_states) < 2:
                break
            states.append(found.route_states[1])
        return np.array(states[: self.steps + 1])
