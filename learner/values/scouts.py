"""Searches that go on from where the last ones ended, so that V is fitted all the way to the goal.

A target rests on the value of the state at which its search ended. Were only the states around the robot
fitted, the network would raise that value along with theirs, and each target would lift the next without end.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raycmax.common.arrays import Bools, Floats, Ints
from raycmax.common.saving import Saved
from raycmax.learner.values.targets import Samples, ValueTargets, clip_of, value_samples
from raycmax.planner.agents.papers import penalty_of
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Rule, View
from raycmax.planner.snapshot import Snapshot

_LONGEST_LIFE = 20
"""Searches after which a scout that has not arrived starts again from a stored state."""
_STROLL, _LONGEST_DASH, _DASH_CHANCE = 3, 16, 1 / 3
_REST = -1
_MOST_PATIENCE = 8


def draw_detours(rng: np.random.Generator, scouts: int, actions: int) -> Ints:
    """(T, B) the actions that shake each scout out of a hollow in V; `_REST` once it has none left.

    Random moves cancel out, so at times each scout holds one action: that gets far, and builds up speed.
    """
    if rng.random() >= _DASH_CHANCE:
        return rng.integers(actions, size=(_STROLL, scouts))
    moving = np.arange(_LONGEST_DASH)[:, None] < rng.integers(_STROLL, _LONGEST_DASH + 1, scouts)
    return np.where(moving, rng.integers(actions, size=scouts), _REST)


def wander(model: CheckedModel, states: Floats, goals: Floats, detours: Ints) -> Floats:
    """(B, D) where `detours` (T, B) lead. A move that is forbidden or enters the goal is left out."""
    states = states.copy()
    for actions in detours:
        rows = (actions != _REST).nonzero()[0]
        if not len(rows):
            break
        next_states, costs = model.successors(states[rows])
        chosen = np.arange(len(rows)), actions[rows]
        allowed = costs[chosen] < np.inf
        rows, reached = rows[allowed], next_states[chosen][allowed]
        if len(rows):
            short = ~model.are_goals(reached, goals[rows])
            states[rows[short]] = reached[short]
    return states


@dataclass(frozen=True)
class Report:
    """What B scouts bring back."""

    samples: Samples | None
    states: Floats
    """(B, D) where they stand now."""
    going: Bools
    """(B,) whether each has neither arrived nor found its way barred."""
    clipped: Bools
    """(B,) whether the clip cut a target that no penalty or dead end accounts for."""


@dataclass(frozen=True)
class Scouting:
    """Make targets as `ValueTargets` does, move to the end of each search's route, and take a detour."""

    rule: Rule
    limits: Limits
    states: Floats
    goals: Floats
    detours: Ints
    beside: ValueTargets | None = None
    """Searches that run in the same lockstep, and whose samples it reports too."""

    def __call__(self, model: Any, snapshot: Snapshot) -> Report:
        view = View(model, snapshot, self.rule, use_targets=True)
        states, goals = self.states.copy(), self.goals.copy()
        heuristic = view.model.estimate(states, goals)[0]
        roots, aims = states.copy(), goals
        if self.beside:
            roots = np.concatenate([self.beside.states, states])
            aims = np.concatenate([self.beside.goals.resolve(view.model), goals])
        found, own = view.search(roots, aims, self.limits), slice(-len(states), None)
        passable = found.values[own] < penalty_of(view)
        going = passable & ~found.reached_goal[own]
        states[going] = found.route_states[found.route_lengths.cumsum()[own][going] - 1]
        return Report(
            value_samples(view, found, aims),
            wander(view.model, states, goals, np.where(going, self.detours, _REST)),
            going,
            passable & (found.values[own] > heuristic + clip_of(view)),
        )


class _NoResidual:
    def state_values(self, model: CheckedModel, states: Floats, goals: Floats, heuristic: Floats) -> Floats:
        return heuristic


@dataclass(frozen=True)
class Survey:
    """The states (N, D) of a route that one deep search by the heuristic alone finds, without the goal.

    There are none if it finds no route.
    """

    rule: Rule
    expansions: int
    state: Floats
    goal: Floats

    def __call__(self, model: Any, snapshot: Snapshot) -> Floats:
        view = View(model, snapshot, self.rule)
        view.parts = {**view.parts, self.rule.value_name: _NoResidual()}
        found = view.search(self.state[None].copy(), self.goal[None].copy(), Limits.deep(self.expansions))
        return found.route_states[: -1 if found.reached_goal[0] else 0]


class Scouts(Saved):
    """Where each of one search's N scouts stands, its goal, and how many searches it has left."""

    saved = ("states", "goals", "lives", "lost", "patience")

    def __init__(self) -> None:
        self.states, self.goals = np.empty((0, 0)), np.empty((0, 0))
        self.lives = np.zeros(0, np.int64)
        self.lost = 0
        """How many have run out of searches since the last survey."""
        self.patience = 1
        """The next survey waits until this many times N are lost. It doubles after one that fails."""

    def refill(self, states: Floats, goals: Floats) -> None:
        """Those that have finished start again from their row of `states` (N, D) and `goals` (N, G)."""
        if (self.states.shape, self.goals.shape) != (states.shape, goals.shape):
            self.states, self.goals, self.lives = states, goals, np.zeros(len(states), np.int64)
        done = self.lives <= 0
        self.states = np.where(done[:, None], states, self.states)
        self.goals = np.where(done[:, None], goals, self.goals)
        self.lives = np.where(done, _LONGEST_LIFE, self.lives)

    def move(self, reports: list[Report]) -> None:
        """Take in the reports of all N, in order."""
        self.states = np.concatenate([report.states for report in reports])
        going = np.concatenate([report.going for report in reports])
        self.lost += int(np.count_nonzero(going & (self.lives == 1)))
        self.lives = np.where(going, self.lives - 1, 0)

    def survey_budget(self, expansions: int) -> int:
        """Half of what the lost ones spent in searches of this size, once enough are lost. Until then 0."""
        if self.lost < self.patience * len(self.lives):
            return 0
        lost, self.lost = self.lost, 0
        return lost * _LONGEST_LIFE * expansions // 2

    def line_up(self, route: Floats, goal: Floats) -> None:
        """Spread out along a survey's `route` (R, D), whose end is near enough to see the goal (G,)."""
        self.patience = 1 if len(route) else min(2 * self.patience, _MOST_PATIENCE)
        if len(route):
            count = len(self.lives)
            self.states = route[np.linspace(len(route) - 1, 0, count).round().astype(np.int64)]
            self.goals, self.lives = np.tile(goal, (count, 1)), np.full(count, _LONGEST_LIFE)
