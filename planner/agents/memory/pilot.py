"""The ways to get a continuous control, in order: improve the plan, search for another, stop."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import Stuck
from raycmax.planner.agents.strategy import AgentContext, Decision
from raycmax.planner.control.backup import guard
from raycmax.planner.control.escape import find_route
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers.trajectory import TRAJECTORY, Foresight, TrajectorySolver


class _Constants(NamedTuple):
    patience: int = 20
    """Steps without progress after which it searches."""
    progress: float = 0.5
    """In typical steps, the fall in the cost to go that counts as such."""
    attempts: int = 5
    most_urgency: float = 20.0
    adapting: float = 0.1
    brisk: float = 0.4


PILOT = _Constants()


@dataclass
class Course:
    """The fields are part of the checkpoint format."""

    plan: Plan | None = None
    backup: Floats | None = None
    """Commands (T, U), from the next step on."""
    goal: Floats | None = None
    least: float = np.inf
    """The least cost to go so far."""
    waited: int = 0
    attempts: int = 0
    verdict: str = ""
    value: float = np.inf
    pace: float = 1.0


@dataclass
class Pilot:
    course: Course = field(default_factory=Course)
    foresight: Foresight | None = None

    def decide(self, mind: AgentContext, solver: TrajectorySolver, state: Floats) -> Decision:
        course, body, bounds, goal = self.course, solver.body, solver.model.bounds, solver.aim.goal
        assert bounds
        if not solver.outcomes.continues(solver.belief.log, state):
            self.course = course = Course(goal=course.goal)
        if not np.array_equal(course.goal, goal):
            self.course, self.foresight = (course := Course(course.plan, course.backup, goal)), None
        before, self.foresight = self.foresight, solver.foresee(state, self.foresight)
        pricing, memory = (
            solver.pricing(
                self.foresight, float(np.clip(PILOT.brisk / max(course.pace, 1e-9), 1, PILOT.most_urgency))
            ),
            solver.memory(state),
        )
        value = float(pricing.values(state[None])[0][0])
        course.waited += 1
        if before is self.foresight and course.value < np.inf:
            course.pace += PILOT.adapting * (
                np.clip(min(course.value - value, _last_pace(course.plan)) / pricing.unit_cost, 0, 2)
                - course.pace
            )
        course.value = value
        if value < course.least - PILOT.progress * pricing.unit_cost:
            course.least, course.waited, course.attempts = value, 0, 0
        elif before is not self.foresight:
            course.least, course.waited = value, 0

        backup = body.trim[None] if course.backup is None else course.backup
        held, seeds, rounds = course.plan, [backup], TRAJECTORY.rounds
        if held is None:
            held, seeds, rounds = (
                _unrolled(state, backup),
                list(bounds.basics[:, None]),
                TRAJECTORY.first_rounds,
            )
        if course.waited > PILOT.patience:
            if course.attempts == PILOT.attempts:
                raise Stuck("no progress")
            route = find_route(pricing, state, course.attempts, solver.settings.expansions)
            course.attempts, course.waited = course.attempts + 1, -len(route.commands)
            if len(route.commands):
                held, seeds = _unrolled(state, route.commands), []
        plan, score = solver.improve(pricing, state, memory, held, seeds, rounds, mind.rng)
        commands, share = plan.actions, 1.0
        if len(body.places) and "shield" not in solver.settings.switch_off:
            commands, share = guard(pricing, state, memory, plan, backup, solver.horizon(memory), mind.rng)
        course.plan, course.backup = plan.rest(1), commands[1:]
        return Decision(
            bounds.controls(commands[0]), score, "memory" if share == 1 else "backup", plan.states
        )

    def end_trip(self) -> None:
        self.course = Course(self.course.plan, self.course.backup, self.course.goal)


def _unrolled(state: Floats, commands: Floats) -> Plan:
    return Plan(state[None], commands, np.zeros(1), False)


def _last_pace(plan: Plan | None) -> float:
    """What each step of its last third takes off the cost to go."""
    if plan is None or plan.complete or not (steps := len(plan.values) // 3):
        return np.inf
    return float(plan.values[-1 - steps] - plan.values[-1]) / steps
