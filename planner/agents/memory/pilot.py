"""The ways to get a continuous control, in order: improve the plan, search for another, stop."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from raycmax.common.arrays import Floats
from raycmax.common.errors import Stuck
from raycmax.planner.agents.memory.progress import PROGRESS, Progress
from raycmax.planner.agents.strategy import AgentContext, Decision
from raycmax.planner.belief import Belief
from raycmax.planner.control.backup import BACKUP, guard
from raycmax.planner.control.escape import ESCAPE, Way
from raycmax.planner.control.foresight import Foresight
from raycmax.planner.control.landmarks import Landmarks
from raycmax.planner.control.pricing import Pricing
from raycmax.planner.control.sampling import Situation
from raycmax.planner.experience.step import Step
from raycmax.planner.outcomes.feedback import Feedback, Steering, steer
from raycmax.planner.outcomes.motion import OutOfTime
from raycmax.planner.search.plan import Plan
from raycmax.planner.solvers.trajectory import TRAJECTORY, TrajectorySolver, best_way, unrolled


class _Constants(NamedTuple):
    effort_step: float = 1.25
    least_effort: float = 0.2
    """Under a deadline, the number of samples rises and falls by the first, down to the second share."""
    spare: float = 1.2
    """Work is begun if so many times what it last took is left."""
    holding: float = 0.75
    """Past its backup's end, the robot keeps this share of its recent commands' mean. A drone that is heavier
    than its model would sink under the model's own."""


PILOT = _Constants()


class Pilot:
    """Owns the plan and its backup. Both begin after the robot's step number `made_at`."""

    def __init__(self) -> None:
        self.plan: Plan | None = None
        self.backup: Plan | None = None
        self.made_at, self.progress = 0, Progress()
        self.task: tuple[Floats, Floats] | None = None
        """The state and the goal that the foresight is for."""
        self.growth = 0
        self.marked: tuple[Floats, Landmarks] | None = None
        """The latest goal that has needed landmarks. They outlast a trip."""
        self._foresight: Foresight | None = None
        self._foreseen: tuple[int, int] | None = None
        self._pending: tuple[Future[Any], tuple[int, int] | None] | None = None
        self._effort, self._seconds = 1.0, {"round": 0.0, "guard": 0.0}

    def decide(self, mind: AgentContext, solver: TrajectorySolver, state: Floats) -> Decision:
        bounds, deadline = solver.model.bounds, solver.budget.deadline
        assert bounds
        last = self.backup.states[0] if self.backup else state
        moved = self._move_on(mind, solver, state)
        now = solver.situation(state)._replace(effort=self._effort, deadline=deadline or math.inf)
        urgency = self.progress.urgency(solver.outcomes.motion.speed(now.memory))
        pricing = solver.pricing(self._foresee(mind, solver, last), urgency)
        value = float(pricing.values(state[None])[0][0]) / pricing.unit_cost
        if moved:
            self.progress = self.progress.after(value, self.plan, pricing.unit_cost)
        backup = self.backup or unrolled(state, solver.outcomes.body.trim[None])
        if self.progress.has_ended:
            if solver.outcomes.motion.speed(now.memory[-1:]) < BACKUP.resting:
                late, self.progress, self.plan = self.progress.late > 0, Progress(), None
                raise Stuck(_what_stopped(solver, state, late, self._is_walled_in(pricing, state)))
            self.plan = None
        try:
            if not self.progress.has_ended:
                self._search(mind, solver, pricing, state)
                self._improve(mind, solver, pricing, now, backup)
            sent = self._guard(mind, solver, pricing, now, backup)
        except OutOfTime:
            sent, self._effort = _steered(solver, now, backup), max(self._effort / 2, PILOT.least_effort)
        self.backup, self.made_at = sent, solver.belief.made
        self.progress = self.progress._replace(late=(self.progress.late + 1) * (sent.source == "late"))
        name = "backup" if sent.source or not self.plan else "memory"
        control, route = bounds.controls(sent.actions[0]), (self.plan or sent).states
        return Decision(control, value * pricing.unit_cost, name, route, solver.caution())

    def arrive(self, belief: Belief, step: Step) -> None:
        """A real trip shows better than a search what the way costs."""
        if self.marked and step.goal is not None and np.array_equal(self.marked[0], step.goal):
            rows = belief.log[belief.log["trip"] == step.trip]
            self.marked = self.marked[0], self.marked[1].joined(rows)

    def end_trip(self) -> None:
        """A robot that rolls on keeps its plan and its backup."""
        self.progress, self.task = Progress(), None

    def _move_on(self, mind: AgentContext, solver: TrajectorySolver, state: Floats) -> bool:
        """Drop what lies behind the robot. Returns whether it has made a step since the last decision."""
        belief, goal, body = solver.belief, solver.aim.goal, solver.outcomes.body
        steps, self.made_at = belief.made - self.made_at, belief.made
        stayed = not steps and self.backup and np.array_equal(self.backup.states[0], state)
        if not (stayed or solver.outcomes.continues(belief.log, state)):
            self.plan = self.backup = self.task = None
        self.plan, self.backup = (
            plan and plan.rest(min(steps, len(plan.actions) - 1, len(plan.states) - 1))
            for plan in (self.plan, self.backup)
        )
        if not (self.task and np.array_equal(self.task[1], goal)):
            self.progress, self.task = Progress(), None
        detours = self._foresight and self._foresight.detours
        if not self.task or (detours and not detours.grid.covers(state[body.places] / body.unit)):
            self.task, self.growth = (state, goal), 0
            self._foresight = self._foreseen = self._pending = None
            mind.planning.cancel()
        return steps > 0

    def _foresee(self, mind: AgentContext, solver: TrajectorySolver, last: Floats) -> Foresight:
        """Under a deadline it is made in slices, and until then the old one serves.

        `last` is the state that the progress has the value of.
        """
        assert self.task
        known = solver.belief.version, solver.belief.sensings
        if known != self._foreseen and not self._pending:
            job = partial(solver.foresee, self.task[0], self._foresight, self.growth)
            self._pending = mind.planning.submit(job), known
        if self._pending and (known_then := self._pending[1]) and (found := self._collect(mind, solver)):
            self._foresight, self._foreseen, self.growth = found, known_then, found.growth
            if found.detours and self.progress.value < np.inf:
                value = solver.pricing(found).values(last[None])[0][0] / solver.model.space.unit_cost
                self.progress = self.progress.revalued(float(value) - self.progress.value)
        marked = self.marked and np.array_equal(self.marked[0], solver.aim.goal)
        return replace(
            self._foresight or Foresight(), landmarks=self.marked[1] if self.marked and marked else None
        )

    def _collect(self, mind: AgentContext, solver: TrajectorySolver) -> Any:
        """The result of the pending job, or None if it needs more than the time that sampling can spare."""
        assert self._pending
        deadline, future = solver.budget.deadline, self._pending[0]
        mind.planning.run_until(
            deadline - PILOT.spare * sum(self._seconds.values()) if deadline else math.inf,
            self.progress.waited > 0,
        )
        if not future.done():
            return None
        self._pending = None
        return future.result()

    def _search(self, mind: AgentContext, solver: TrajectorySolver, pricing: Pricing, state: Floats) -> None:
        """Where sampling has stalled, put a search's way in the plan's place."""
        ways: list[Way] | None = None
        if self.progress.has_stalled and not self._pending:
            job = solver.way_search(state, pricing.foresight, self.progress.searches)
            if "search" in solver.settings.switch_off:
                ways = []
            elif solver.budget.deadline is None:
                ways = mind.share_out(job, ESCAPE.holds)
            else:
                self._pending = mind.planning.submit(partial(solver.search_here, job)), None
        if self._pending and self._pending[1] is None:
            ways = self._collect(mind, solver)
        if ways is not None:
            solver.budget.charge(sum(way.expansions for way in ways))
            way = best_way(ways, (self.progress.least - PROGRESS.progress) * pricing.unit_cost)
            self.progress = self.progress.searched(
                len(way.commands) if way else 0, not way and self._is_walled_in(pricing, state)
            )
            if way:
                self.plan = unrolled(state, way.commands)
                self.marked = way.landmarks and (solver.aim.goal, way.landmarks)
            if way and way.landmarks:
                self.progress = self.progress.revalued(np.inf)

    def _is_walled_in(self, pricing: Pricing, state: Floats) -> bool:
        """A robot that has only strayed into a wall's edge can go back to where its trip began."""
        assert self.task
        body, detours = pricing.around.outcomes.body, pricing.foresight.detours
        places = np.array([state, self.task[0]])[:, body.places] / body.unit
        return bool(detours and all(map(detours.is_walled_in, places)))

    def _improve(
        self, mind: AgentContext, solver: TrajectorySolver, pricing: Pricing, now: Situation, backup: Plan
    ) -> None:
        rounds = TRAJECTORY.rounds if self.plan else TRAJECTORY.first_rounds
        seeds = backup.actions[:, None] if self.plan else solver.first_seeds()
        # The backup is not to compete with a search's way, which has no states yet.
        if self.plan and len(self.plan.states) == 1:
            seeds = self.plan.actions[:, None]
        for done in range(rounds):
            if done and not self._has_time(now, "round", "guard"):
                return
            if now.deadline < math.inf and not done:
                self._pace(now)
            with self._timing("round"):
                self.plan, seeds = solver.improve(pricing, now, self.plan or backup, seeds, mind.rng)

    def _pace(self, now: Situation) -> None:
        """Take more samples while two rounds fit before the deadline, and fewer if one does not."""
        if self._has_time(now, "round", "round", "guard"):
            self._effort = min(self._effort * PILOT.effort_step, 1.0)
        elif not self._has_time(now, "round", "guard"):
            self._effort = max(self._effort / PILOT.effort_step, PILOT.least_effort)

    def _guard(
        self, mind: AgentContext, solver: TrajectorySolver, pricing: Pricing, now: Situation, backup: Plan
    ) -> Plan:
        if self.plan and ("shield" in solver.settings.switch_off or not len(solver.outcomes.body.places)):
            return self.plan  # a robot that goes nowhere, such as a pendulum, has nowhere to stop
        with self._timing("guard"):
            return guard(pricing, now, self.plan or _braking(solver, now), backup, mind.rng)

    def _has_time(self, now: Situation, *works: str) -> bool:
        return time.perf_counter() + PILOT.spare * sum(self._seconds[work] for work in works) < now.deadline

    @contextmanager
    def _timing(self, work: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._seconds[work] = time.perf_counter() - began

    def state_dict(self) -> dict[str, Any]:
        plans = {name: plan and asdict(plan) for name, plan in (("plan", self.plan), ("backup", self.backup))}
        others = {"made_at": self.made_at, "task": self.task and list(self.task), "growth": self.growth}
        others["marked"] = self.marked and [self.marked[0], *self.marked[1]]
        return plans | others | {"progress": self.progress._asdict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.plan, self.backup = (state[name] and Plan.restored(state[name]) for name in ("plan", "backup"))
        self.made_at, self.growth = state["made_at"], state["growth"]
        self.progress = Progress(**state["progress"])
        self.marked = state["marked"] and (state["marked"][0], Landmarks(*state["marked"][1:]))
        self.task = state["task"] and tuple(state["task"])


def _braking(solver: TrajectorySolver, now: Situation) -> Plan:
    """What is wanted of a robot that gives up. The shield sees to it that this is done safely."""
    body = solver.outcomes.body
    feedback = Feedback(now.state[None], body.trim[None][:0], np.zeros(1), np.ones((now.horizon, 1)))
    rollouts = now.roll(solver.around, np.tile(body.trim, (now.horizon, 1, 1)), feedback)
    return Plan(
        rollouts.states[:, 0].copy(), rollouts.commands[:, 0].copy(), np.zeros(now.horizon + 1), False
    )


def _steered(solver: TrajectorySolver, now: Situation, backup: Plan) -> Plan:
    """The backup, with its next command bent to keep the robot on it. That needs no call of the model."""
    commands, braking = backup.actions.copy(), float(len(backup.actions) == 1)
    feedback = Feedback(
        backup.states, backup.actions[: len(backup.states) - 1], np.ones(1), np.full((1, 1), braking)
    )
    if braking:
        trim = solver.outcomes.body.trim
        commands[0] = trim + PILOT.holding * (now.memory[-1, : len(trim)] - trim)
    memories, steering = (
        now.memory.astype(np.float32).reshape(-1, 1),
        Steering.of(solver.outcomes.body, feedback),
    )
    steer(0, now.state[None].copy(), memories, commands[:1], steering)
    return replace(backup, actions=commands, source="late")


def _what_stopped(solver: TrajectorySolver, state: Floats, late: bool, closed: bool) -> str:
    around = solver.around
    if late:
        return (
            f"the robot has stopped: deadline_ms={solver.settings.deadline_ms:g} is too short for a decision"
        )
    causes = ["the model's walls or limits"]
    causes += ["sensed points"] * bool(around.sensed)
    causes += ["contacts or falls (see forget)"] * bool(len(around.outcomes.failed_steps))
    finding = "every way to the goal is closed" if closed else "no search found a way on that is safe enough"
    return f"the robot has stopped at {state.round(3).tolist()}: {finding}, given {' and '.join(causes)}"
