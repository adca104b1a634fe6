"""One robot's side of the flow: a pose to the strategy, a step to the learner, and their turns in a cycle."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import Stuck
from raycmax.driver.core.asynchronous import AsynchronousTrainer
from raycmax.driver.core.causes import blame_pose_or_goal, require_within_reach, warn_of_goal
from raycmax.driver.core.context import Context
from raycmax.driver.core.cycle import CYCLE, Cycle
from raycmax.driver.core.scaling import CostScaling
from raycmax.driver.core.shared_model import SharedModel
from raycmax.driver.core.slices import Slices
from raycmax.driver.core.training import SynchronousTrainer, ValueTrainer
from raycmax.driver.settings import AgentSettings
from raycmax.learner.learner import Learner
from raycmax.learner.outcomes.arm_steps import compare_arm
from raycmax.learner.outcomes.comparison import compare_control
from raycmax.learner.senses import Senses
from raycmax.planner.agents.strategy import Decision, Strategy
from raycmax.planner.experience.localise import Localiser, has_arrived
from raycmax.planner.experience.step import Outcome, Step
from raycmax.planner.model.adapters.step_model import require_fitting_defaults
from raycmax.planner.model.calibration import calibrate, snapped
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.controls import bounds_of
from raycmax.planner.model.space import Space
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import chunks
from raycmax.planner.search.plan import Plan
from raycmax.workers.pool import WorkerPool

_LOOKAHEAD_CHUNK = 32
_ROUTE_LIMITS = Limits.deep(1_000_000)


class Controller:
    """It works on checked arrays, and exists once a first state has shown the model's units."""

    def __init__(
        self,
        shared: SharedModel,
        space: Space,
        origin: Floats,
        strategy: Strategy,
        settings: AgentSettings,
        pool: WorkerPool,
        senses: Senses,
    ) -> None:
        self.shared, self.space, self.origin = shared, space, origin
        self.strategy, self.settings, self.pool = strategy, settings, pool
        self.scaling = CostScaling(shared, space, origin, settings)
        self.learner = Learner(self.model, self.scaling.frame, origin, strategy, settings, senses)
        self.localiser = Localiser(
            self.learner.experience, settings.cost_tolerance, lambda: self.learner.states_repeat
        )
        self.context = Context(settings, self.learner, self.scaling, strategy)
        self.context.trainer = SynchronousTrainer(self.learner.values, pool, self.context.snapshot, shared)
        self.trip = 0
        self.cycle: Cycle | None = None
        self.intended: Floats | None = None
        """(N, D) the plan behind the latest action or route of this repetition."""
        self._fitting = Slices()
        self._fit_under_way: Future[Any] | None = None
        self._acted_at = self._moving_seconds = 0.0
        strategy.start(self.context)

    @classmethod
    def around(
        cls,
        state: Array,
        raw_model: Any,
        strategy: Strategy,
        settings: AgentSettings,
        pool: WorkerPool,
        senses: Senses,
    ) -> Self:
        """Measure the model around a first state (D,)."""
        shared = SharedModel(raw_model, pool, settings)
        state = state.astype(np.float64) if bounds_of(raw_model) else state
        space = calibrate(shared, state, settings.tolerance)
        shared.judge_cost()
        origin = snapped(raw_model, state[None])[0].astype(np.float64)
        require_fitting_defaults(raw_model, space.native(origin), settings.goal_threshold)
        return cls(shared, space, origin, strategy, settings, pool, senses)

    def go_live(self) -> None:
        """Real steps come next, not logged ones, so work may be put off or run beside the robot."""
        settings, context = self.settings, self.context
        if settings.deadline_ms:
            self.cycle = Cycle(settings.deadline_ms)
            self._fitting.go_live("raycmax fits", self.cycle.piece_seconds)
            context.planning.go_live("raycmax planner", self.cycle.piece_seconds)
        if (settings.asynchronous or settings.deadline_ms) and settings.values == "neural":
            context.trainer = AsynchronousTrainer(
                self.learner.values, self.pool, context.snapshot, settings, self.shared
            )

    def stop(self) -> None:
        with ExitStack() as stopping:
            for part in (self.trainer, self._fitting, self.context.planning):
                stopping.callback(part.stop)
            self.fit()  # for the last checkpoint

    @property
    def trainer(self) -> ValueTrainer:
        return self.context.trainer

    @property
    def model(self) -> CheckedModel:
        return self.scaling.model

    @property
    def goal(self) -> Floats | None:
        return self.scaling.goal

    def settings_in_effect(self) -> AgentSettings:
        frame = self.scaling.frame
        scaled = {"radius": self.learner.experience.radius, "penalty": frame.penalty, "clip": frame.clip}
        derived = {"model_batch": self.shared.model_batch, **self.strategy.settings_in_effect()}
        return self.settings.model_copy(update=scaled | derived)

    def act(self, measured: Array, goal: Array, allowed: Bools | None) -> Decision | None:
        """None at the goal."""
        self.intended = None
        decision = self._decide(measured, goal, allowed)
        self.intended = decision.route if decision else None
        self.shared.fetch_ahead(self._moving_seconds)
        self._acted_at = time.perf_counter()
        return decision

    def plan_ahead(self, measured: Array, goal: Array) -> None:
        """Decide as if there were no deadline. A strategy that keeps plans then has one."""
        cycle, self.cycle = self.cycle, None
        try:
            self._decide(measured, goal, None)
        finally:
            self.cycle = cycle

    def _decide(self, measured: Array, goal: Array, allowed: Bools | None) -> Decision | None:
        state = self.locate(measured, goal)
        if self.has_arrived(measured, goal):
            return None
        if allowed is not None and not allowed.any():
            raise Stuck("no action is allowed")
        if self.localiser.may_have_strayed:
            require_within_reach(self.model, state)
        before, target = self.goal, self._pursue(state, goal)
        if (state != measured).any() and self.model.at_goal(state, target):
            return self._step_towards(state, measured, allowed)
        self.fit(self.cycle.fitting_ends if self.cycle else math.inf, urgent=True, insist=True)
        with self.context.deciding(self.cycle.searching_ends if self.cycle else None):
            try:
                decision = self.strategy.decide(self.context, state, target, allowed)
            except Stuck:
                blame_pose_or_goal(self.model, self.learner.senses.sensed, state, target)
                raise
        if target is not before:
            warn_of_goal(self.model, target)
        return decision

    def _step_towards(self, state: Floats, measured: Array, allowed: Bools | None) -> Decision:
        """For a pose that is off the goal, although the valid state nearest to it is the goal."""
        next_states, costs = (batch[0] for batch in self.model.successors(state[None]))
        gaps = self.space.distance(measured + self.space.difference(next_states, state), state)
        gaps[(costs == np.inf) | (False if allowed is None else ~allowed)] = np.inf
        if sensed := self.learner.senses.sensed:
            gaps[sensed.forbids(self.model, state[None], next_states[None])[0]] = np.inf
        action = int(gaps.argmin())
        if not gaps[action] < self.space.distance(measured, state) + 1:
            raise Stuck(f"{measured.tolist()} is beside the goal, but no move of the model leads into it")
        return Decision(action, float(costs[action]), "towards the goal")

    def _pursue(self, state: Floats, goal: Array) -> Floats:
        """Make `goal` the current one."""
        if self.goal is not None and np.array_equal(goal, self.goal):
            return self.goal
        rows, target = self.learner.log.rows, goal.astype(np.float64)
        endings = rows[rows["terminated"]] if self.goal is None else rows[:0]
        self.scaling.scale_to(state, goal)
        self.prepare_values(self.model, state, target)
        self.scaling.goal = target
        self.learner.follow(self.model, self.scaling.frame, target)
        for row in endings:  # only a goal tells a fall from an arrival
            start, end = self.space.native(row["matched"])
            cost = float(row["cost"]) if row["cost_measured"] else None
            action = row["control"].copy() if self.model.bounds else int(row["action"])
            if (step := self.compare(start, action, cost, end, True, None)).fell:
                self.learn(step)
        self._end_trip()
        return target

    def compare(
        self,
        measured: Array,
        action: int | Floats,
        cost: float | None,
        measured_next: Array,
        terminated: bool,
        goal: Array | None,
    ) -> Step:
        """A real step beside the model's prediction. Without `goal`, it served the current one."""
        if self._acted_at:
            self._moving_seconds, self._acted_at = (
                min(CYCLE.longest_fetch, time.perf_counter() - self._acted_at),
                0.0,
            )
        if goal is not None:
            self._pursue(self.locate(measured), goal)
        rest = cost, measured_next, self.goal, terminated, self.trip, self.learner.log.made + 1
        if isinstance(action, np.ndarray):
            compare = compare_arm if self.model.arm else compare_control
            return compare(self.model, self.learner.belief, measured, action, *rest)
        return self.localiser.step(self.model, measured, action, *rest)

    def learn(self, step: Step) -> None:
        """If this is broken off, it may be called again."""
        known = self.learner.experience.incorrect
        try:
            self.learner.observe(step)
            self.localiser.expect(None if step.terminated else step.next_state, step.measured[1])
            if self.learner.experience.incorrect is not known:
                self.context.outdate_searches()
            self.fit(-math.inf if self.cycle else math.inf)
            self.strategy.learn(self.context, step)
        finally:
            self.context.outdate_searches()
        self.context.since_step.spent = 0
        if step.arrived:
            self._end_trip()

    def fit(self, until: float = math.inf, urgent: bool = False, insist: bool = False) -> None:
        """Fit the outcome model while there is time. Unless `urgent`, a fit that can wait does."""
        while fit := self._fit_under_way or self._begin_fit(urgent):
            self._fit_under_way = fit
            self._fitting.run_until(until, insist)
            if not fit.done():
                return
            self._fit_under_way, insist = None, False
            self.learner.adopt(fit.result())

    def _begin_fit(self, urgent: bool) -> Future[Any] | None:
        return self._fitting.submit(job) if (job := self.learner.next_fit(urgent)) else None

    def use_spare_time(self) -> None:
        """At the end of `observe`, learn and plan for as long as the deadline allows."""
        if self.cycle:
            self.cycle.recorded()
            self.fit(self.cycle.learning_ends, urgent=True)
            self.context.planning.run_until(self.cycle.learning_ends)
            self.trainer.train_until(self.cycle.learning_ends)

    def pass_over(self) -> None:
        """A real step was made that cannot be learned from."""
        self.localiser.expect(None)
        self.context.outdate_searches()
        self.context.since_step.spent = 0

    def _end_trip(self) -> None:
        self.trip += self.learner.end_trip()
        self.fit(-math.inf if self.cycle else math.inf)

    def end_repetition(self, outcome: Outcome) -> None:
        self.intended = None
        self.context.repetition += 1
        self.context.successes += outcome == "goal"
        self.localiser.expect(None)
        self.fit()
        self.strategy.end_repetition(self.context, outcome)
        self._end_trip()
        self.fit(urgent=bool(self.cycle))
        self.context.since_step.spent = 0

    def heed_senses(self, freed: bool) -> None:
        self.context.outdate_searches()
        self.learner.heed_senses(freed)

    def locate(self, measured: Array, goal: Array | None = None) -> Floats:
        if goal is None:
            return self.localiser.locate(self.model, measured)
        return self.localiser.locate(self.scaling.model_for(goal), measured, goal.astype(np.float64))

    def has_arrived(self, measured: Array, goal: Array) -> bool:
        return has_arrived(self.scaling.model_for(goal), measured, goal.astype(np.float64))

    def prepare_values(self, model: CheckedModel, state: Floats, goal: Floats) -> None:
        self.learner.prepare_values(model, state, goal, self.scaling.cost_scale or 1.0)

    def lookahead(self, states: Floats, goals: Array) -> SearchResult:
        """(B, D), (B, G) -> searches on the workers that change nothing."""
        frame, targets = self.scaling.frame_for(goals), goals.astype(np.float64)
        if not self.learner.values.parts:
            self.prepare_values(self.scaling.model_for(goals), states[0], targets[0])
        self.fit(urgent=True)
        job = self.strategy.lookahead(self.context)
        items = chunks(self.settings.chunk_size or _LOOKAHEAD_CHUNK, states, targets)
        return SearchResult.concatenate(self.pool.map(job, items, self.context.snapshot(frame=frame)))

    def plan(self, measured: Array, goal: Array, keep_goal: bool) -> Plan:
        """The whole way to `goal`, which becomes the current one unless `keep_goal`."""
        state, model, target = (
            self.locate(measured, goal),
            self.scaling.model_for(goal),
            goal.astype(np.float64),
        )
        if model.at_goal(state, target):
            return Plan(state[None], np.full(1, -1), np.zeros(1), self.has_arrived(measured, goal))
        if self.localiser.may_have_strayed:
            require_within_reach(model, state)
        try:
            plan = self._plan(state, goal, keep_goal)
        except Stuck:
            blame_pose_or_goal(model, self.learner.senses.sensed, state, target)
            raise
        if not plan.complete:
            blame_pose_or_goal(model, self.learner.senses.sensed, state, target)
        if not keep_goal:
            self.intended = plan.states
        return plan

    def _plan(self, state: Floats, goal: Array, keep_goal: bool) -> Plan:
        if keep_goal and self.goal is not None and not np.array_equal(goal, self.goal):
            self.fit(urgent=True)
            if self.model.bounds:  # its solver notes nothing of a goal
                return self.strategy.route(self.context, state, goal.astype(np.float64), _ROUTE_LIMITS)
            snapshot = self.context.snapshot(frame=self.scaling.frame_for(goal))
            job = replace(self.strategy.lookahead(self.context), limits=_ROUTE_LIMITS)
            plan = Plan.of(job(self.shared, snapshot, (state[None], goal[None].astype(np.float64))))
            if not self.strategy.clears(self.context, plan, goal.astype(np.float64)):
                raise Stuck("every way there is closed by a fall, or by a move that did not get through")
            return plan
        target = self._pursue(state, goal)
        self.fit(urgent=True)
        return self.strategy.route(self.context, state, target, _ROUTE_LIMITS)

    def forget(self, near: Array | None, radius: float) -> int:
        """Drop the experience gathered within `radius` steps of `near`, or all. Returns how many pairs."""
        centre = None if near is None else self.locate(near)

        def wanted(states: Floats) -> Bools:
            return (
                np.zeros(len(states), bool)
                if centre is None
                else self.space.distance(states, centre) > radius + 1e-9
            )

        if dropped := self.learner.forget(wanted):
            self._call_off_work()
            self.strategy.forget(self.context)
        return dropped

    def withdraw(self, gone: Bools, robots: Sequence[int]) -> None:
        """As `Learner.withdraw`. The trip and its accounts go on."""
        self._fit_under_way = None
        self._fitting.cancel()
        self.trainer.cancel()
        self.learner.withdraw(gone, robots)
        self.context.outdate_searches()

    def follow_new_model(self, in_use: bool) -> None:
        """The model has changed, while the agent was `in_use` or since it was saved."""
        self._call_off_work()
        self.scaling.follow_model(self.origin)
        self.learner.follow_new_model(self.model, self.scaling.frame, self.goal)
        (self.strategy.update_model if in_use else self.strategy.forget)(self.context)
        if self.goal is not None:
            self.prepare_values(self.model, self.origin, self.goal)

    def _call_off_work(self) -> None:
        self.intended = self._fit_under_way = None
        self.context.outdate_searches()
        self.localiser.expect(None)
        for work in (self.trainer, self._fitting, self.context.planning):
            work.cancel()
