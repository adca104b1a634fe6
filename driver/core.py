"""An agent's state once its model has been measured. It owns the snapshots."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from raycmax.driver.background import Background
from raycmax.driver.settings import AgentSettings
from raycmax.learner.tables import TableLearner
from raycmax.learner.targets import perform
from raycmax.learner.value_learner import Request, ValueLearner
from raycmax.planner.arrays import Array, Bools, Floats
from raycmax.planner.checked_model import CheckedModel, are_integer_goals
from raycmax.planner.experience import Experience
from raycmax.planner.localise import Localiser, arrival
from raycmax.planner.lookahead import Frame, Rule, View, chunks
from raycmax.planner.plan import Plan
from raycmax.planner.saving import Saved
from raycmax.planner.search.forest import Found
from raycmax.planner.search.lockstep import Limits
from raycmax.planner.snapshot import Snapshot
from raycmax.planner.space import Space
from raycmax.planner.step import Outcome, Step
from raycmax.planner.strategy import Decision, Strategy
from raycmax.workers.pool import WorkerPool

# The papers' constants, in typical moves. They suit routes of up to `_CLIP` moves, and grow with longer ones.
_CLIP = 20
_PENALTY = 100
_TABLE_PENALTY = 1e6
_RADIUS = 3.0

_LOOKAHEAD_CHUNK = 32
_versions = count(1)


class Core(Saved):
    """The `Mind` that strategies and learners are lent."""

    saved = (
        "experience",
        "localiser",
        "learner",
        "strategy",
        "rng",
        "repetition",
        "successes",
        "goal",
        "endings",
        "integer_goals",
        "horizon",
        "cost_scale",
    )

    def __init__(
        self,
        raw_model: Any,
        space: Space,
        origin: Floats,
        strategy: Strategy,
        settings: AgentSettings,
        pool: WorkerPool,
    ) -> None:
        self.raw_model, self.space, self.strategy = raw_model, space, strategy
        self.settings, self.pool = settings, pool
        self.origin = origin
        """The state around which the model was measured."""
        neural = settings.values == "neural"
        radius = _RADIUS * neural if settings.radius is None else settings.radius
        self.experience = Experience(space, radius, settings.max_pairs)
        self.localiser = Localiser(self.experience, settings.cost_tolerance)
        self.rng = np.random.default_rng([settings.seed, 0])
        self.repetition = self.successes = 0
        self.goal: Floats | None = None
        self.integer_goals = space.integer
        self.endings: list[Any] = []
        """Steps that ended an episode before any goal was given, which will tell falls from arrivals."""
        self.horizon = 0.0
        """The largest heuristic that a goal had when it was given."""
        self.cost_scale: float | None = None
        self.expansions = 0
        """States expanded in this process to choose actions."""
        self.fit_seconds = 0.0
        """The learner's time in drawing batches and fitting them, when the robot waits for it."""
        self._recent: dict[int, tuple[bytes, Found]] = {}
        self.deadline: float | None = None
        self.background: Background | None = None
        self._scale_frame()
        strategy.start(self)
        self.learner: ValueLearner = strategy.make_learner(self) or self._make_learner()

    def _make_learner(self) -> ValueLearner:
        if self.settings.values == "table":
            return TableLearner(self.settings, self.strategy.rules())
        from raycmax.learner.neural import NeuralLearner  # imports PyTorch

        return NeuralLearner(self.settings, self.strategy.rules(), self.settings.seed)

    @property
    def _span(self) -> float:
        """The cost that stands for one of the papers' moves."""
        return max(self.space.unit_cost, self.horizon / _CLIP)

    def _scale_frame(self) -> None:
        settings, span = self.settings, self._span
        clip = settings.clip or _CLIP * span
        penalty = _PENALTY * max(span, clip / _CLIP) if settings.values == "neural" else _TABLE_PENALTY * span
        self.frame = Frame(
            self.space, settings.goal_threshold, self.integer_goals, settings.penalty or penalty, clip
        )
        self.model: CheckedModel = self.frame.checked(self.raw_model)

    def settings_in_effect(self) -> AgentSettings:
        scaled = {"radius": self.experience.radius, "penalty": self.frame.penalty, "clip": self.frame.clip}
        return self.settings.model_copy(update=scaled)

    def _are_integer(self, goals: Array) -> bool:
        return are_integer_goals(goals, self.space.integer, self.space.axes)

    def _model_for(self, goal: Array) -> CheckedModel:
        return CheckedModel(self.raw_model, self.space, self.settings.goal_threshold, self._are_integer(goal))

    def at_goal(self, state: Floats, goal: Array) -> bool:
        return self._model_for(goal).at_goal(state, goal.astype(np.float64))

    def has_arrived(self, measured: Array, goal: Array) -> bool:
        state = self.localiser.locate(self.model, measured)
        return arrival(self._model_for(goal), state, measured, goal.astype(np.float64)) is not None

    def last_step_arrived(self) -> bool:
        """A logged step that came without a goal is taken to have reached its own."""
        measured = self.localiser.measured
        if self.goal is None or measured is None:
            return self.goal is None
        return self.has_arrived(measured, self.model.native_goals(self.goal))

    def set_goal(self, state: Floats, goal: Array) -> Floats:
        """Make `goal` the current one, and scale the costs to it if it is further than any before."""
        if self.goal is not None and np.array_equal(goal, self.goal):
            return self.goal
        self.integer_goals = self._are_integer(goal) and (self.goal is None or self.integer_goals)
        self._scale_frame()
        new_goal = goal.astype(np.float64)
        heuristic = float(self.model.estimate(state[None], new_goal[None])[0][0])
        self.horizon = max(self.horizon, heuristic if heuristic < np.inf else 0.0)
        self._scale_frame()
        self.cost_scale = self.cost_scale or min(self.frame.clip / _CLIP, self._span)
        self.prepare_learner(self.model, state, new_goal)
        self.goal = new_goal
        endings, self.endings = self.endings, []
        for start, action, cost, end in endings:
            step = self.localiser.step(
                self.model, np.array(start), action, cost, np.array(end), new_goal, True
            )
            if step.fell:
                self.learn(step, step.next_state)
        return new_goal

    def prepare_learner(self, model: CheckedModel, state: Floats, goal: Floats) -> None:
        features = model.features(state[None], goal[None]).shape[1] if self.settings.values == "neural" else 0
        self.learner.prepare(features, self.space.actions, self.cost_scale or 1.0)

    def snapshot(self, **overrides: Any) -> Snapshot:
        parts = {name: getattr(self.experience, name) for name in ("incorrect", "surprising", "misplaced")}
        parts["frame"] = self.frame
        return Snapshot(
            next(_versions), {**parts, **self.learner.parts, **self.strategy.parts(), **overrides}
        )

    def view(self, rule: Rule) -> View:
        return View(self.raw_model, self.snapshot(), rule)

    def search(
        self,
        rule: Rule,
        state: Floats,
        goal: Floats,
        allowed: Bools | None = None,
        limits: Limits | None = None,
    ) -> Found:
        bounds = limits or Limits(self.settings.expansions)
        if self.deadline is not None:
            bounds = replace(bounds, deadline=self.deadline)
        found = self.view(rule).search(state[None], goal[None], bounds, allowed)
        if allowed is not None and found.actions[0] < 0:  # the only way may be to wait, or to step back
            found = self.view(rule).search(state[None], goal[None], replace(bounds, reenter=True), allowed)
        self.expansions += int(found.expansions[0])
        if allowed is None and limits is None:
            self._recent[id(rule)] = (state.tobytes() + goal.tobytes(), found)
        return found

    @property
    def out_of_time(self) -> bool:
        return self.deadline is not None and time.perf_counter() >= self.deadline

    def search_again(self, rule: Rule, state: Floats, goal: Floats) -> Found:
        query, found = self._recent.get(id(rule), (b"", None))
        return (
            found if found and query == state.tobytes() + goal.tobytes() else self.search(rule, state, goal)
        )

    def lookahead(self, states: Floats, goals: Array) -> Found:
        """(B, D), (B, G) -> searches on the workers that change nothing."""
        frame = self.frame
        if frame.integer_goals != self._are_integer(goals):
            frame = replace(frame, integer_goals=not frame.integer_goals)
        goals = goals.astype(np.float64)
        if not self.learner.parts:
            self.prepare_learner(frame.checked(self.raw_model), states[0], goals[0])
        job = self.strategy.lookahead(self)
        items = chunks(self.settings.chunk_size or _LOOKAHEAD_CHUNK, states, goals)
        return Found.concatenate(self.pool.map(job, items, self.snapshot(frame=frame)))

    def preview(self, state: Floats, goal: Array, limits: Limits) -> Plan:
        """A route to a goal that does not become the current one."""
        snapshot = self.snapshot(frame=replace(self.frame, integer_goals=self._are_integer(goal)))
        job = replace(self.strategy.lookahead(self), limits=limits)
        return Plan.of(job(self.raw_model, snapshot, (state[None], goal[None].astype(np.float64))))

    def decide(self, state: Floats, goal: Array, allowed: Bools | None) -> Decision:
        if self.settings.deadline_ms:
            self.deadline = time.perf_counter() + self.settings.deadline_ms / 1000
        try:
            return self.strategy.decide(self, state, self.set_goal(state, goal), allowed)
        finally:
            self.deadline = None

    def learn(self, step: Step, measured_next: Array, terminated: bool = False) -> None:
        if terminated and step.goal is None:
            cost = step.cost if step.cost_measured else None
            self.endings.append([step.state.tolist(), step.action, cost, step.next_state.tolist()])
        known = self.experience.incorrect
        self.experience.record(step, self.repetition)
        self.localiser.expect(None if step.fell or terminated else step.next_state, measured_next)
        self.learner.record(step)
        if self.experience.incorrect is not known:
            self._recent.clear()
        try:
            self.strategy.learn(self, step)
        finally:
            self._recent.clear()

    def fit_values(self, step: Step) -> None:
        if step.goal is None:
            return
        if self.background is not None:
            self.background.offer(lambda: self.learner.lesson(self, step))
            return
        lesson, began = self.learner.lesson(self, step), time.perf_counter()
        try:
            request = next(lesson)
            while True:
                self.fit_seconds += time.perf_counter() - began
                results, began = self._serve(request), time.perf_counter()
                request = lesson.send(results)
        except StopIteration:
            self.fit_seconds += time.perf_counter() - began

    def _serve(self, request: Request) -> list[Any]:
        if not request.tasks:
            return []
        snapshot, large = self.snapshot(), len(request.tasks) - request.small
        results = self.pool.map(perform, request.tasks[:large], snapshot) if large else []
        return results + [task(self.raw_model, snapshot) for task in request.tasks[large:]]

    def end_repetition(self, outcome: Outcome) -> None:
        self.repetition += 1
        self.successes += outcome == "goal"
        self.localiser.expect(None)
        self.strategy.end_repetition(self, outcome)

    def forget(self, near: Floats | None, radius: float) -> int:
        """Drop the experience gathered within `radius` steps of `near`, or all. Returns how many pairs."""

        def wanted(states: Sequence[Any] | Floats) -> Bools:
            if near is None:
                return np.zeros(len(states), bool)
            return self.space.distance(np.asarray(states), near) > radius + 1e-9

        kept, real = wanted(self.experience.pairs["state"]), self.learner.real
        if not kept.all():
            self.experience.keep(kept)
            if len(real):
                real.keep(wanted(real.read("state", real.newest(len(real)))))
            self.start_values_afresh()
        return int((~kept).sum())

    def start_values_afresh(self) -> None:
        """Values only ever rose with what was seen, so they are no bound once that no longer holds."""
        self._recent.clear()
        self.localiser.expect(None)
        if self.background is not None:
            self.background.drop_lessons()
        self.learner.reset_values()
        self.strategy.forget(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._scale_frame()
