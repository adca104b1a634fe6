"""The default agent. It owns the plan and the accounts, and only reads the belief. See docs/agents.md."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import Stuck
from raycmax.common.saving import revived
from raycmax.planner.agents.memory import exploration
from raycmax.planner.agents.memory.accounts import Accounts
from raycmax.planner.agents.memory.causes import what_closed
from raycmax.planner.agents.memory.deliberation import Deliberation
from raycmax.planner.agents.memory.exploration import SLACK, Retries, Trip
from raycmax.planner.agents.memory.follower import Follower
from raycmax.planner.agents.memory.pilot import Pilot
from raycmax.planner.agents.memory.steering import Steering
from raycmax.planner.agents.strategy import AgentContext, Decision, Strategy
from raycmax.planner.control.shield import Shield
from raycmax.planner.experience.marks import Held
from raycmax.planner.experience.step import Outcome, Step
from raycmax.planner.outcomes.marks import marks_of
from raycmax.planner.outcomes.model import CAREFUL, Boldness
from raycmax.planner.outcomes.picture import picture_of
from raycmax.planner.search.budget import Budget
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import Lookahead
from raycmax.planner.search.plan import Plan
from raycmax.planner.settings import AGENT_DEFAULTS
from raycmax.planner.solvers.choice import solver_for
from raycmax.planner.solvers.joint_space import JointSolver
from raycmax.planner.solvers.merging import MergingSolver
from raycmax.planner.solvers.near_miss import warn_of_near_miss
from raycmax.planner.solvers.notes import Notes
from raycmax.planner.solvers.practice import Practice
from raycmax.planner.solvers.solver import Aim, Solver
from raycmax.planner.solvers.trajectory import TrajectorySolver


@dataclass
class Task:
    """The one in progress. The fields are part of the checkpoint format."""

    key: str
    origin: Floats
    goal: Floats
    novel: bool
    """It is new, and a residual may learn from it."""
    far: bool = False
    """A search has run out of expansions before the goal."""
    steps: tuple[int, ...] = ()
    """As `Account.best_steps`."""
    retried_action: int = -1
    """The one that was last chosen, if it is believed to fail."""


class Memory(Strategy):
    """Plans deeply through what its actions really do, and keeps its best route."""

    defaults: ClassVar[Mapping[str, Any]] = AGENT_DEFAULTS["memory"]
    outcome_model = "fitted"
    _late: Future[Deliberation] | None
    """The one that is being run in slices."""

    def start(self, mind: AgentContext) -> None:
        self._mind = mind
        self._start_afresh(mind, Retries())

    def _start_afresh(self, mind: AgentContext, retries: Retries) -> None:
        self.accounts, self.practice = Accounts(), Practice()
        self.pilot, self.follower = Pilot(), Follower()
        self.notes = Notes(mind.frame.space, mind.settings.max_values)
        self._between_trips(mind, retries)

    def _between_trips(self, mind: AgentContext, retries: Retries) -> None:
        self.task: Task | None = None
        self.trip, self.plan = Trip(retries=retries), Plan.none()
        self._steering: Steering | None = None
        self.pilot.end_trip()
        self.follower.end_trip()
        self._call_off_planning(mind)

    def forget(self, mind: AgentContext) -> None:
        self._start_afresh(mind, Retries(most_caution=self.solver(mind).caution_after_forgetting))

    def update_model(self, mind: AgentContext) -> None:
        self._start_afresh(mind, Retries())

    def solver(self, mind: AgentContext) -> Solver:
        """For one decision, with a budget of `expansions` for all its searches."""
        belief, task, practice = mind.belief, self.task, self.practice
        aim = Aim(np.empty(0))
        if task:
            guided, traced = task.novel and practice.trusted, task.novel and practice.new_tasks > 1
            account, tightest = self.trip.account, self.trip.account.tightenings
            trips = account.trips if tightest is None else tightest
            aim = Aim(
                task.goal,
                trips,
                guided,
                task.far,
                traced,
                account.best_steps,
                account.effort,
                tightest is not None,
            )
        budget = mind.budget.part(mind.settings.expansions)
        return solver_for(belief)(belief, mind.model, mind.settings, aim, self.notes, budget)

    def decide(self, mind: AgentContext, state: Floats, goal: Floats, allowed: Bools | None) -> Decision:
        if not (self.task and np.array_equal(goal, self.task.goal)):
            self._end_trip(mind, None)
            self._begin_trip(mind, state, goal)
        assert self.task
        solver = self.solver(mind)
        if isinstance(solver, TrajectorySolver):
            return self.pilot.decide(mind, solver, state)
        if isinstance(solver, JointSolver):
            return self.follower.decide(mind, solver, state)
        state = solver.start_for(state)
        if isinstance(solver, MergingSolver) and solver.budget.deadline is not None:
            plan = self._plan_in_slices(mind, solver, state) or self._steer(solver, state, allowed)
        else:
            self._call_off_planning(mind)
            plan = self._adopt(Deliberation(solver, state, self.trip, self.plan).run())
            if solver.lacked_residual:
                solver = replace(self.solver(mind), budget=solver.budget)
                plan = self._adopt(Deliberation(solver, state, self.trip, Plan.none()).run())
        plan = self._shielded(solver, state, plan, allowed)
        action, doubt = int(plan.actions[0]), self.trip.boldness.doubt
        retries = any(doubt) and solver.outcomes.retries(mind.model, state, action, doubt)
        self.task.retried_action = action if retries else -1
        name = plan.source or (self.trip.mode.value if any(doubt) else self.name)
        return Decision(action, plan.cost, name, plan.states if len(plan.states) > 1 else None)

    def _shielded(self, solver: Solver, state: Floats, plan: Plan, allowed: Bools | None) -> Plan:
        """The plan, or another whose first action is `allowed` (A,) and passes the shield."""
        boldness = self.trip.boldness
        passing = Shield(solver.belief, solver.model, solver.aim.goal).passes(state, boldness.doubt, allowed)
        if plan.cost < np.inf and passing is not None and not passing[plan.actions[0]]:
            masked = allowed is not None and not allowed[plan.actions[0]]
            if not masked:  # going round and coming back would end here again
                boldness = boldness._replace(doubt=boldness.doubt._replace(falls=0))
            plan = solver.step_aside(state, boldness, passing)
            if plan.cost == np.inf and masked:
                raise Stuck("every allowed action is unsafe or ends in a dead end")
        if plan.cost == np.inf:
            raise Stuck(what_closed(solver, state))
        return plan

    def _begin_trip(self, mind: AgentContext, state: Floats, goal: Floats) -> None:
        solver = self.solver(mind)
        key, account = self.accounts.find(mind.frame.space, state, goal, solver.start_cell)
        novel = solver.needs_guidance and (
            not account.trips or solver.are_apart(state, np.array(account.start))
        )
        if novel:
            self.practice.begin_new_task(goal)
        self.task, self.trip = Task(key, state, goal, novel), Trip(account, self.trip.retries)

    def _adopt(self, done: Deliberation) -> Plan:
        """The one place where a plan is taken on."""
        assert self.task
        solver, task, plan = done.solver, self.task, done.plan
        account = done.trip.account
        if solver.aim.tightest:
            account = replace(account, tightenings=solver.aim.trips)
        if solver.searches and solver.weight == solver.search_weight:
            effort = max(int(found.expansions[0]) for _, found in solver.searches)
            account = replace(account, effort=max(account.effort, effort))
        self.trip = replace(done.trip, account=account, spent=self.trip.spent, wasted=self.trip.wasted)
        if task.novel or task.far:
            self.practice.take_in(solver)
        if solver.searches and not (found := solver.searches[-1][1]).reached_goal[0]:
            warn_of_near_miss(solver, found)
            # After an early action, the next search goes further.
            if not task.far and found.values[0] < np.inf and solver.budget.spent < solver.budget.allowance:
                task.far, self.practice.shortfalls = True, self.practice.shortfalls + 1
        # The search goes on at the next decision, with what it has noted.
        unfinished = plan.cost == np.inf or (
            solver.searches and not plan.complete and solver.budget.out_of_time
        )
        self.plan = replace(plan, version=-1) if unfinished else plan
        if plan.cost == np.inf:
            raise Stuck(done.verdict or what_closed(solver, done.state))
        return plan

    def _plan_in_slices(self, mind: AgentContext, solver: MergingSolver, state: Floats) -> Plan | None:
        """A plan from this very state, if there is one within the first half of the time that is left."""
        assert solver.budget.deadline is not None
        mind.model.fetch(state[None], None, None)  # a costly call that cannot be left out goes first
        ends = (time.perf_counter() + solver.budget.deadline) / 2
        self._steering = self._steering or Steering(
            self.plan if self.plan.complete else solver.best_trip(self.trip.account.best_steps) or Plan.none()
        )
        held = self.plan
        if self._late:
            if not (plan := self._collect(mind, ends)):
                return None
            self._steering = self._steering.after_late(plan, solver, state)
            if (held := self._steering.route).complete:  # for the solver to mend
                held = replace(solver.nearest_rest(held, state), boldness=plan.boldness, slack=plan.slack)
        unhurried = replace(self.solver(mind), budget=Budget(mind.settings.expansions, whole=mind.budget))
        self._late = mind.planning.submit(Deliberation(unhurried, state, self.trip, held).run)
        if (plan := self._collect(mind, ends)) and plan.complete:
            self._steering = Steering(plan)
        return plan

    def _collect(self, mind: AgentContext, ends: float) -> Plan | None:
        # Fits may leave less than a piece's time, cycle after cycle, and the plan would never come.
        mind.planning.run_until(ends, insist=time.perf_counter() < ends)
        if not (self._late and self._late.done()):
            return None
        late, self._late = self._late, None
        return self._adopt(late.result())

    def _steer(self, solver: MergingSolver, state: Floats, allowed: Bools | None) -> Plan:
        assert self._steering
        return self._steering.steer(solver, self.trip.boldness, state, allowed)

    def _call_off_planning(self, mind: AgentContext) -> None:
        mind.planning.cancel()
        self.follower.call_off()
        self._late = None

    def route(self, mind: AgentContext, state: Floats, goal: Floats, limits: Limits) -> Plan:
        if isinstance(whole := replace(self.solver(mind), aim=Aim(goal)), TrajectorySolver):
            return whole.solve(state, CAREFUL)
        if isinstance(whole, JointSolver):
            return whole.whole(self.follower.route(mind, whole, state))
        self.decide(mind, state, goal, None)
        solver = replace(self.solver(mind), budget=mind.budget)
        if self.plan.complete and self.clears(mind, self.plan, goal):
            return self.plan
        for caution in dict.fromkeys([self.trip.boldness.caution, 1.0]):
            plan = solver.probe(state, Boldness(caution), limits)
            if plan.cost < np.inf and self.clears(mind, plan, goal):
                return plan
        raise Stuck(what_closed(solver, state))

    def clears(self, mind: AgentContext, route: Plan, goal: Floats) -> bool:
        return Shield(mind.belief, mind.model, goal).clears(route)

    def learn(self, mind: AgentContext, step: Step) -> None:
        """The belief has taken the step in already."""
        if not (task := self.task):
            return
        solver, belief, mode = self.solver(mind), mind.belief, self.trip.mode
        failed, retried = solver.outcomes.failed(step, belief.steps), step.action == task.retried_action
        in_vain = failed and (retried or belief.version != self.plan.version)
        self.trip = exploration.after_step(
            self.trip, solver.cost_of(step, failed), in_vain, retried and not failed
        )
        self.plan, task.retried_action = Plan.none() if retried else self.plan.after(step.action), -1
        first, _, count = task.steps or (belief.steps, 0, 0)
        task.steps = first, belief.steps, count + 1
        if self.trip.mode != mode:
            self._call_off_planning(mind)
        session = self.practice.session(solver, step.arrived) if task.novel or task.far else None
        self.follower.learn(step, failed)
        if step.arrived:
            self.pilot.arrive(belief, step)
            self._end_trip(mind, "goal")
        if session and mind.settings.values == "neural":
            mind.fit_values(step, session)

    def end_repetition(self, mind: AgentContext, outcome: Outcome) -> None:
        self._end_trip(mind, None if outcome == "aborted" else outcome)
        self.trip = Trip(retries=replace(self.trip.retries, last_resorts=()))

    def _end_trip(self, mind: AgentContext, outcome: Outcome | None) -> None:
        """Settle the accounts. None stands for a trip that was called off."""
        if not (task := self.task):
            return
        trip, settings = self.trip, mind.settings
        account, retries = trip.account, trip.retries
        if outcome is not None:
            solver, spent = self.solver(mind), trip.spent if outcome == "goal" else np.inf
            best, known = solver.best_trip(account.best_steps), trip.known_cost
            after = solver.best_after(task.origin, min(known, spent)) if known else None
            account = exploration.settled_account(
                trip, after, solver.exploration_budget, outcome == "terminated"
            )
            retries = exploration.settled_retries(trip, settings.retry_budget)
            # A trip also takes over if the best one's way has since become dearer than it.
            if task.steps and spent < (max(best.cost * SLACK, (known or np.inf) / SLACK) if best else np.inf):
                account = replace(account, best_steps=task.steps)
            tested = solver.belief.version == trip.version and trip.boldness.caution <= account.caution
            if tested and not solver.repeatable:
                account = exploration.faded(account) or account
        self.accounts.keep(task.key, account)
        self.notes.trim()
        self._between_trips(mind, retries)

    @property
    def explores(self) -> bool:
        return exploration.explores(self.trip)

    def settings_in_effect(self) -> Mapping[str, Any]:
        return self.solver(self._mind).settings_in_effect()

    def learned_picture(self, mind: AgentContext) -> Mapping[str, Array]:
        return picture_of(mind.model, mind.belief.outcomes, mind.belief.everyone)

    def learned_marks(self, mind: AgentContext) -> Held:
        belief = mind.belief
        return marks_of(mind.model, belief.outcomes, belief.version, belief.everyone)

    def lookahead(self, mind: AgentContext) -> Lookahead:
        rule = self.solver(mind).rule(CAREFUL)
        rule = replace(rule, residual_share=1.0, bound=None) if self.practice.shortfalls else rule
        return Lookahead(rule, Limits.deep(mind.settings.expansions))

    def warm_up(self, mind: AgentContext) -> None:
        self.solver(mind).compile_kernels()

    def state_dict(self) -> dict[str, Any]:
        under_way = {
            "task": self.task and asdict(self.task),
            "trip": asdict(self.trip),
            "plan": asdict(self.plan),
        }
        kept = {"accounts": self.accounts.state_dict(), "practice": self.practice.state_dict()}
        kept |= {"pilot": self.pilot.state_dict()} if self.pilot.backup else {}
        kept |= {"follower": self.follower.state_dict()} if self._mind.model.arm else {}
        return super().state_dict() | under_way | kept

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.accounts.load_state_dict(state["accounts"])
        self.practice.load_state_dict(state["practice"])
        if "pilot" in state:
            self.pilot.load_state_dict(state["pilot"])
        if "follower" in state:
            self.follower.load_state_dict(state["follower"])
        self.task = state["task"] and Task(**state["task"] | {"steps": tuple(state["task"]["steps"])})
        self.trip, self.plan = revived(Trip, state["trip"]), Plan.restored(state["plan"])

    def derived_state(self) -> dict[str, Any]:
        return self.notes.state_dict()

    def load_derived_state(self, derived: dict[str, Any]) -> None:
        self.notes.load_state_dict(derived)
