"""Takes an arm along its plan, and has another made when that no longer holds."""

import math
from bisect import bisect_right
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
from raycmax.planner.outcomes.arm import ARM, largest_control, were_stopped
from raycmax.planner.outcomes.guesses import INSIDE
from raycmax.planner.outcomes.model import CAREFUL
from raycmax.planner.search.joints.shortening import Way, divided
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers.joint_space import JointSolver, Share


class _Constants(NamedTuple):
    kept: int = 32
    """Tasks whose last ways are held."""
    loyalty: float = 1.03
    """A task's last way stays unless it costs this many times as much as the new one."""
    tries: int = 3
    """Plans that the shield may refuse in one decision."""
    hopeless: float = 0.9
    most_hopeless: int = 8
    """A trip is given up after so many stops on ways whose risk was at least that."""
    most_stops: int = 60
    """And after so many in all."""


FOLLOWER = _Constants()
_COUNTS = ("plans", "stops", "hopeless", "risk")


class Follower:
    def __init__(self) -> None:
        self.ways: list[tuple[Floats, Plan]] = []
        """Goals, each with the plan that last led there from a trip's start."""
        self.end_trip()

    def end_trip(self) -> None:
        self.plan: Plan | None = None
        self.first: Plan | None = None
        """The trip's first plan, unless there has been another."""
        self.plans = self.stops = self.hopeless = 0
        self.risk = 0.0
        self.call_off()

    def call_off(self) -> None:
        """The plan that was being made in slices will not come."""
        self._pending: Future[Plan] | None = None

    def decide(self, mind: AgentContext, solver: JointSolver, state: Floats) -> Decision:
        if self.hopeless >= FOLLOWER.most_hopeless or self.stops >= FOLLOWER.most_stops:
            stops, self.stops, self.hopeless = self.stops, 0, 0
            raise Stuck(f"the arm has been stopped {stops} times, and every way to the goal seems closed")
        outcomes, here = solver.outcomes, solver.outcomes.arm.positions(state)
        before = outcomes.before(solver.model, solver.belief.log, state)
        unfitted = solver.belief.log[bisect_right(solver.belief.log["number"], outcomes.steps) :]
        for fresh in range(1 + FOLLOWER.tries):
            ready = not were_stopped(unfitted).any() and (not fresh or self._plan_anew(mind, solver, state))
            if ready and (plan := self._rest(solver, here)):
                wanted = outcomes.arm.difference(plan.states[1], here)
                control, move = control_for(outcomes, solver.model, here, wanted, before)
                if is_safe(solver.around, solver.model, here, move):
                    self.plan = plan
                    return Decision(control, plan.cost, "memory", solver.whole(plan).states)
                self.plan = None
            elif not ready or (fresh and solver.budget.deadline):  # that plan was made for an older belief
                left = solver.model.estimate(state[None], solver.aim.goal[None])[0][0]
                holding = control_for(outcomes, solver.model, here, 0 * here, before)[0]
                return Decision(holding, float(left), "waiting")
        raise Stuck(
            "the best way on begins with a move that has been stopped, or is expected to hit something"
        )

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
        self.first, self.plans = None if self.plans else plan, self.plans + 1
        self.risk = _risk(solver, plan.states)
        return True

    def route(self, mind: AgentContext, solver: JointSolver, state: Floats) -> Plan:
        """What `decide` would follow, if it planned anew."""
        plan = self.solve(solver, state, mind.share_out)
        if not len(solver.outcomes.stopped):
            return plan
        states = divided(plan.states, ARM.alike * largest_control(solver.model), np.inf)
        repeats = any(map(partial(solver.outcomes.repeats, solver.model), states, np.diff(states, axis=0)))
        if repeats or _risk(solver, states) >= FOLLOWER.hopeless:  # nobody watches a route move by move
            raise Stuck("every way that was found is likely to be stopped again; act would try one")
        return plan

    def solve(self, solver: JointSolver, state: Floats, share: Share | None = None) -> Plan:
        """The task's last way is kept, for the same path each time, unless the new one is clearly better."""
        arm, goal = solver.outcomes.arm, solver.aim.goal
        here, near = arm.positions(state), largest_control(solver.model) / 2
        ways = (way for to, way in reversed(self.ways) if np.array_equal(to, goal))
        last = next((way for way in ways if np.abs(arm.difference(way.states[0], here)).max() < near), None)
        held = None
        if known := last or self.plan:  # a continuous joint may be whole turns from where it was
            held = known.states + (here - arm.difference(here, known.states[0]) - known.states[0])
        if not last or held is None:
            return solver.solve(state, CAREFUL, held, share, self.plans)
        way = Way.through(solver.ground, divided(np.vstack([here, held[1:]]), 2 * near, np.inf))
        kept, belief = solver.plan_along(*way), solver.belief
        if (last.version, last.sensings) == (belief.version, belief.sensings) and way.cost < np.inf:
            return kept
        plan = solver.solve(state, CAREFUL, held, share, self.plans)
        return kept if kept.cost < FOLLOWER.loyalty * plan.cost else plan

    def learn(self, step: Step, failed: bool) -> None:
        self.stops += failed
        if failed and self.plan:
            self.plan = replace(self.plan, version=-1)
        self.hopeless += failed and self.risk >= FOLLOWER.hopeless
        if step.arrived and (first := self.first) and (goal := step.goal) is not None:
            others = [
                (to, way)
                for to, way in self.ways
                if not (np.array_equal(to, goal) and np.allclose(way.states[0], first.states[0], atol=0.01))
            ]
            self.ways = [*others[1 - FOLLOWER.kept :], (goal, first)]

    def state_dict(self) -> dict[str, Any]:
        plans = {name: plan and asdict(plan) for name, plan in (("plan", self.plan), ("first", self.first))}
        counts = {name: getattr(self, name) for name in _COUNTS}
        return counts | plans | {"ways": [[goal, asdict(way)] for goal, way in self.ways]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _COUNTS})
        self.plan, self.first = (state[name] and Plan.restored(state[name]) for name in ("plan", "first"))
        self.ways = [(goal, Plan.restored(way)) for goal, way in state["ways"]]


def _risk(solver: JointSolver, states: Floats) -> float:
    """The largest share of an object's guesses that a way enters."""
    return float((solver.outcomes.gaps(states) < -INSIDE).any(axis=0).mean(axis=1).max(initial=0))
