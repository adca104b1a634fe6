"""When the value residual is trained and when it is trusted. Counts decide both, never timings."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.saving import Saved
from raycmax.planner.outcomes.model import CAREFUL
from raycmax.planner.search.values import Residual
from raycmax.planner.solvers.explored import Explored, larger
from raycmax.planner.solvers.guide import learned_residuals
from raycmax.planner.solvers.rule import OutcomeRule
from raycmax.planner.solvers.solver import Solver


class _Constants(NamedTuple):
    new_tasks: int = 3
    """From the third on, more are to be expected."""
    least_work: int = 2000
    work_per_step: int = 5
    """Searches are trivial until they have taken so many expansions in all, and for each real step."""
    underrated: float = 0.5
    """Unless the weighted heuristic underrates this share of the routes, searches already dive to the goal. A
    residual then saves no more than a larger weight would, and lengthens the routes more."""
    shares: tuple[float, float] = (0.25, 2.0)
    """What training may expand for each state that the robot does: the second if it is short of expansions,
    since real cost is then saved."""
    session: int = 200
    """The least expansions to be earned between two sessions within a trip."""
    memory: float = 0.9
    """What remains of the running errors after each search."""
    trusted_errors: tuple[float, float, float] = (0.08, 0.4, 0.8)
    """A residual is trusted while its errors are within the first share of the costs, or within the second
    and also within the third share of the heuristic's errors."""


PRACTICE = _Constants()


@dataclass(frozen=True)
class Session:
    """What the learner is given for one round of training."""

    rule: OutcomeRule
    """For the actors' searches."""
    earned: float
    """Expansions that those may spend, on top of what earlier sessions have left."""
    explored: Explored | None
    """The robot's largest search since the last session."""
    many_goals: bool
    under_way: bool
    """The robot is on a trip whose goal its own searches cannot reach."""
    needed: bool
    """That holds for this trip, so training saves real cost and not only time."""


class Practice(Saved):
    saved = ("new_tasks", "work", "steps", "moves", "underrated", "earned", "errors", "goals", "shortfalls")

    def __init__(self) -> None:
        self.new_tasks = self.work = self.steps = 0
        """With the expansions and the real steps that they took while no residual guided them."""
        self.moves = self.underrated = 0
        """The moves of the routes that were found, and of those that the weighted heuristic underrated."""
        self.earned = 0.0
        self.errors = np.zeros(3)
        """Running sums along the robot's own routes: the residual's error, the heuristic's, and the cost."""
        self.goals: list[list[float]] = []
        """The first two that differed."""
        self.shortfalls = 0
        """The trips on which a search ran out of expansions."""
        self.explored: Explored | None = None

    def begin_new_task(self, goal: Floats) -> None:
        if len(self.goals) < 2 and goal.tolist() not in self.goals:
            self.goals.append(goal.tolist())
        self.new_tasks += 1

    @property
    def pays(self) -> bool:
        """Whether new tasks keep coming, and take enough searching for a residual to save some."""
        return (
            self.new_tasks >= PRACTICE.new_tasks
            and self.work >= max(PRACTICE.least_work, PRACTICE.work_per_step * self.steps)
            and self.underrated >= PRACTICE.underrated * self.moves
        )

    @property
    def trusted(self) -> bool:
        (learned, plain, cost), (small, largest, better) = self.errors, PRACTICE.trusted_errors
        return bool(learned < max(small * cost, min(largest * cost, better * plain)))

    def take_in(self, solver: Solver) -> None:
        """The robot's own searches pay for the residual's training, test it, and give it samples."""
        model, aim = solver.model, solver.aim
        for rule, found in solver.searches:
            self.earned += PRACTICE.shares[aim.far] * int(found.expansions[0])
            self.work += int(found.expansions[0]) * (not solver.guided)  # or success would end the training
            states, costs = found.route_states[:-1], found.route_values[:-1]
            if not (found.reached_goal[0] and len(states)):
                continue
            goals = np.tile(aim.goal, (len(states), 1))
            heuristic = model.estimate(states, goals)[0]
            self.moves += len(states)
            self.underrated += len(states) * bool(solver.search_weight * heuristic[0] < costs[0] * (1 - 1e-6))
            if isinstance(part := solver.belief.parts[rule.value_name], Residual):
                clip = solver.belief.frame.clip
                self.judge(costs, heuristic, learned_residuals(part, model, states, goals, heuristic, clip))
            if rule.trace:
                self.explored = larger(
                    self.explored, Explored.of(rule.trace, aim.goal, rule.cells(model.space))
                )

    def judge(self, costs: Floats, heuristic: Floats, residuals: Floats) -> None:
        """Given the cost to go (N,) along a route that the residual has not been fitted to yet."""
        errors = np.abs([costs - heuristic - residuals, costs - heuristic, costs]).mean(axis=1)
        if np.isfinite(errors).all():
            self.errors = PRACTICE.memory * self.errors + errors

    def session(self, solver: Solver, arrived: bool) -> Session | None:
        """After a real step, the one that is due."""
        self.steps += not (solver.guided or solver.aim.far)
        if not ((arrived or self.earned >= PRACTICE.session) if solver.aim.far else (arrived and self.pays)):
            return None
        unguided = replace(solver.rule(CAREFUL), weight=1.0, residual_share=0.0, bound=None)
        due = Session(unguided, self.earned, self.explored, len(self.goals) > 1, not arrived, solver.aim.far)
        self.earned, self.explored = 0.0, None
        return due

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"explored": self.explored and dict(vars(self.explored))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.explored = state["explored"] and Explored(**state["explored"])
