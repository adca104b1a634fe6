"""When the value residual is trained and when it is trusted. Counts decide both, never timings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.saving import Saved
from raycmax.planner.agents.memory.explored import Explored
from raycmax.planner.agents.memory.rule import OutcomeRule
from raycmax.planner.search.lookahead import Rule

_NEW_TASKS = 3
"""From the third on, more are to be expected."""
_LEAST_WORK, _WORK_PER_STEP = 2000, 5
"""Searches are trivial until they have taken so many expansions in all, and so many for each real step."""
_UNDERRATED = 0.5
"""Unless the weighted heuristic underrates this share of the routes, searches already dive to the goal. A
residual then saves no more than a larger weight would, and lengthens the routes more."""
_SHARE, _SHARE_WHEN_FAR = 0.25, 2.0
"""What training may expand for each state that the robot does. If it is short of them, real cost is saved."""
_SESSION_WHEN_FAR = 200
"""The least expansions to be earned between two sessions within a trip."""
_MEMORY = 0.9
"""What remains of the running errors after each search."""
_SMALL_ERROR, _LARGEST_ERROR, _BETTER = 0.08, 0.4, 0.8
"""A residual is trusted while its errors are within the first share of the costs, or within the second and
also within the third share of the heuristic's errors."""


@dataclass(frozen=True)
class Session:
    """What the learner is given for one round of training."""

    rule: OutcomeRule
    """The outcome model as it now is, for the actors' searches."""
    earned: float
    """Expansions that those may spend, on top of what earlier sessions have left."""
    explored: Explored | None
    """The robot's largest search since the last session."""
    many_goals: bool
    under_way: bool
    """The robot is on a trip whose goal its own searches cannot reach."""


class Practice(Rule, Saved):
    """Stands among the agent's `rules` for the searches to learn from, whose rule changes with every fit."""

    saved = (
        *("new_tasks", "work", "steps", "moves", "underrated", "earned", "errors"),
        *("first_goal", "many_goals", "explored"),
    )

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.new_tasks = self.work = self.steps = 0
        """With the expansions and the real steps that they took while no residual guided them."""
        self.moves = self.underrated = 0
        """The moves of the routes that were found, and of those that the weighted heuristic underrated."""
        self.earned = 0.0
        self.errors = np.zeros(3)
        """Running sums along the robot's own routes: the residual's error, the heuristic's, and the cost."""
        self.first_goal, self.many_goals = np.empty(0), False
        self.explored: Explored | None = None
        self.due: Session | None = None

    def begin_new_task(self, goal: Floats) -> None:
        self.first_goal = self.first_goal if self.new_tasks else goal
        self.many_goals |= not np.array_equal(goal, self.first_goal)
        self.new_tasks += 1

    @property
    def pays(self) -> bool:
        """Whether new tasks keep coming, and take enough searching for a residual to save some."""
        return (
            self.new_tasks >= _NEW_TASKS
            and self.work >= max(_LEAST_WORK, _WORK_PER_STEP * self.steps)
            and self.underrated >= _UNDERRATED * self.moves
        )

    @property
    def trusted(self) -> bool:
        learned, plain, cost = self.errors
        return bool(learned < max(_SMALL_ERROR * cost, min(_LARGEST_ERROR * cost, _BETTER * plain)))

    def count(self, expansions: int, guided: bool, far: bool) -> None:
        self.earned += (_SHARE_WHEN_FAR if far else _SHARE) * expansions
        self.work += expansions * (not guided)  # or the residual's success would end its training

    def count_route(self, moves: int, cost: float, weighted_heuristic: float) -> None:
        self.moves += moves
        self.underrated += moves * bool(weighted_heuristic < cost * (1 - 1e-6))

    def judge(self, costs: Floats, heuristic: Floats, residuals: Floats) -> None:
        """Given the cost to go (N,) along a route that the residual has not been fitted to yet."""
        errors = np.abs([costs - heuristic - residuals, costs - heuristic, costs]).mean(axis=1)
        if np.isfinite(errors).all():
            self.errors = _MEMORY * self.errors + errors

    def keep(self, explored: Explored | None) -> None:
        if explored and (not self.explored or len(explored.states) > len(self.explored.states)):
            self.explored = explored

    def is_due(self, arrived: bool, far: bool) -> bool:
        return (arrived and (far or self.pays)) or (far and self.earned >= _SESSION_WHEN_FAR)

    def schedule(self, rule: OutcomeRule, under_way: bool) -> None:
        if self.due:  # a learner in the background has not come to it
            self.earned += self.due.earned
            self.keep(self.due.explored)
        self.due = Session(rule, self.earned, self.explored, self.many_goals, under_way)
        self.earned, self.explored = 0.0, None

    def take(self) -> Session | None:
        """For the learner. Each session is handed out once."""
        due, self.due = self.due, None
        return due

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"explored": self.explored and dict(vars(self.explored))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.explored = state["explored"] and Explored(**state["explored"])
