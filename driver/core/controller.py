"""Acting and learning on checked arrays, once a first state has shown the model's units."""

import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import numpy as np

from raycmax.common.arrays import Array, Bools, Floats
from raycmax.common.errors import Stuck
from raycmax.common.saving import Saved
from raycmax.driver.core.asynchronous import AsynchronousTrainer
from raycmax.driver.core.causes import blame_pose_or_goal, require_within_reach, warn_of_goal
from raycmax.driver.core.context import Context
from raycmax.driver.core.cycle import Cycle
from raycmax.driver.core.scaling import CostScaling
from raycmax.driver.core.searches import Searches
from raycmax.driver.core.senses import Senses
from raycmax.driver.core.shared_model import SharedModel
from raycmax.driver.core.snapshots import Snapshots
from raycmax.driver.core.training import SynchronousTrainer, ValueTrainer
from raycmax.driver.settings import AgentSettings
from raycmax.learner.guide import GuideLearner
from raycmax.learner.neural import NeuralLearner
from raycmax.learner.tables import TableLearner
from raycmax.learner.value_learner import ValueLearner
from raycmax.planner.agents.memory.practice import Practice
from raycmax.planner.agents.strategy import Decision, Strategy
from raycmax.planner.experience.localise import Localiser, has_arrived
from raycmax.planner.experience.pairs import Experience
from raycmax.planner.experience.step import Outcome, Step
from raycmax.planner.model.adapters.step_model import require_fitting_defaults
from raycmax.planner.model.calibration import calibrate, snapped
from raycmax.planner.model.checked_model import CheckedModel
from raycmax.planner.model.space import Space
from raycmax.planner.search.forest import SearchResult
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.search.lookahead import chunks
from raycmax.planner.search.plan import Plan
from raycmax.workers.pool import WorkerPool

_RADIUS = 3.0
"""The papers', in typical moves."""
_LOOKAHEAD_CHUNK = 32
_FIRST_EXPANSIONS, _DEEP_SEARCH = 48, 10_000
_LONGEST_FETCH = 0.5
"""Seconds for which workers fetch ahead while the robot moves. The next search may have to wait for them."""
_ROUTE_LIMITS = Limits.deep(1_000_000)


class Controller(Saved):
    saved = ("experience", "localiser", "learner", "strategy", "endings")

    def __init__(
        self,
        raw_model: Any,
        space: Space,
        origin: Floats,
        strategy: Strategy,
        settings: AgentSettings,
        pool: WorkerPool,
        senses: Senses | None = None,
    ) -> None:
        self.space, self.strategy, self.settings, self.pool = space, strategy, settings, pool
        shared = raw_model if isinstance(raw_model, SharedModel) else SharedModel(raw_model, pool, settings)
        self.shared, self.origin = shared, origin
        """The state around which the model was measured."""
        radius = _RADIUS * (settings.values == "neural") if settings.radius is None else settings.radius
        self.experience = Experience(space, radius, settings.max_pairs)
        self.localiser = Localiser(self.experience, settings.cost_tolerance)
        self.endings: list[Any] = []
        """Steps that ended an episode before any goal was given, which will tell falls from arrivals."""
        self.scaling = CostScaling(shared, space, origin, settings)
        self.senses = senses or Senses(shared.model, settings.clearance)
        self.senses.settle(self.model, origin)
        self.snapshots = Snapshots()
        self.snapshots.include(self.senses.parts)
        self.searches = Searches(shared, self.snapshots, settings.expansions)
        self.searches.first_expansions = self.searches.allowance = settings.first_expansions or 0
        self.cycle: Cycle | None = None
        self.intended: Floats | None = None
        """(N, D) the plan behind the latest action or route of this repetition."""
        self._acted_at = self._moving_seconds = 0.0
        self.context = Context(
            settings, origin, self.experience, self.scaling, self.snapshots, self.searches, self.senses
        )
        strategy.start(self.context)
        self.learner: ValueLearner = strategy.make_learner(self.context) or self._default_learner()
        self.context.trainer = SynchronousTrainer(self.learner, pool, self.snapshots, shared)
        self.snapshots.include(lambda: {"frame": self.scaling.frame, **self.experience.parts()})
        self.snapshots.include(lambda: self.learner.parts)
        self.snapshots.include(strategy.parts)

    @classmethod
    def around(
        cls,
        state: Array,
        raw_model: Any,
        strategy: Strategy,
        settings: AgentSettings,
        pool: WorkerPool,
        senses: Senses | None = None,
    ) -> Self:
        """Measure the model around a first state (D,)."""
        shared = SharedModel(raw_model, pool, settings)
        space = calibrate(shared, state, settings.tolerance)
        slow = shared.judge_cost().is_slow and settings.expansions > _DEEP_SEARCH and not settings.deadline_ms
        if settings.first_expansions is None:
            settings = settings.model_copy(update={"first_expansions": _FIRST_EXPANSIONS * slow})
        origin = snapped(raw_model, state[None])[0].astype(np.float64)
        require_fitting_defaults(raw_model, space.native(origin), settings.goal_threshold)
        return cls(shared, space, origin, strategy, settings, pool, senses)

    def _default_learner(self) -> ValueLearner:
        if self.settings.values == "table":
            return TableLearner(self.settings, self.strategy.rules())
        rules = self.strategy.rules()
        kind = GuideLearner if any(isinstance(rule, Practice) for rule in rules) else NeuralLearner
        return kind(self.settings, rules, self.settings.seed)

    def go_live(self) -> None:
        """Real steps come next, not logged ones, so training may run beside the robot."""
        settings = self.settings
        if settings.deadline_ms:
            self.cycle = Cycle(settings.deadline_ms)
            self.context.fitting.go_live("raycmax fits", self.cycle.piece_seconds)
            self.context.planning.go_live("raycmax planner", self.cycle.piece_seconds)
        if (settings.asynchronous or settings.deadline_ms) and settings.values == "neural":
            self.context.trainer = AsynchronousTrainer(
                self.learner, self.pool, self.snapshots, settings, self.shared
            )

    def stop(self) -> None:
        with ExitStack() as stopping:
            for part in (self.trainer, self.context.fitting, self.context.planning):
                stopping.callback(part.stop)
            self.context.fitting.finish()  # for the last checkpoint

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
        scaled = {"radius": self.experience.radius, "penalty": frame.penalty, "clip": frame.clip}
        timed = {"model_batch": self.shared.model_batch, "first_expansions": self.searches.first_expansions}
        return self.settings.model_copy(update={**scaled, **timed, **self.strategy.settings_in_effect()})

    def act(self, measured: Array, goal: Array, allowed: Bools | None) -> Decision | None:
        """None at the goal."""
        if self.cycle:
            self.context.fitting.run_until(self.cycle.fitting_ends, insist=True)
            self.localiser.matches = not (self.shared.is_costly and self.strategy.plans_from_measurements)
        self.intended = None
        decision = self._decide(measured, goal, allowed)
        self.intended = decision.route if decision else None
        self.shared.fetch_ahead(self._moving_seconds)
        self._acted_at = time.perf_counter()
        return decision

    def _decide(self, measured: Array, goal: Array, allowed: Bools | None) -> Decision | None:
        state = self._locate(measured, goal)
        if self.has_arrived(measured, goal):
            return None
        if allowed is not None and not allowed.any():
            raise Stuck("no action is allowed")
        if self.localiser.has_strayed:
            require_within_reach(self.model, state)
        if self._at_goal(state, goal):
            self._pursue(state, goal)
            return self._step_towards(state, measured, allowed)
        self.context.measured = measured.astype(np.float64)
        before = self.goal
        with self.searches.within(self.cycle.searching_ends if self.cycle else None):
            target = self._pursue(state, goal)
            try:
                decision = self.strategy.decide(self.context, state, target, allowed)
            except Stuck:
                blame_pose_or_goal(self.model, state, target)
                raise
        if target is not before:
            warn_of_goal(self.model, target)
        return decision

    def _step_towards(self, state: Floats, measured: Array, allowed: Bools | None) -> Decision:
        """For a pose that is off the goal, although the valid state nearest to it is the goal."""
        next_states, costs = (batch[0] for batch in self.model.successors(state[None]))
        gaps = self.space.distance(measured + self.space.difference(next_states, state), state)
        gaps[(costs == np.inf) | (False if allowed is None else ~allowed)] = np.inf
        action = int(gaps.argmin())
        if not gaps[action] < self.space.distance(measured, state) + 1:
            raise Stuck(f"{measured.tolist()} is beside the goal, but no move of the model leads into it")
        return Decision(action, float(costs[action]), "towards the goal")

    def compare(
        self,
        measured: Array,
        action: int,
        cost: float | None,
        measured_next: Array,
        terminated: bool,
        goal: Array | None,
    ) -> Step:
        """A real step beside the model's prediction. Without `goal`, it served the current one."""
        if self._acted_at:
            self._moving_seconds, self._acted_at = (
                min(_LONGEST_FETCH, time.perf_counter() - self._acted_at),
                0.0,
            )
        if goal is not None:
            self._pursue(self._locate(measured), goal)
        return self.localiser.step(self.model, measured, action, cost, measured_next, self.goal, terminated)

    def learn(self, step: Step, measured_next: Array, terminated: bool, done: set[str]) -> None:
        """`done` gathers the parts that have taken the step in, so that a second call does the rest."""
        if terminated and step.goal is None and "endings" not in done:
            cost = step.cost if step.cost_measured else None
            self.endings.append([step.state.tolist(), step.action, cost, step.next_state.tolist()])
            done.add("endings")
        if "strategy" not in done:
            self._learn(step, None if terminated else step.next_state, measured_next, done)
            done.add("strategy")
        self.searches.expansions = 0

    def heed_senses(self, freed: bool) -> None:
        self.searches.invalidate()
        if freed and isinstance(self.learner, TableLearner):  # its values only ever rise
            self.learner.reset_values()
        self.strategy.sense(self.context, freed)

    def use_spare_time(self) -> None:
        """At the end of `observe`, learn for as long as the deadline allows."""
        if self.cycle:
            self.cycle.recorded()
            self.context.fitting.run_until(self.cycle.learning_ends)
            self.context.planning.run_until(self.cycle.learning_ends)
            self.trainer.train_until(self.cycle.learning_ends)

    def pass_over(self) -> None:
        """A real step was made that cannot be learned from."""
        self.localiser.expect(None)
        self.searches.invalidate()
        self.searches.expansions = 0

    def _learn(self, step: Step, standing: Floats | None, measured_next: Array, done: set[str]) -> None:
        known = None if done else self.experience.incorrect
        if "experience" not in done:
            self.experience.record(step, self.context.repetition)
            done.add("experience")
        self.localiser.expect(standing, measured_next)
        if "learner" not in done:
            self.learner.record(step)
            done.add("learner")
        if self.experience.incorrect is not known:
            self.searches.invalidate()
        try:
            self.strategy.learn(self.context, step)
        finally:
            self.searches.invalidate()

    def end_repetition(self, outcome: Outcome) -> None:
        self.intended = None
        self.context.repetition += 1
        self.context.successes += outcome == "goal"
        self.localiser.expect(None)
        self.context.fitting.finish()
        self.strategy.end_repetition(self.context, outcome)
        self.context.fitting.finish()
        self.searches.expansions = 0

    def _locate(self, measured: Array, goal: Array | None = None) -> Floats:
        if goal is None:
            return self.localiser.locate(self.model, measured)
        return self.localiser.locate(self.scaling.model_for(goal), measured, goal.astype(np.float64))

    def _at_goal(self, state: Floats, goal: Array) -> bool:
        return self.scaling.model_for(goal).at_goal(state, goal.astype(np.float64))

    def has_arrived(self, measured: Array, goal: Array) -> bool:
        return has_arrived(self.scaling.model_for(goal), measured, goal.astype(np.float64))

    def last_step_arrived(self) -> bool:
        """A logged step that came without a goal is taken to have reached its own."""
        measured = self.localiser.measured
        if self.goal is None or measured is None:
            return self.goal is None
        return self.has_arrived(measured, self.model.native_goals(self.goal))

    def _pursue(self, state: Floats, goal: Array) -> Floats:
        """Make `goal` the current one."""
        if self.goal is not None and np.array_equal(goal, self.goal):
            return self.goal
        self.scaling.scale_to(state, goal)
        new_goal = goal.astype(np.float64)
        self.prepare_learner(self.model, state, new_goal)
        self.scaling.goal = new_goal
        endings, self.endings = self.endings, []
        for start, action, cost, end in endings:
            step = self.compare(np.array(start), action, cost, np.array(end), True, None)
            if step.fell:
                self._learn(step, None, step.next_state, set())
        return new_goal

    def prepare_learner(self, model: CheckedModel, state: Floats, goal: Floats) -> None:
        features = model.features(state[None], goal[None]).shape[1] if self.settings.values == "neural" else 0
        self.learner.prepare(features, self.space.actions, self.scaling.cost_scale or 1.0)

    def lookahead(self, states: Floats, goals: Array) -> SearchResult:
        """(B, D), (B, G) -> searches on the workers that change nothing."""
        frame, targets = self.scaling.frame_for(goals), goals.astype(np.float64)
        if not self.learner.parts:
            self.prepare_learner(self.scaling.model_for(goals), states[0], targets[0])
        job = self.strategy.lookahead(self.context)
        items = chunks(self.settings.chunk_size or _LOOKAHEAD_CHUNK, states, targets)
        return SearchResult.concatenate(self.pool.map(job, items, self.snapshots.take(frame=frame)))

    def plan(self, measured: Array, goal: Array, keep_goal: bool) -> Plan:
        """The whole way to `goal`, which becomes the current one unless `keep_goal`."""
        state, model = self._locate(measured, goal), self.scaling.model_for(goal)
        if self._at_goal(state, goal):
            return Plan(state[None], np.full(1, -1), np.zeros(1), self.has_arrived(measured, goal))
        self.context.measured = measured.astype(np.float64)
        if self.localiser.has_strayed:
            require_within_reach(model, state)
        try:
            plan = self._plan(state, goal, keep_goal)
        except Stuck:
            blame_pose_or_goal(model, state, goal.astype(np.float64))
            raise
        if not plan.complete:
            blame_pose_or_goal(model, state, goal.astype(np.float64))
        if not keep_goal:
            self.intended = plan.states
        return plan

    def _plan(self, state: Floats, goal: Array, keep_goal: bool) -> Plan:
        if not keep_goal or self.goal is None or np.array_equal(goal, self.goal):
            return self.strategy.route(self.context, state, self._pursue(state, goal), _ROUTE_LIMITS)
        snapshot = self.snapshots.take(frame=self.scaling.frame_for(goal))
        job = replace(self.strategy.lookahead(self.context), limits=_ROUTE_LIMITS)
        return Plan.of(job(self.shared, snapshot, (state[None], goal[None].astype(np.float64))))

    def forget(self, near: Array | None, radius: float) -> int:
        """Drop the experience gathered within `radius` steps of `near`, or all. Returns how many pairs."""
        self.context.fitting.finish()
        centre = None if near is None else self._locate(near)

        def wanted(states: Floats) -> Bools:
            if centre is None:
                return np.zeros(len(states), bool)
            return self.space.distance(states, centre) > radius + 1e-9

        kept, real = wanted(self.experience.pairs["state"]), self.learner.real
        if not kept.all():
            self.experience.keep(kept)
            if len(real):
                real.keep(wanted(real.read("state", real.newest(len(real)))))
            self.start_values_afresh()
        return int((~kept).sum())

    def sensed_near(self, near: Array | None, radius: float) -> Floats:
        return self.senses.within(None if near is None else self._locate(near), radius)

    def start_values_afresh(self, model_updated: bool = False) -> None:
        """Values only ever rose with what was seen, so they are no bound once that no longer holds."""
        self.intended = None
        self.searches.invalidate()
        self.localiser.expect(None)
        self.trainer.cancel()
        self.context.planning.cancel()
        self.learner.reset_values()
        (self.strategy.update_model if model_updated else self.strategy.forget)(self.context)
        self.context.fitting.finish()

    def state_dict(self) -> dict[str, Any]:
        self.context.fitting.finish()
        timed = {"timed": {"model_batch": self.shared.model_batch, **self.searches.state_dict()}}
        return super().state_dict() | self.context.state_dict() | self.scaling.state_dict() | timed

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.context.load_state_dict(state)
        self.scaling.load_state_dict(state)
        if timed := state.get("timed"):
            if self.settings.first_expansions in (None, timed["first_expansions"]):
                self.searches.load_state_dict(timed)
            if self.settings.model_batch is None:
                self.shared.model_batch = timed["model_batch"]
