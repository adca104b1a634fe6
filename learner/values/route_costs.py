"""The jobs that make the targets of the `memory` agent's residual. No network has a part in them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raycmax.common.arrays import Bools, Floats
from raycmax.common.background import pause
from raycmax.learner.values.targets import Goals, Samples, achieved_goals, clipped_residuals
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.graphs import cost_to_go
from raycmax.planner.model.keys import keys_of
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Frame, View
from raycmax.planner.snapshot import Snapshot
from raycmax.planner.solvers.explored import Explored, Trace
from raycmax.planner.solvers.guide import describe
from raycmax.planner.solvers.rule import OutcomeRule

_STATES_PER_GOAL, _MOST_GOALS = 64, 16
"""A search gives one hindsight goal for so many of its states, up to this many."""
_SAMPLES = 4096
"""About the most from one search."""
_OWN_SHARE = 3
"""Its own goal gets at least one in so many of them."""


@dataclass(frozen=True)
class Labelled:
    samples: list[Samples]
    expansions: int = 0
    reached_goal: bool = True


@dataclass(frozen=True)
class Labelling:
    """Samples from a search that is over, at no further call of `successors`.

    Dijkstra's algorithm, run backwards over its edges, gives every expanded state's cost to the goal, and to
    other expanded states as hindsight goals.
    """

    explored: Explored
    hindsight: bool
    clip: float | None
    """By default the frame's, or three times the median cost to go if that is more, as it is where h is 0."""
    seed: int

    def __call__(self, model: Any, snapshot: Snapshot) -> Labelled:
        frame: Frame = snapshot.parts["frame"]
        checked, seen, rng = frame.checked(model), self.explored, np.random.default_rng(self.seed)
        rows, actions = np.nonzero(seen.costs < np.inf)
        if not len(rows):
            return Labelled([])
        pause()
        points = np.concatenate([seen.states, seen.next_states[rows, actions]])
        _, firsts, nodes = np.unique(keys_of(points, seen.lattice), return_index=True, return_inverse=True)
        tails, heads, arrival = nodes[rows], nodes[len(seen.states) :], len(firsts)
        expanded = np.flatnonzero(firsts < len(seen.states))
        goals, samples = self._goals(checked, rng), []
        for index, goal in enumerate(goals):
            pause()
            most = _SAMPLES // (len(goals) if index else min(len(goals), _OWN_SHARE))
            arrives = _estimate(checked, points[len(seen.states) :], goal)[1]
            ends = np.where(arrives, arrival, heads)
            costs = cost_to_go(arrival + 1, tails, ends, seen.costs[rows, actions], np.array([arrival]))[0]
            chosen = rng.permutation(expanded[costs[expanded] < np.inf])[:most]
            if len(chosen):
                clip = self.clip or max(frame.clip, 3 * float(np.median(costs[chosen])))
                samples.append(_samples(checked, points[firsts[chosen]], goal, costs[chosen], clip))
        return Labelled(samples)

    def _goals(self, model: CheckedModel, rng: np.random.Generator) -> Floats:
        """(K, G) the search's own goal, and hindsight goals."""
        states, goal = self.explored.states, self.explored.goal
        count = min(_MOST_GOALS, len(states) // _STATES_PER_GOAL) * self.hindsight
        achieved, usable = achieved_goals(model, states[rng.integers(len(states), size=count)], len(goal))
        return np.concatenate([goal[None], achieved[usable]])


def _estimate(model: CheckedModel, states: Floats, goal: Floats) -> tuple[Floats, Bools]:
    """One goal a call, as in the robot's searches: a heuristic may keep a table for its latest goal."""
    return model.estimate(states, np.tile(goal, (len(states), 1)))


def _samples(model: CheckedModel, states: Floats, goal: Floats, costs: Floats, clip: float) -> Samples:
    heuristic, at_goal = _estimate(model, states, goal)
    described = describe(model, states, np.tile(goal, (len(states), 1)), heuristic)[~at_goal]
    residuals = clipped_residuals(costs, heuristic, clip)[~at_goal]
    return Samples(described, residuals, np.zeros(len(residuals), np.int64))


@dataclass(frozen=True)
class PracticeSearch:
    """One search from a stored state (D,) to a stored or a hindsight goal, and its `Labelling`."""

    rule: OutcomeRule
    expansions: int
    state: Floats
    goals: Goals
    hindsight: bool
    clip: float | None
    seed: int

    def __call__(self, model: Any, snapshot: Snapshot) -> Labelled:
        view = View(model, snapshot, replace(self.rule, trace=(trace := Trace())))
        goals = self.goals.resolve(view.model)
        limits = Limits(self.expansions, width=min(256, 1 + self.expansions // 8), targets=False)
        found = view.search(self.state[None].copy(), goals, limits)
        explored = Explored.of(trace, goals[0], self.rule.cells(view.space))
        arrived = bool(found.reached_goal[0])
        job = explored and Labelling(explored, self.hindsight or not arrived, self.clip, self.seed)
        return Labelled(job(model, snapshot).samples if job else [], int(found.expansions[0]), arrived)
