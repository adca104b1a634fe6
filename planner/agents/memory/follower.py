"""Takes an arm along its plan, and has another made when that no longer holds."""

import math
from concurrent.futures import Future
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import Stuck
from raycmax.planner.agents.strategy import AgentContext, Decision
from raycmax.planner.control.servo import control_for, is_safe, on_from
from raycmax.planner.experience.step import Step
from raycmax.planner.model.arm.reaching import reach
from raycmax.planner.outcomes.arm import largest_control
from raycmax.planner.outcomes.model import CAREFUL
from raycmax.planner.search.joints.shortening import Way
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers.joint_space import JointSolver


class _Constants(NamedTuple):
    kept: int = 32
    """Tasks whose last ways are held."""
    loyalty: float = 1.03
    """A task's last way stays unless it costs this many times as much as the new one."""
    hopeless: float = 0.9
    most_hopeless: int = 6
    """A trip is given up after so many stops on ways whose risk was at least that."""
    most_stops: int = 60
    """And after so many in all."""


FOLLOWER = _Constants()


class Follower:
    def __init__(self) -> None:
        self.ways: list[tuple[Floats, Floats]] = []
        """Goals, each with the states (N, J) of the plan that last led there from a trip's start."""
        self.end_trip()

    def end_trip(self) -> None:
        self.plan: Plan | None = None
        self.first: Floats | None = None
        """The trip's first plan, unless there has been another."""
        self.plans = self.stops = self.hopeless = 0
        self.risk = 0.0
        self._pending: Future[Plan] | None = None

    def decide(self, mind: AgentContext, solver: JointSolver, state: Floats) -> Decision:
        if self.hopeless >= FOLLOWER.most_hopeless or self.stops >= FOLLOWER.most_stops:
            stops, self.stops, self.hopeless = self.stops, 0, 0
            raise Stuck(f"the arm has been stopped {stops} times, and every way to the goal seems closed")
        outcomes, here = solver.outcomes, solver.outcomes.arm.positions(state)
        before = outcomes.before(solver.model, solver.belief.log, state)
        for fresh in (False, True):
            if fresh and not self._plan_anew(mind, solver, state):
                control = control_for(outcomes, solver.model, here, 0 * here, before)[0]
                return Decision(control, float(solver.model.estimate(state[None], solver.aim.goal[None])[0][0]), "waiting")
            if plan := self._rest(solver, here):
                control, move = control_for(outcomes, solver.model, here, outcomes.arm.difference(plan.states[1], here), before)
                if is_safe(solver.around, solver.model, here, move):
                    self.plan = plan
                    return Decision(control, plan.cost, "memory", solver.whole(plan).states)
            if fresh and solver.budget.deadline is not None and not plan:  # it was made for an older belief
                return Decision(control_for(outcomes, solver.model, here, 0 * here, before)[0], 0.0, "waiting")
        self.plan = None
        raise Stuck("the best way on begins with a move that has been stopped, or is expected to hit something")

    def _rest(self, solver: JointSolver, here: Floats) -> Plan | None:
        """Of the plan, if it holds. Its end follows what has been learned of the tip."""
        outcomes, step = solver.outcomes, largest_control(solver.model)
        plan = self.plan and on_from(outcomes.arm, self.plan, here, step)
        if not (plan := plan and solver.resume(plan, here, CAREFUL)) or outcomes.offsets is None:
            return plan
        shift = reach(outcomes.arm, plan.states[-1:], solver.aim.goal, outcomes.offset) - plan.states[-1]
        return replace(plan, states=plan.states + np.linspace(0, 1, len(plan.states))[:, None] * shift)

    def _plan_anew(self, mind: AgentContext, solver: JointSolver, state: Floats) -> bool:
        """Under a deadline that is done in slices, while the arm holds still. Returns whether it is done."""
        deadline = solver.budget.deadline
        if not self._pending:
            share = None if deadline else mind.share_out
            self._pending = mind.planning.submit(partial(self.solve, replace(solver), state, share))
        mind.planning.run_until(deadline or math.inf, insist=True)
        if not self._pending.done():
            return False
        pending, self._pending = self._pending, None
        self.plan = plan = pending.result()
        self.first, self.plans = None if self.plans else plan.states, self.plans + 1
        self.risk = float((solver.outcomes.gaps(plan.states) < 0).any(axis=0).mean(axis=1).max(initial=0))
        return True

    def route(self, mind: AgentContext, solver: JointSolver, state: Floats) -> Plan:
        """What `decide` would follow, if it planned anew."""
        plan = self.solve(solver, state, mind.share_out)
        if any(map(partial(solver.outcomes.repeats, solver.model), plan.states, plan.actions)):
            raise Stuck("every way that was found repeats a move that has been stopped")
        return plan

    def solve(self, solver: JointSolver, state: Floats, share: Any = None) -> Plan:
        """The task's last way is kept, for the same path each time, unless the new one is clearly better."""
        arm, step = solver.outcomes.arm, largest_control(solver.model)
        here, last = arm.positions(state), None
        for goal, states in self.ways:
            if np.array_equal(goal, solver.aim.goal) and np.abs(arm.difference(states[0], here)).max() < step / 2:
                last = states + (here - arm.difference(here, states[0]) - states[0])
        held = self.plan.states if self.plan and last is None else last
        if held is not None:
            held = held + (here - arm.difference(here, held[0]) - held[0])
        plan = solver.solve(state, CAREFUL, held, share)
        if last is not None and (way := Way.through(solver.ground, last)).cost < FOLLOWER.loyalty * plan.cost:
            return solver.plan_along(*way)
        return plan

    def learn(self, step: Step, failed: bool) -> None:
        self.stops += failed
        self.hopeless += failed and self.risk >= FOLLOWER.hopeless
        if step.arrived and self.first is not None and step.goal is not None:
            first, goal = self.first, step.goal
            others = [each for each in self.ways if not (np.array_equal(each[0], goal) and np.allclose(each[1][0], first[0], atol=0.05))]
            self.ways = [*others[1 - FOLLOWER.kept :], (goal, first)]

    def state_dict(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("first", "plans", "stops", "hopeless", "risk")}
        return counts | {"plan": self.plan and asdict(self.plan), "ways": [list(way) for way in self.ways]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in ("first", "plans", "stops", "hopeless", "risk")})
        self.plan = state["plan"] and Plan.restored(state["plan"])
        self.ways = [(goal, states) for goal, states in state["ways"]]
